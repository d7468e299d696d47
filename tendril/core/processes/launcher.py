"""The parent of one untrusted command. It confines the command, holds it to its deadline and ends its descendants.

It is a process of its own so that this still happens when the worker is killed or frozen. It runs as
`python -I -S launcher.py FD` before every command, so it imports next to nothing. On the socket FD it reads one
order, stops the command when the worker closes that socket, and reports "PID ENDING EXIT_CODE". With "try" for FD,
it only finds out whether a network fence works.
"""
# ruff: noqa: PTH108, PTH123, PTH208 (pathlib is slow to import)

import _signal as signal  # `signal` imports enum, which would double the start-up time
import _socket as socket
import ctypes
import marshal
import os
import select
import sys
import time
from _collections_abc import Callable

sys.path.append(__file__.rsplit("/", 4)[0])

from tendril.core.network.kernel import Listeners, allow, call

GRACE_SECONDS = 5  # between TERM and KILL
KILL_SECONDS = 4  # after which a process that is stuck in the kernel is left to it
LINUX = sys.platform == "linux"

PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 1, 36, 38
PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP, PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE = 28, 1 << 2, 47, 2
CAP_DAC_OVERRIDE = 1
LANDLOCK_RESTRICT_SELF = 446
CAPABILITY_VERSION_3 = 0x20080522


def keep_capabilities(bits: int) -> None:
    call("capset", (ctypes.c_uint32 * 2)(CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)(bits, bits, bits))


def leave_root(uid: int) -> None:
    """Become another user, who can still get at the checkout in root's private folder."""
    if LINUX:
        call("prctl", PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP, 0, 0, 0)
    os.setuid(uid)
    os.umask(0o002)  # root's other commands have no capabilities, and share only the group
    if LINUX:
        keep_capabilities(1 << CAP_DAC_OVERRIDE)
        call("prctl", PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_DAC_OVERRIDE, 0, 0)


def fill_ruleset(order: dict) -> None:
    for rule in order.get("allowed", ()):
        try:
            allow(order["ruleset"], *rule)
        except OSError:
            continue  # it has vanished, or is closed to this user anyway


def confine(order: dict) -> None:
    call("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)  # also keeps root from regaining capabilities at exec
    if order["uid"] is None:
        keep_capabilities(0)
    call("syscall", LANDLOCK_RESTRICT_SELF, order["ruleset"], 0)
    os.close(order["ruleset"])


def raise_fence(fence: dict, ruleset: int | None) -> Callable[[], None]:
    """Fence this process, and so the command. Return what starts the fence's threads, which must follow the fork."""
    door = socket.socket(fileno=fence["door"])
    os.set_inheritable(fence["door"], False)
    if fence["kind"] == "namespace":
        from tendril.core.network import namespace

        namespace.enter(fence, ruleset)
        namespace.open_door(door)
        return lambda: namespace.keep_door(door)
    from tendril.core.network import seccomp

    return seccomp.Guard(seccomp.install(), door, descendants).start


def try_fence(fence: dict) -> None:
    """Raise OSError if this kind of fence does not work here."""
    from tendril.core.network import namespace, seccomp

    Listeners().on(1)
    if fence["kind"] == "namespace":
        namespace.enter(fence, None)
        socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_TCP)
    else:
        seccomp.try_out()


def give_up(order: dict, channel: int, reason: object) -> None:
    os.write(channel, b"not_found ")
    os.write(2, os.fsencode(f"[tendril] Cannot start {order['argv'][0]} in {order['cwd']}: {reason}\n"))


def become(order: dict, channel: int) -> None:
    """Turn this fork into the command."""
    try:
        os.setsid()  # no terminal, so nothing can prompt
        os.write(channel, b"%d " % os.getpid())
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and exec would pass that on
            signal.signal(number, signal.SIG_DFL)
        os.chdir(order["cwd"])
        if LINUX:
            call("prctl", PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
        if order["ruleset"] is not None:
            confine(order)
        os.execvpe(order["argv"][0], order["argv"], order["env"])
    except (OSError, ValueError) as error:
        give_up(order, channel, getattr(error, "strerror", error))
    finally:
        os._exit(127)


def descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc") if LINUX else ()):
        try:
            with open(f"/proc/{name}/stat", "rb") as stat:
                children.setdefault(int(stat.read().rpartition(b")")[2].split()[1]), []).append(int(name))
        except (OSError, IndexError):
            continue  # it ended meanwhile
    found = children.pop(os.getpid(), [])
    for pid in found:
        found.extend(children.pop(pid, ()))
    return found


def send(pid: int, number: int) -> bool:
    try:
        os.kill(pid, number)
    except OSError:
        return False
    return True


class Family:
    """The command and everything that it starts. On Linux orphans become our children, so none can slip away."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.exit_code: int | None = None

    def reap(self) -> bool:
        """Collect those that have ended, and return whether any is left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self.pid:
                    code = os.waitstatus_to_exitcode(ended[1])
                    self.exit_code = code if code >= 0 else 128 - code
        except ChildProcessError:
            return not LINUX and send(-self.pid, 0)
        return True

    def signal(self, *numbers: int) -> None:
        for pid in descendants() if LINUX else [-self.pid]:
            for number in numbers:
                send(pid, number)

    def end(self) -> None:
        if not self.reap():
            return
        self.signal(signal.SIGTERM, signal.SIGCONT)
        began = time.monotonic()
        while self.reap() and (waited := time.monotonic() - began) < GRACE_SECONDS + KILL_SECONDS:
            if waited > GRACE_SECONDS:
                self.signal(signal.SIGKILL)
            time.sleep(min(0.05, 0.001 + waited / 4))


def watch(family: Family, order: dict, channel: int, signals: int) -> str:
    deadline = time.monotonic() + order["timeout"]
    poller = select.poll()
    poller.register(channel, select.POLLIN)
    poller.register(signals, select.POLLIN)
    while family.reap() and family.exit_code is None:
        left = deadline - time.monotonic()
        if left <= 0:
            return "timed_out"
        ready = dict(poller.poll(min(left, 0.5) * 1000))
        told_to_stop = signals in ready and set(os.read(signals, 4096)) != {signal.SIGCHLD}
        # A fork of the worker may keep the channel open after the worker's death.
        if told_to_stop or channel in ready or os.getppid() != order["worker"]:
            return "stopped"
    return "exited"


def remove_alias(path: str | None) -> None:
    """The worker does so too, unless it has been killed."""
    try:
        if path:
            os.unlink(path)
    except OSError:
        pass


def main(channel: int) -> None:
    os.set_inheritable(channel, False)
    with open(channel, "rb", closefd=False) as orders:
        order = marshal.load(orders)
    fill_ruleset(order)
    try:
        if order["uid"] is not None:
            leave_root(order["uid"])
        keep_fence = order["fence"] and raise_fence(order["fence"], order["ruleset"])
    except OSError as error:
        os.write(channel, b"%d " % os.getpid())
        give_up(order, channel, f"its sandbox could not be set up: {error}")
        os.write(channel, b"127")
        return
    if LINUX:
        call("prctl", PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signals, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())  # the worker's thread may have blocked some

    family = Family(os.fork())
    if not family.pid:
        become(order, channel)
    os.close(0)  # so that the worker learns when the command stops reading
    try:
        if keep_fence:
            keep_fence()
        ending = watch(family, order, channel, signals)
    finally:
        family.end()
        remove_alias(order["tmp_alias"])
    os.write(channel, f"{ending} {128 + signal.SIGKILL if family.exit_code is None else family.exit_code}".encode())
    os._exit(0)


if __name__ == "__main__":
    if sys.argv[1] == "try":
        try_fence(marshal.load(sys.stdin.buffer))
    else:
        main(int(sys.argv[1]))
