"""What goes into an agent's turn and what comes out, whichever agent takes it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import Any, Literal, Protocol

from tendril.core.processes import Outcome

# A conversation's id and its usage so far. Callers store it as JSON and hand it back.
Session = dict[str, Any]
StepKind = Literal["text", "tool", "output", "notice", "error"]


@dataclass(frozen=True)
class Options:
    """What `[agents.NAME]` says. A turn's own model and effort come first."""

    model: str | None = None
    effort: str | None = None
    args: tuple[str, ...] = ()
    env: tuple[str, ...] = ()  # names of the worker's variables
    mcp: tuple[str, ...] = ()


@dataclass(frozen=True)
class Turn:
    prompt: str
    session: Session | None = None
    model: str | None = None
    effort: str | None = None
    read_only: bool = False
    usd_left: float | None = None
    timeout: float = 3600
    idle_timeout: float | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    users_checkout: str = ""  # the folder that the repository was registered from; a CLI may have settings for it
    # A file as the base branch has it, or nothing. The project's agent settings come from here.
    read_base: Callable[[str], bytes] = field(default=lambda path: b"", repr=False)


@dataclass(frozen=True)
class Step:
    kind: StepKind
    text: str


@dataclass(frozen=True)
class Usage:
    """None is unknown, which is not zero. `input_tokens` leaves out the cached ones, so the four counts add up."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_creation_tokens: int | None = None
    cost_usd: float | None = None  # only what the CLI reported
    model: str | None = field(default=None, compare=False)  # the main one

    @property
    def figures(self) -> dict[str, Any]:
        return {name: figure for name, figure in vars(self).items() if name != "model"}

    @property
    def tokens(self) -> int | None:
        counts = (self.input_tokens, self.output_tokens, self.cache_read_tokens, self.cache_creation_tokens)
        known = [count for count in counts if count is not None]
        return sum(known) if known else None

    def __add__(self, other: "Usage") -> "Usage":
        return self._merge(other, lambda a, b: b if a is None else a + (b or 0))

    def since(self, earlier: "Usage") -> "Usage":
        """The part of a running total that came after `earlier`. A total that fell was started afresh."""
        return self._merge(earlier, lambda now, then: now if None in (now, then) or now < then else now - then)

    def updated(self, later: "Usage") -> "Usage":
        """These figures, with each one that `later` knows in its place."""
        return self._merge(later, lambda old, new: old if new is None else new)

    def _merge(self, other: "Usage", merge: Callable[[Any, Any], Any]) -> "Usage":
        merged = {name: merge(figure, getattr(other, name)) for name, figure in self.figures.items()}
        return Usage(**merged, model=self.model or other.model)


class TurnEnding(StrEnum):
    DONE = "done"
    FAILED = "failed"
    NOT_INSTALLED = "not_installed"
    LOGIN_FAILED = "login_failed"
    RATE_LIMITED = "rate_limited"  # or overloaded, out of reach or out of quota: it passes by waiting
    CONTEXT_FULL = "context_full"  # the conversation no longer fits the model
    RESUME_FAILED = "resume_failed"
    TIMED_OUT = "timed_out"
    IDLE = "idle"
    STOPPED = "stopped"
    OVER_BUDGET = "over_budget"
    OVER_LIMIT = "over_limit"  # of the sandbox: memory, processes or disk


@dataclass(frozen=True)
class TurnResult:
    ending: TurnEnding
    detail: str
    answer: str
    session: Session | None
    usage: Usage
    seconds: float
    secrets: Sequence[str] = field(default=(), repr=False)  # all that the agent was given
    retry_at: datetime | None = None  # when the provider said that its limit ends
    out_of_quota: bool = False  # the limit is an allowance, the credit or a spend cap, and not a passing one


class Workspace(Protocol):
    """A checkout that can run an untrusted command."""

    @property
    def path(self) -> Path: ...

    @property
    def scratch(self) -> Path: ...

    @property
    def secrets(self) -> tuple[str, ...]: ...

    @property
    def run(self) -> Callable[..., Outcome]: ...
