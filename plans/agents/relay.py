"""Feeds a transcript, and tells the caller whatever is new in it."""

import time
from collections.abc import Callable, Sequence

from plans.agents.agent import Launch
from plans.agents.turns import Session, Step, Usage
from tendril.core.masking import Masker
from tendril.plain import shorten_middle, storable

STEP_LIMIT = 8000
JOURNAL_SECONDS = 1


class Relay:
    """One for each turn, which starts the CLI again whenever a message interrupts it."""

    def __init__(
        self,
        on_step: Callable[[Step], object],
        on_usage: Callable[[Usage], object],
        on_session: Callable[[Session], object],
    ) -> None:
        self.on_step, self.on_usage, self.on_session = on_step, on_usage, on_session
        self.usage = Usage()

    def follow(self, launch: Launch, secrets: Sequence[str]) -> None:
        self.transcript, self.journal = launch.transcript, launch.journal
        # Lines arrive masked, but a message that is streamed in pieces can split a secret over two of them.
        self.mask = Masker(secrets)
        self.earlier_usage, self.session_id = self.usage, self.transcript.session_id
        self.next_poll = 0.0

    def read_line(self, stream: str, line: str) -> None:
        (self.transcript.read_stdout if stream == "stdout" else self.transcript.read_stderr)(line)
        self.report()

    def poll(self) -> None:
        if self.journal and (started := time.monotonic()) >= self.next_poll:
            self.transcript.add_calls(self.journal.new_usage())
            now = time.monotonic()
            self.next_poll = now + max(JOURNAL_SECONDS, 20 * (now - started))  # a large one is read less often
            self.report()

    def close(self) -> None:
        self.transcript.close()
        self.next_poll = 0.0
        self.poll()
        self.report()

    def report(self) -> None:
        transcript = self.transcript
        steps, transcript.steps = transcript.steps, []
        for step in steps:
            self.on_step(Step(step.kind, shorten_middle(storable(self.mask(step.text)), STEP_LIMIT)))
        usage = transcript.usage + self.earlier_usage
        if (usage, transcript.session_id) != (self.usage, self.session_id) and (session := transcript.session):
            self.on_session(session)
        if usage != self.usage:
            self.on_usage(usage)
        self.usage, self.session_id = usage, transcript.session_id
