"""What is known about a turn so far, gathered line by line from the agent's output."""

import re
import time
from abc import ABC, abstractmethod
from collections import deque
from dataclasses import replace

from plans.agents.failures import Failure, classify
from plans.agents.fields import Fields
from plans.agents.turns import Session, Step, StepKind, TurnEnding, Usage
from tendril.plain import without_colours

ANSWER_LIMIT = 1_000_000
# After this many refusals in a row the caller's back-off takes over, which holds no worker and spends no budget.
TRIES = 4
LINGER_SECONDS = 5  # for a CLI to exit, or to speak again, once its turn is over
# An id goes back on a command line, so it must not look like an option.
SESSION_ID = re.compile(r"[A-Za-z0-9][\w.-]{0,127}", re.ASCII)
MODEL = re.compile(r"\w[\w./:@\[\]-]{0,199}", re.ASCII)
MAIN_ARGUMENTS = ("command", "file_path", "filePath", "path", "pattern", "url", "query", "description")


class Transcript(ABC):
    started = True  # it has read its settings and its prompt
    takes_input = False  # it reads further messages from stdin

    def __init__(self, resumed: Session | None = None) -> None:
        self.launched_at = time.monotonic()
        self.steps: list[Step] = []  # those that the runner has not yet passed on
        self.reported = Usage()  # by the CLI's output
        self.journalled = Usage()
        self.model: str | None = None
        self.resumed = resumed
        self.session_id = resumed["id"] if resumed else ""
        self.earlier_usage = Usage(**resumed.get("totals", {})) if resumed else Usage()
        self.stderr: deque[str] = deque(maxlen=20)
        self.hopeless: Failure | None = None  # a reason not to wait for the CLI's own retries
        self.last_refusal: Failure | None = None  # the error being retried, until the model answers again
        self.error: Failure | None = None
        self.model_spoke = False
        self.lingered = False
        self.refusals = 0  # in a row
        self.settled_at: float | None = None  # since when it has had nothing left to do
        self.awaited_commands: set[str] = set()  # the ids of the shell calls that have no result yet

    @abstractmethod
    def read_stdout(self, line: str) -> None: ...

    @abstractmethod
    def failure(self, exit_code: int | None) -> Failure | None:
        """Why the turn failed, now that the process has exited; None if it succeeded."""

    @property
    @abstractmethod
    def answer(self) -> str: ...

    def add_calls(self, usage: Usage) -> None:
        """Take in what the journal shows, such as the replies to a subagent."""
        self.journalled += usage
        if usage.tokens:
            self.refusals = 0

    def as_input(self, message: str, *, interrupting: bool = False) -> str:
        return message

    @property
    def is_settled(self) -> bool:
        return self.settled_at is not None

    def lingers(self) -> bool:
        """Whether it only waits for a command that it left in the background, such as a server."""
        self.lingered = self.settled_at is not None and time.monotonic() - self.settled_at > LINGER_SECONDS
        if self.lingered:
            self.hopeless = self.error  # as it is now, since being stopped may add one
        return self.lingered

    def read_stderr(self, line: str) -> None:
        line = without_colours(line)
        self.add("notice", line)
        if line.strip():
            self.stderr.append(line[:500])

    def close(self) -> None:  # noqa: B027
        """Take in whatever was waiting for the end of the output."""

    def add(self, kind: StepKind, text: str) -> None:
        if text.strip():
            self.steps.append(Step(kind, text.rstrip()))

    @property
    def usage(self) -> Usage:
        usage = max(self.reported, self.journalled, key=lambda usage: usage.tokens or 0)
        named = (model for model in (self.journalled.model, self.model) if model and MODEL.fullmatch(model))
        return replace(usage, model=next(named, None))

    @property
    def session(self) -> Session | None:
        return {"id": self.session_id, "totals": (self.earlier_usage + self.usage).figures} if self.session_id else None

    def exit_message(self, exit_code: int | None) -> str:
        return "\n".join([f"It exited with code {exit_code}.", *self.stderr])


class EventTranscript(Transcript):
    """The transcript of a CLI that prints one JSON event a line."""

    unknown_session: re.Pattern[str]  # what the CLI says when it cannot resume
    started = False

    def __init__(self, resumed: Session | None = None) -> None:
        super().__init__(resumed)
        self.last_message = ""
        self.finished = False

    @abstractmethod
    def read_event(self, kind: str, event: Fields) -> None: ...

    @property
    def answer(self) -> str:
        return self.last_message

    def read_stdout(self, line: str) -> None:
        event = Fields.parse(line)
        if event["type"].text:
            self.read_event(event["type"].text, event)
        else:
            self.add("notice", line)

    def identify(self, session_id: str) -> None:
        self.started = self.started or bool(session_id)
        if session_id != self.session_id and SESSION_ID.fullmatch(session_id):
            self.session_id, self.earlier_usage = session_id, Usage()

    def say(self, text: str) -> None:
        self.progress()
        self.add("text", text)
        if text.strip():
            self.awaited_commands.clear()  # any that still runs is in the background
            self.last_message = text

    def call(self, tool: str, arguments: Fields, call_id: str = "") -> None:
        """Give `call_id` if the call has only begun, and `take_result` is to follow."""
        self.progress()
        if call_id and arguments["command"].text:
            self.awaited_commands.add(call_id)
        subject = next((arguments[name].text for name in MAIN_ARGUMENTS if arguments[name].text), "")
        self.add("tool", f"{tool}: {subject}" if subject else tool)

    def take_result(self, call_id: str, output: str) -> None:
        self.awaited_commands.discard(call_id)
        self.add("output", output)

    def progress(self) -> None:
        self.model_spoke, self.last_refusal, self.refusals, self.settled_at = True, None, 0, None

    def settle(self, is_over: bool = True) -> None:
        self.settled_at = (self.settled_at or time.monotonic()) if is_over else None

    def retry(self, failure: Failure, attempt: int | None = None) -> None:
        """Even a 401 may pass, when a token is being replaced."""
        self.add("notice", failure.message)
        self.awaited_commands.clear()  # it waits for the model
        self.last_refusal, self.refusals = failure, attempt or self.refusals + 1
        is_refusal = failure.ending in (TurnEnding.LOGIN_FAILED, TurnEnding.RATE_LIMITED)
        if failure.is_long_wait or (is_refusal and self.refusals >= TRIES):
            self.hopeless = failure

    def fail(self, failure: Failure) -> None:
        self.add("error", failure.message)
        self.error = failure

    def failure(self, exit_code: int | None) -> Failure | None:
        if exit_code == 0 and not self.error:
            return None if self.finished else Failure(TurnEnding.FAILED, "It exited before finishing its turn.")
        message = self.error.message if self.error else self.exit_message(exit_code)
        if self.model_spoke:
            # From here on stderr may quote a tool's output, so only events are believed.
            return self.error or Failure(TurnEnding.FAILED, message)
        if self.resumed and self.unknown_session.search("\n".join([message, *self.stderr])):
            return Failure(TurnEnding.RESUME_FAILED, message)
        return self.error or classify(message)


def without(whole: int | None, *parts: int | None) -> int | None:
    """For counts that include others, as most CLIs' input includes cached tokens."""
    return None if whole is None else max(0, whole - sum(part or 0 for part in parts))
