"""Chooses this system's network fence, and puts it around one command."""

import marshal
import os
import pwd
import resource
import socket
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from enum import StrEnum
from pathlib import Path
from typing import Any, Self

from django.conf import settings

from tendril.core.errors import Unavailable
from tendril.core.network import names
from tendril.core.network.bridge import Bridge
from tendril.core.network.checkpoint import Checkpoint
from tendril.core.network.gateway import Gateway
from tendril.core.network.hosts import EVERYTHING, Allowed
from tendril.core.network.namespace import SHM
from tendril.core.network.proxy import UserProxy
from tendril.core.processes import environment, grants, proxy_variables, sandbox, seatbelt
from tendril.core.processes.command import Command

LAUNCHER = [sys.executable, "-I", "-S", "-X", "utf8", str(Path(__file__).with_name("launcher.py"))]
WAY_FORWARD = (
    "Allow user namespaces, or seccomp filters and ptrace of a process's own children. "
    'To leave the network open instead, add `hosts = ["*"]` under [sandbox] in .tendril.toml on the base branch.'
)
DESCRIPTORS = 16384  # each connection takes two of the worker's


class Kind(StrEnum):
    NAMESPACE = "namespace"
    SECCOMP = "seccomp"
    SEATBELT = "seatbelt"


DESCRIPTIONS = {
    Kind.NAMESPACE: "Each command has a network namespace of its own, and reaches only granted hosts.",
    Kind.SECCOMP: "A seccomp filter lets commands reach only granted hosts. User namespaces cannot be used here.",
    Kind.SEATBELT: "Seatbelt lets commands reach only granted hosts. This has not been tried on a Mac.",
}
_found: list[Kind] = []  # a failure is not remembered, since it may pass


def kind() -> Kind:
    """The best fence that works here."""
    if sys.platform != "linux":
        return Kind.SEATBELT
    reasons = []
    for candidate in () if _found else (Kind.NAMESPACE, Kind.SECCOMP):
        if not (reason := why_not(candidate)):
            _found.append(candidate)
            _raise_descriptor_limit()
            break
        reasons.append(f"{candidate}: {reason}")
    if not _found:
        raise Unavailable("NO_FENCE", f"The network cannot be fenced here ({'; '.join(reasons)}).", WAY_FORWARD)
    return _found[0]


def why_not(candidate: Kind) -> str:
    """Have a launcher try it."""
    order = {"kind": candidate.value, "uid": os.geteuid(), "shm_bytes": 2**20, "shm_rights": 0}
    trial = subprocess.run(
        [*LAUNCHER, "try"],
        input=marshal.dumps(order | {"files": names.system_files(Allowed(()))}),
        env=environment.for_launcher(),
        capture_output=True,
    )
    last_line = trial.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    return (last_line or f"exit code {trial.returncode}") if trial.returncode else ""


def applies(hosts: Sequence[str]) -> bool:
    return sandbox.enabled() and EVERYTHING not in hosts


def require(hosts: Sequence[str]) -> None:
    if applies(hosts):
        kind()


def _raise_descriptor_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, DESCRIPTORS)), hard))


class Fence:
    """Enter it, start the launcher with `descriptors`, and give that the order from `around`."""

    def __init__(self, command: Command) -> None:
        self._command = command
        self._kind = kind() if applies(command.hosts) else None
        self._gateway: Gateway | None = None
        self._stack = ExitStack()
        self.descriptors: list[int] = []

    def __enter__(self) -> Self:
        if self._kind in (Kind.NAMESPACE, Kind.SECCOMP):
            self._door, self._far_end = map(self._stack.enter_context, socket.socketpair(type=socket.SOCK_SEQPACKET))
            self.descriptors.append(self._far_end.fileno())
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def around(self, order: dict[str, Any]) -> dict[str, Any]:
        nobody = pwd.getpwnam("nobody").pw_uid if self._command.avoids_root and os.geteuid() == 0 else None
        order = order | {"fence": None, "uid": None if self._kind is Kind.NAMESPACE else nobody}
        if not self._kind:
            return order
        if self.descriptors:
            self._far_end.close()  # so that the launcher's end is noticed
        gateway = self._gateway = self._stack.enter_context(self._gateway_for(order["env"], nobody or os.geteuid()))
        if gateway.proxy_port:
            order["env"] = proxy_variables.pointing_at(gateway.proxy_port, order["env"])
        if self._kind is Kind.SEATBELT:
            return order | {"argv": seatbelt.fenced(order["argv"], gateway.allowed, gateway.proxy_port)}
        order["fence"] = {"kind": self._kind.value, "door": self.descriptors[0]}
        if self._kind is Kind.NAMESPACE:
            order["fence"] |= {
                "uid": nobody or os.geteuid(),
                "files": names.system_files(gateway.allowed),
                "shm_bytes": self._command.limits.memory,
                "shm_rights": 0 if self._needs_shared_shm() else sandbox.write_rights(),
            }
        return order

    def with_refusals(self, output: str, mask: Callable[[str], str]) -> str:
        """Add a line for each, once the fence has been left."""
        notes = [mask(f"[tendril] {note}\n") for note in self._gateway.notes()] if self._gateway else []
        return output + ("\n" if notes and not output.endswith("\n") else "") + "".join(notes)

    def _gateway_for(self, env: Mapping[str, str], uid: int) -> Gateway:
        command = self._command
        automatic = grants.automatic(command)
        for grant in automatic:
            command.observer(grant)
        allowed = Allowed([*command.hosts, *(host for grant in automatic for host in grant.hosts), *grants.REGISTRIES])
        common = (allowed, UserProxy.named_in(env), command.observer)
        if self._kind is Kind.NAMESPACE:
            return Bridge(*common, self._door, command.serves)
        return Checkpoint(*common, self._door, uid) if self._kind is Kind.SECCOMP else Gateway(*common)

    def _needs_shared_shm(self) -> bool:
        command = self._command
        paths = (command.cwd, settings.TENDRIL_HOME, *command.access.readable, *command.access.writable)
        return any(f"{path}/".startswith(f"{SHM}/") for path in paths)
