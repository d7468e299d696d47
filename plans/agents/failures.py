"""Telling a failed login and a provider's limit from any other failure."""

import re
from dataclasses import dataclass
from datetime import datetime

from plans.agents.turns import TurnEnding

BY_STATUS = {
    401: TurnEnding.LOGIN_FAILED,
    402: TurnEnding.RATE_LIMITED,  # out of credit
    429: TurnEnding.RATE_LIMITED,
    529: TurnEnding.RATE_LIMITED,  # overloaded
}
# A bare number could be a port or a line, so a status counts only beside a word that says it is one.
STATUS = re.compile(r"\b(?:status|HTTP|API Error)\W{1,3}(\d{3})\b", re.IGNORECASE)
LIMIT = re.compile(
    r"rate.?limit|usage.?limit|too many requests|(?<!disk )quota|resource.exhausted|credit balance|billing_error"
    r"|hit your (?:\w+ )?limit|out of credits|overloaded",
    re.IGNORECASE,
)
LOGIN = re.compile(
    r"unauthori[sz]ed|unauthenticated|authenticat(?:e|ion)|not logged in|(?:log|sign) ?in again|/login\b|auth method"
    r"|(?:invalid|incorrect|missing) api.?key|api.?key (?:is )?(?:not valid|missing|expired)|ProviderAuthError",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Failure:
    ending: TurnEnding
    message: str
    retry_at: datetime | None = None
    out_of_quota: bool = False


def classify(message: str, status: int | None = None, kind: str = "") -> Failure:
    """Judge an error that the CLI itself reported. Never pass the model's words or a tool's output."""
    if status is None and (found := STATUS.search(message)):
        status = int(found[1])
    if status in BY_STATUS:
        ending = BY_STATUS[status]
    elif LIMIT.search(f"{kind} {message}"):
        ending = TurnEnding.RATE_LIMITED
    elif LOGIN.search(f"{kind} {message}"):
        ending = TurnEnding.LOGIN_FAILED
    else:
        ending = TurnEnding.FAILED
    return Failure(ending, message or kind or f"HTTP {status}")
