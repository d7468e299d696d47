"""Messages for an agent that is at work. They go to its input if it reads one, and otherwise interrupt it."""

import time
from collections.abc import Callable
from dataclasses import replace

from plans.agents.transcript import Transcript
from plans.agents.turns import Turn

INTERRUPTED = (
    "You were interrupted for the message below. Your files are as you left them, "
    "but any command that was running has been ended. Take the message into account, and finish your task."
)
# A wrapper around the CLI may read its input to the end before it starts. Without an input, a CLI is interrupted.
SECONDS_TO_START = 5


class Steering:
    def __init__(self, next_message: Callable[[], str]) -> None:
        self.next_message = next_message
        self.waiting: list[str] = []

    def poll(self) -> None:
        if message := self.next_message():
            self.waiting.append(message)

    def take(self) -> str:
        messages, self.waiting = self.waiting, []
        return "\n\n".join([INTERRUPTED, *messages])

    def input_for(self, transcript: Transcript) -> str | None:
        """What to write to the CLI now. None closes its input."""
        is_stuck = not transcript.started and time.monotonic() - transcript.launched_at > SECONDS_TO_START
        if transcript.is_settled or is_stuck:
            transcript.takes_input = False
        if not transcript.takes_input:
            return None
        return transcript.as_input(self.take(), interrupting=True) if self.waiting and transcript.started else ""

    def must_interrupt(self, transcript: Transcript) -> bool:
        return bool(self.waiting) and transcript.started and not transcript.takes_input

    def sequel(self, turn: Turn, transcript: Transcript) -> Turn:
        """The turn that carries on from an interrupted one. It repeats the prompt unless that is surely remembered."""
        prompt = self.take() if transcript.model_spoke else f"{turn.prompt}\n\n{self.take()}"
        usd_left = None if turn.usd_left is None else turn.usd_left - (transcript.usage.cost_usd or 0)
        return replace(turn, prompt=prompt, session=transcript.session, usd_left=usd_left)
