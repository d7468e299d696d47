"""What a queued plan must still pass, whether it then moves the base or becomes a pull request."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from plans import logs
from plans.allowances import allowed_paths
from plans.merge_queue import outcomes
from plans.merge_queue.models import Entry
from plans.merge_queue.tick import Tick
from plans.models import Plan
from tendril.core.errors import Invalid
from tendril.core.events import SYSTEM
from tendril.plain import some_of
from verification import protection, verify
from verification.gates import selection
from verification.models import Report, Screenshot, Status, Trigger
from verification.protection import scripts
from verification.protection.lost_tests import Evidence, Test
from worktrees import config
from worktrees.repositories.bases import Base
from worktrees.repositories.clones import Clone


class Verdict(NamedTuple):
    report: Report
    lost_tests: Sequence[Test] = ()

    @property
    def is_doubted(self) -> bool:
        """A pass that a person must look at: it rests on a new flake, or tests have gone missing."""
        return self.report.success and bool(self.lost_tests or self.report.flake_doubts)


def gates_of(tick: Tick, entry: Entry) -> selection.Gates:
    return selection.choose_gates(tick.base.config, _profiles(entry.plan))


def under_present_config(tick: Tick, entries: Sequence[Entry]) -> list[Entry]:
    """The base's config may have changed since a plan was verified, and under the profile none it never was."""
    if not entries:
        return []
    clone, base, fit = tick.clone, tick.base, []
    run_by_gates = scripts.run_by_gates(base.config, lambda path: clone.read(base.commit, path))
    for entry in entries:
        try:
            gates = gates_of(tick, entry)
        except Invalid as error:
            tick.decide(entry, outcomes.reject, f"{error} Then merge it again.")
            continue
        changed = [change.path for change in clone.changes(entry.fork, entry.commit)]
        agreed = protection.exempt(allowed_paths(entry.plan), changed)
        free = agreed | protection.unprotected(base.config, changed)
        unseen = {
            "`protect` now lists": sorted(selection.matching(base.config.protect, changed) - agreed),
            "A gate now runs": [path for path in changed if path in run_by_gates and path not in free],
            "No gate covers": selection.needed_for(gates, changed)[1],
        }
        doubts = [f"{why} {some_of(paths)}." for why, paths in unseen.items() if paths]
        if doubts and entry.plan.landing_by == SYSTEM:
            tick.decide(entry, outcomes.hold_for_review, doubts)
        else:
            fit.append(entry)
    return fit


def changes_config(clone: Clone, entry: Entry) -> bool:
    return any(change.path == config.FILE_NAME for change in clone.changes(entry.fork, entry.commit))


def config_is_sound(tick: Tick, entry: Entry, tree: str) -> bool:
    """A base with a broken config could take no plan, not even the one that mends it."""
    try:
        config.parse(tick.clone.read(tree, config.FILE_NAME) or b"")
    except Invalid as error:
        tick.decide(entry, outcomes.send_back, tick.base.config, f"It breaks the config. {error.detail}")
        return False
    return True


def judge(
    tick: Tick,
    entries: Sequence[Entry],
    commit: str,
    should_stop: Callable[[], bool],
    *,
    subject: str = "",
    base: Base | None = None,
    before_repeat: Callable[[], object] = lambda: None,
) -> Verdict:
    """The verdict on a commit that holds these plans, which all have the same gates. `base` is for a stacked one."""
    base = base or tick.base
    with logs.keeping_refusals([entry.plan for entry in entries]):
        report = verify.verify(
            tick.clone,
            commit,
            base,
            profiles=_profiles(entries[0].plan),
            subject=subject,
            carries=[entry.pk for entry in entries],
            trigger=Trigger.MERGE,
            should_stop=should_stop,
            before_repeat=before_repeat,
        )
    if not report.success:
        return Verdict(report)
    job = verify.job_for(tick.clone, base, report, {}, lambda line: None, should_stop)
    return Verdict(report, _lost_tests(Evidence(job, report), entries))


def hold(tick: Tick, entry: Entry, verdict: Verdict) -> None:
    report, lost = verdict
    if not lost:
        tick.decide(entry, outcomes.hold_for_review, report.flake_doubts, flaky=report)
        return
    names = some_of([test.id for test in lost])
    doubt = f"With it on top of {tick.base.branch}, tests that passed before are missing or skipped: {names}."
    tick.decide(entry, outcomes.hold_for_lost_tests, [doubt, *report.flake_doubts], report, [*entry.lost_tests, *lost])


def show_pages(tick: Tick, entry: Entry, report: Report) -> None:
    """The plan's own tree looks different. A run shows that to a person, unless one has shown those pages already."""
    differing = Screenshot.objects.filter(gate__report=report, gate__status=Status.DIFFERS)
    shown = Screenshot.objects.filter(gate__report=entry.plan.report_id)
    if set(differing.values_list("gate__name", "page")) <= set(shown.values_list("gate__name", "page")):
        tick.decide(entry, outcomes.reject, "Its pages differ from one screenshot to the next. Give them fixed data.")
    else:
        verify_again(tick, entry, report)


def verify_again(tick: Tick, entry: Entry, report: Report) -> None:
    """Have a run repeat the failure in `report`, under a profile that has the gates which failed."""
    failed, needed = {gate.name for gate in report.failures}, gates_of(tick, entry).keys()
    profile = entry.plan.profile
    if profile == "none" or not failed <= selection.choose_gates(tick.base.config, (profile,)).keys():
        profile = "standard" if needed <= selection.choose_gates(tick.base.config).keys() else "strict"
    reason = f"On top of {tick.base.branch}, it does not pass {', '.join(sorted(failed))}."
    tick.decide(entry, outcomes.verify_again, profile, reason)


def _profiles(plan: Plan) -> tuple[str, str]:
    """No profile gets a plan past the standard gates."""
    return "standard", plan.profile


def _lost_tests(together: Evidence, entries: Sequence[Entry]) -> list[Test]:
    """Tests of the base, or of these plans, that no longer run and that nobody has consented to lose."""
    lost = together.lost_tests()
    for entry in entries:
        if entry.plan.report:
            lost |= together.lost_additions(entry.plan.report)
    for entry in entries:
        lost -= {Test(*test) for test in entry.lost_tests}
        lost -= together.shown_with(entry.plan.report, entry.plan.protected_changes, lost)
    return sorted(lost)
