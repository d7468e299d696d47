"""What Tendril writes on GitHub. Text from plans, agents and gates must not mention, close or skip anything there."""

import re
from collections.abc import Iterable

from plans.models import Plan
from tendril.core.masking import mask
from tendril.plain import fenced, shorten
from verification.models import Report

JOINER = "\N{WORD JOINER}"  # invisible, and it breaks up what GitHub would act on
ACTIVE = re.compile(
    r"(?<![a-z0-9])@(?=\w)"  # a mention
    r"|(?:clos(?=e[sd]?\b)|fi(?=x(?:e[sd])?\b)|resolv(?=e[sd]?\b))(?=\w+[:\s]{1,80}\S{0,200}?(?:#|gh-|/issues/|/pull/)\d)"
    r"|\[(?=(?:skip ci|ci skip|no ci|skip actions|actions skip)\])|skip(?=-checks:)"
    r"|<(?=!--)",  # it could pass for the end of Tendril's section
    re.IGNORECASE | re.ASCII,
)
TITLE_CHARS, DESCRIPTION_CHARS, EVIDENCE_CHARS = 240, 6000, 6000
BODY_CHARS = 65_536  # GitHub's limit


def inert(text: str, secrets: Iterable[str] = ()) -> str:
    """A code block is not enough: a squash merge may copy the text into a commit message."""
    return ACTIVE.sub(rf"\g<0>{JOINER}", mask(text, secrets))


def title(plan: Plan, secrets: Iterable[str]) -> str:
    return shorten(inert(" ".join(plan.title.split()), secrets), TITLE_CHARS)


def section(plan: Plan, report: Report, secrets: Iterable[str]) -> str:
    """The plan's part of the pull request's body."""
    facts = {"Plan": plan.slug, "Task": plan.task, "Agent": plan.agent, "Verified tree": report.tree}
    evidence = [
        *(f"{name}: {value}" for name, value in facts.items() if value),
        *(f"Protected file: {path}" for path in plan.protected_changes),
        "",
        *(f"{gate}\n    $ {gate.command}" if gate.command else str(gate) for gate in report.gates.all()),
    ]
    start, end = _marks(plan)
    parts = (
        start,
        _block(inert(plan.description.strip() or plan.title, secrets), DESCRIPTION_CHARS),
        "**Tendril ran the gates on a clean checkout of this tree.**",
        _block(inert("\n".join(evidence), secrets), EVIDENCE_CHARS),
        end,
    )
    return "\n\n".join(parts)


def comment(sentence: str, quoted: str) -> str:
    return f"{sentence}\n\n{_block(inert(quoted), DESCRIPTION_CHARS)}" if quoted else sentence


def is_about(body: str, plan: Plan) -> bool:
    return _marks(plan)[0] in body


def with_section(body: str, plan: Plan, new: str) -> str:
    """Replace or add the plan's part, and keep what people and other plans have written."""
    start, end = _marks(plan)
    before, _, rest = body.partition(start)
    _, found, after = rest.partition(end)
    changed = f"{before}{new}{after}" if found else f"{body.replace(start, '')}\n\n{new}".lstrip()
    return changed if len(changed) <= BODY_CHARS else body


def _marks(plan: Plan) -> tuple[str, str]:
    return f"<!-- tendril {plan.pk} -->", f"<!-- /tendril {plan.pk} -->"


def _block(text: str, limit: int) -> str:
    return fenced(shorten(text, limit), "text", 3)
