"""What Tendril writes in a pull request."""

from collections.abc import Iterable

from plans.forges.inert_text import block, inert
from plans.models import Plan
from tendril.plain import shorten
from verification.models import Report

TITLE_CHARS, DESCRIPTION_CHARS, EVIDENCE_CHARS = 240, 6000, 6000
BODY_CHARS = 65_536  # GitHub's limit, and the lowest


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
        block(plan.description.strip() or plan.title, DESCRIPTION_CHARS, secrets),
        "**Tendril ran the gates on a clean checkout of this tree.**",
        block("\n".join(evidence), EVIDENCE_CHARS, secrets),
        end,
    )
    return "\n\n".join(parts)


def comment(sentence: str, quoted: str) -> str:
    return f"{sentence}\n\n{block(quoted, DESCRIPTION_CHARS)}" if quoted else sentence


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
