"""Runs one command under the launcher, feeding and draining its pipes until the launcher reports."""

import marshal
import os
import selectors
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, cast

from tendril.core.processes import denials, environment, homes, sandbox
from tendril.core.processes.command import Command, Ending, Outcome
from tendril.core.processes.fence import LAUNCHER, Fence
from tendril.core.processes.logins import Logins
from tendril.core.processes.output import GrowingMasker, Listener, OnLine, Stream, Transcript
from tendril.core.processes.rules import rules_for
from tendril.core.processes.secret_values import secrets_with
from tendril.core.processes.watching.watch import Watch

TICK_SECONDS = 0.1
CHUNK = 64 * 1024
LARGEST_PIPE = 1024 * 1024


def run(command: Command, *, on_line: OnLine | None = None, should_stop: Callable[[], bool] = lambda: False) -> Outcome:
    """Run the command to its end. However this returns or raises, none of the command's processes is left."""
    sandbox.require()
    started = time.monotonic()
    with ExitStack() as stack:
        ruleset = stack.enter_context(sandbox.empty_ruleset())
        fence = stack.enter_context(Fence(command))
        launcher, channel = stack.enter_context(_launcher(ruleset, fence))  # first, so that Python starts up meanwhile
        homes.prepare(command)
        tmp, logins = stack.enter_context(homes.temporary_folder(command)), stack.enter_context(Logins(command))
        env = environment.for_command(command, tmp)
        mask = GrowingMasker(secrets_with(env, [*command.secrets, *logins.secrets]))
        transcript = Transcript(mask)
        stdout, stderr = (
            Stream(transcript, Listener(name, on_line, mask) if on_line else None) for name in ("stdout", "stderr")
        )
        rules, tracked = rules_for(command, logins.access) if sandbox.enabled() else ({}, [])
        order = {
            "argv": list(map(str, command.argv)),
            "cwd": str(command.cwd / command.subfolder),
            "env": env,
            "timeout": float(command.timeout),
            "ruleset": ruleset,
            "worker": os.getpid(),
            "tmp_alias": None if tmp == command.tmp else str(tmp),
        }
        watch = Watch(command, launcher.pid)
        stack.enter_context(watch.shared_memory.followed())
        stack.callback(_dismiss, launcher, channel)  # before its logins and its folder are put away
        channel.sendall(marshal.dumps(fence.around(sandbox.around(order, rules, tracked))))
        supervision = Supervision(command, launcher, channel, stdout, stderr, watch)

        def follow_logins() -> None:
            logins.keep_in_step()
            mask.learn(logins.secrets)

        ending, exit_code = supervision.finish(should_stop, each_tick=follow_logins)
    mask.learn(logins.secrets)  # a login may have been refreshed at the last moment
    output = fence.with_refusals(transcript.text(), mask)
    notes = denials.explain(output, command, rules) if rules else []
    if watch.excess:
        notes.append(f"[tendril] {watch.excess.sentence('The command')}")
    for note in notes:
        output += ("" if output.endswith("\n") else "\n") + note + "\n"
        if on_line:
            on_line("stderr", note)
    return Outcome(ending, exit_code, output, time.monotonic() - started, mask.secrets, watch.excess)


@contextmanager
def _launcher(ruleset: int | None, fence: Fence) -> Iterator[tuple[subprocess.Popen[bytes], socket.socket]]:
    """It runs nothing until it is sent an order."""
    channel, far_end = socket.socketpair()
    with channel:
        with far_end:
            launcher = subprocess.Popen(
                [*LAUNCHER, str(far_end.fileno())],
                env=environment.for_launcher(),
                cwd="/",
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=[far_end.fileno(), *fence.descriptors] + ([] if ruleset is None else [ruleset]),
                start_new_session=True,  # a signal to the worker's group must leave it to clean up
            )
        try:
            yield launcher, channel
        finally:
            _dismiss(launcher, channel)


def _dismiss(launcher: subprocess.Popen[bytes], channel: socket.socket) -> None:
    with launcher:  # waits for it, and so for the end of every descendant
        _ask_to_stop(channel)


def _ask_to_stop(channel: socket.socket) -> None:
    with suppress(OSError):
        channel.shutdown(socket.SHUT_WR)


class Supervision:
    def __init__(
        self,
        command: Command,
        launcher: subprocess.Popen[bytes],
        channel: socket.socket,
        out: Stream,
        err: Stream,
        watch: Watch,
    ) -> None:
        self._watch, self._more_stdin = watch, command.more_stdin
        self._launcher, self._channel = launcher, channel
        self._stdin = cast(IO[bytes], launcher.stdin)
        self._unsent = memoryview(command.stdin.encode(errors="replace"))
        self._streams = {
            cast(IO[bytes], launcher.stdout).fileno(): out,
            cast(IO[bytes], launcher.stderr).fileno(): err,
        }
        self._report = b""
        self._selector = selectors.PollSelector()
        self._selector.register(channel, selectors.EVENT_READ)
        self._selector.register(self._stdin, selectors.EVENT_WRITE)
        os.set_blocking(self._stdin.fileno(), False)
        for pipe in self._streams:
            os.set_blocking(pipe, False)
            self._selector.register(pipe, selectors.EVENT_READ)

    def finish(self, should_stop: Callable[[], bool], each_tick: Callable[[], None]) -> tuple[Ending, int]:
        stopped_as = None
        next_tick = 0.0
        while self._exchange():
            if time.monotonic() < next_tick:
                continue
            if not stopped_as:
                stopped_as = self._watch.look() or (Ending.STOPPED if should_stop() else None)
                if stopped_as:
                    _ask_to_stop(self._channel)
            self._take_more_stdin()
            self._launcher.send_signal(signal.SIGCONT)  # where signals are not confined, the command can freeze it
            each_tick()
            for stream in self._streams.values():
                if stream.listener:
                    stream.listener.catch_up()
            next_tick = time.monotonic() + TICK_SECONDS
        ending, exit_code = self._read_report()
        for pipe, stream in self._streams.items():
            # One read empties a pipe. Waiting for its end could take for ever: an outsider may hold it open.
            with suppress(BlockingIOError):
                stream.add(os.read(pipe, LARGEST_PIPE))
            stream.close()
        if stopped_as is Ending.OVER_LIMIT:  # to the launcher, a command that was killed has only exited
            return stopped_as, 128 + signal.SIGKILL
        return (stopped_as if stopped_as and ending is Ending.STOPPED else ending), exit_code

    def _exchange(self) -> bool:
        """Move whatever is ready, and return whether the launcher is still there."""
        for key, _ in self._selector.select(TICK_SECONDS):
            if key.fileobj is self._stdin:
                self._feed()
            elif key.fileobj is self._channel:
                if not (data := self._channel.recv(CHUNK)):
                    return False
                self._report += data
            elif data := os.read(key.fd, CHUNK):
                self._streams[key.fd].add(data)
                self._watch.note_activity()
            else:
                self._selector.unregister(key.fd)
        return True

    def _feed(self) -> None:
        try:
            self._unsent = self._unsent[os.write(self._stdin.fileno(), self._unsent[:CHUNK]) :]
        except BrokenPipeError:
            self._unsent, self._more_stdin = self._unsent[:0], None
        if not self._unsent:
            self._selector.unregister(self._stdin)
            if not self._more_stdin:
                self._stdin.close()

    def _take_more_stdin(self) -> None:
        if not self._more_stdin or (text := self._more_stdin()) == "":
            return
        if text is None:
            self._more_stdin = None
        else:
            self._unsent = memoryview(bytes(self._unsent) + text.encode(errors="replace"))
        if self._stdin not in self._selector.get_map():
            self._selector.register(self._stdin, selectors.EVENT_WRITE)

    def _read_report(self) -> tuple[Ending, int]:
        words = self._report.decode().split()
        if len(words) >= 3:
            return Ending(words[1]), int(words[-1])
        if words:  # the launcher was killed, so the process group is all that can still be found
            with suppress(OSError):
                os.killpg(int(words[0]), signal.SIGKILL)
        return Ending.EXITED, 128 + signal.SIGKILL
