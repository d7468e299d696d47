"""Which of the gates that a plan fails would fail without its change too."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from plans.running.active import ActiveRun
from verification import verify
from verification.models import Report
from worktrees.repositories.bases import Base


class Red(NamedTuple):
    names: list[str]
    on_the_base: list[str]  # the others take the plans below this one, together, to fail


def find(active: ActiveRun, report: Report, supervision: Mapping[str, Any], *, anew: bool) -> Red:
    """A gate is tried when it first fails, and `anew` before the plan is blamed, since an outage may have begun."""

    def failing_on(base: Base) -> list[str]:
        known = active.fails_on.setdefault(base.commit, {})
        if not known.keys() >= set(failed):
            red = verify.failing_on_base(active.clone, base, report, **supervision)
            known.update({name: name in red for name in failed})
        return [name for name in failed if known[name]]

    failed = [gate.name for gate in report.failures]
    if anew:
        active.fails_on.clear()
    names = failing_on(active.base)
    return Red(names, [name for name in failing_on(active.real_base) if name in names] if names else [])


def explain(active: ActiveRun, red: Red) -> str:
    base = active.real_base
    if not red.on_the_base:
        return f"{', '.join(red.names)} also fails without this change, on {base.branch} with the plans below it."
    return (
        f"{', '.join(red.on_the_base)} also fails on the base, {base.branch} at {base.commit[:10]}. "
        "Unless this plan is to mend that, fix the base or change the gate in .tendril.toml."
    )
