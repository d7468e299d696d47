"""Which of a pull request's checks have failed, and whether that is its own doing."""

from collections.abc import Sequence
from typing import NamedTuple

from plans.forges.facts import Check, PullRequest, Result
from plans.forges.interface import Forge
from tendril.core.masking import mask
from tendril.plain import text
from verification.excerpts import excerpt

OWN_STATUS = "tendril"  # the name under which Tendril publishes its verdict
MOST_DESCRIBED = 5


class Failures(NamedTuple):
    own: Sequence[Check] = ()
    excused: Sequence[Check] = ()  # they fail on the base too, or are still running there
    cancelled: Sequence[Check] = ()  # by a person, or for another's failure, so there is nothing to mend


def failures(forge: Forge, pr: PullRequest) -> Failures:
    checks = [check for check in forge.checks(pr.checked_commit) if check.name != OWN_STATUS]
    failed = [check for check in checks if check.result == Result.FAILED]
    base_tip = failed and forge.tip(pr.base)  # the commit that a pull request names as its base's may be long past
    on_base = forge.checks(base_tip) if base_tip else []
    excuses = {check.name for check in on_base if check.result in (Result.FAILED, Result.RUNNING)}
    return Failures(
        own=[check for check in failed if check.name not in excuses],
        excused=[check for check in failed if check.name in excuses],
        cancelled=[check for check in checks if check.result == Result.CANCELLED],
    )


def describe(forge: Forge, checks: Sequence[Check]) -> str:
    parts = []
    for check in checks[:MOST_DESCRIBED]:
        output = excerpt(mask(text(f"{check.output}\n{forge.log_of(check)}")))
        parts.append(f"## Check {check.name}: {check.result}\n\n{output}".strip())
    return "\n\n".join(parts)
