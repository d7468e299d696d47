"""Telling a failed login, a provider's trouble and a full context from any other failure."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.utils import timezone

from plans.agents import resets
from plans.agents.turns import TurnEnding

OUT_OF_CREDIT = 402
PASSING = (OUT_OF_CREDIT, 408, 429, 500, 502, 503, 504, *range(520, 531))  # the last are Cloudflare's, and 529
BY_STATUS = {401: TurnEnding.LOGIN_FAILED, 413: TurnEnding.CONTEXT_FULL}
BY_STATUS |= dict.fromkeys(PASSING, TurnEnding.RATE_LIMITED)
# A bare number could be a port or a line, so a status counts only beside a word that says it is one.
STATUS = re.compile(r"\b(?:status|HTTP|API Error)\W{1,3}(\d{3})\b", re.IGNORECASE)
SPENT = (
    r"usage.?limit|hit your (?:\w+ )?limit|spend(?:ing)? (?:cap|limit)|credit balance|out of credits|billing_error"
    r"|insufficient.(?:quota|balance|credits)|(?<!disk )quota.(?:exceeded|will reset)|exceeded your (?:\w+ )?quota"
    r"|exhausted your daily"
)
BUSY = (
    r"rate.?limit|too many requests|(?<!disk )quota|resource.exhausted|overloaded|at capacity|high demand"
    r"|capacity is unavailable|exhausted your capacity|service unavailable|server.?error|bad gateway|gateway time"
)
OUT_OF_REACH = (
    r"connection (?:error|refused|reset|failed)|(?:unable to|cannot|could not) connect|stream disconnected"
    r"|fetch failed|error sending request|request timed out|\bE(?:CONNRESET|CONNREFUSED|TIMEDOUT|NOTFOUND|AI_AGAIN)\b"
)
TOO_LONG = (
    r"prompt.(?:is.|as.)?too.long|input is too long|context.length.exceeded|maximum context length|ContextOverflow"
    r"|(?:exceeds the|out of room in the model.s) context window|input token count.{0,30} exceeds"
)
LOGIN = (
    r"unauthori[sz]ed|unauthenticated|authenticat(?:e|ion)|not logged in|(?:log|sign) ?in again|/login\b|auth method"
    r"|(?:invalid|incorrect|missing) api.?key|api.?key (?:is )?(?:not valid|missing|expired)|ProviderAuthError"
)
BY_WORDS = (  # the first that matches
    (TOO_LONG, TurnEnding.CONTEXT_FULL),
    (f"{SPENT}|{BUSY}|{OUT_OF_REACH}", TurnEnding.RATE_LIMITED),
    (LOGIN, TurnEnding.LOGIN_FAILED),
)
SHORT_WAIT = timedelta(minutes=2)  # Google calls its limits per minute a quota too


@dataclass(frozen=True)
class Failure:
    ending: TurnEnding
    message: str
    retry_at: datetime | None = None
    out_of_quota: bool = False

    @property
    def is_long_wait(self) -> bool:
        return self.retry_at is not None and self.retry_at > timezone.now() + SHORT_WAIT


def classify(message: str, status: int | None = None, kind: str = "", retry_at: datetime | None = None) -> Failure:
    """Judge an error that the CLI itself reported. Never pass the model's words or a tool's output."""
    if status is None and (found := STATUS.search(message)):
        status = int(found[1])
    words, message = f"{kind} {message}", message or kind or f"HTTP {status}"
    by_words = (ending for pattern, ending in BY_WORDS if re.search(pattern, words, re.IGNORECASE))
    ending = BY_STATUS.get(status or 0) or next(by_words, TurnEnding.FAILED)
    if ending is not TurnEnding.RATE_LIMITED:
        return Failure(ending, message)
    retry_at = retry_at or resets.named_in(message)
    is_spent = status == OUT_OF_CREDIT or bool(re.search(SPENT, words, re.IGNORECASE))
    ends_soon = retry_at is not None and retry_at <= timezone.now() + SHORT_WAIT
    return Failure(ending, message, retry_at, out_of_quota=is_spent and not ends_soon)
