"""What becomes of the one plan that a search has singled out."""

from collections.abc import Collection, Sequence

from plans import choosing
from plans.merge_queue import judging, outcomes, red_base
from plans.merge_queue.judging import Verdict
from plans.merge_queue.models import Entry
from plans.merge_queue.tick import Tick
from plans.merge_queue.trials import Outcome, Result, Suspect, Trials
from plans.standing import Waiting
from tendril.core import disk_space
from verification import verify
from verification.models import Report
from worktrees.git import signing

MOST_RETRIES = 3


def settle_suspects(tick: Tick, trials: Trials) -> bool:
    """Act on those whose gates have had their last word. Return whether there were any."""
    settled = [(suspect, outcome) for suspect in trials.suspects.values() if (outcome := suspect.trial.outcome)]
    for suspect, outcome in settled:
        del trials.suspects[suspect.entry.pk]
        tick.progressed = True
        if outcome.result is Result.GREEN:  # a known flake. It has its place again, and its pass is reused
            continue
        if suspect.base.commit == tick.base.commit:
            behind = {entry.pk: entry for trial in (suspect.trial, *trials.all()) for entry in trial.entries}
            if base_explains(tick, [suspect.entry, *_others_queued(tick, behind, suspect.entry)], outcome):
                continue
        elif _failed_on_its_base(tick, suspect, outcome):  # which has been mended since
            continue
        _blame(tick, suspect, outcome)
    return bool(settled)


def base_explains(tick: Tick, entries: Sequence[Entry], outcome: Outcome) -> bool:
    report = _failure_in(outcome)
    return report is not None and red_base.explains(tick, entries, report)


def _others_queued(tick: Tick, ids: Collection[str], suspect: Entry) -> list[Entry]:
    return [entry for entry in tick.queued() if entry.pk in ids and entry.pk != suspect.pk]


def _failed_on_its_base(tick: Tick, suspect: Suspect, outcome: Outcome) -> bool:
    report = _failure_in(outcome)
    return bool(report and verify.failing_on_base(tick.clone, suspect.base, report, should_stop=tick.should_stop))


def _failure_in(outcome: Outcome) -> Report | None:
    """The report of a failure that the base might have too."""
    disk_space.require()
    if outcome.result is not Result.RED or not outcome.verdict:
        return None
    report = outcome.verdict.report
    return None if disk_space.ran_out_in(report.feedback()) else report


def _blame(tick: Tick, suspect: Suspect, outcome: Outcome) -> None:
    entry, base = suspect.entry, tick.base
    match outcome:
        case Outcome(Result.REFUSED):  # it may as well be a frozen base, which no agent can mend
            _put_off(tick, entry, Waiting.REFUSED, f"{base.remote} refuses it on {base.branch}.", outcome.output)
        case Outcome(Result.SETUP_FAILED):
            _try_again_later(tick, entry, f"Set-up fails with it on top of {base.branch}.", outcome.output)
        case Outcome(Result.DOUBTED, Verdict() as verdict):
            judging.hold(tick, entry, verdict)
        case Outcome(Result.RED, Verdict(report)):
            _blame_for_gates(tick, suspect, report)


def _blame_for_gates(tick: Tick, suspect: Suspect, report: Report) -> None:
    entry, base = suspect.entry, tick.base
    names = ", ".join(gate.name for gate in report.failures)
    problem = f"On top of {base.branch} at {suspect.base.commit[:10]}, it fails {names}."
    if disk_space.ran_out_in(report.feedback()):
        _try_again_later(tick, entry, f"{problem} A disk seems to be full.", report.feedback())
    elif report.repairable:
        tick.decide(entry, outcomes.send_back, base.config, problem, report.feedback())
    elif report.base_commit != base.commit:
        return  # the difference was that of several plans; the next batch shows its own, which may be accepted already
    elif entry.fork == base.commit:
        judging.show_pages(tick, entry, report)
    else:
        # Pages look different in a way that nobody has seen. A run on the new base shows them to a person.
        merge = tick.clone.commit_tree(suspect.tree, [entry.commit, base.commit], f"Merge {base.branch}")
        merge = signing.for_plan_branch(tick.clone, merge)
        with tick.lease.guard():  # the merge lacks the plans that it was resolved on, and must not seem to undo them
            Entry.objects.filter(pk=entry.pk).update(onto="", ahead=[])
        tick.clone.publish(entry.plan.branch, merge, entry.commit)
        judging.verify_again(tick, entry, report)


def _try_again_later(tick: Tick, entry: Entry, problem: str, output: str) -> None:
    """An outage looks like a broken change. Only time tells them apart, and neither is reason enough to reject."""
    config = tick.base.config
    if entry.retries >= MOST_RETRIES and entry.plan.attempts < choosing.most_attempts(entry.plan, config):
        tick.decide(entry, outcomes.send_back, config, problem, output)
    else:
        _put_off(tick, entry, Waiting.ERROR if entry.retries else Waiting.RETRY, problem, output)


def _put_off(tick: Tick, entry: Entry, code: Waiting, problem: str, output: str) -> None:
    facts, tick.progressed = entry.next_retry(), True
    retry = f"It is tried again at {facts['not_before']:%H:%M:%S} UTC."
    tick.wait([entry], code, f"{problem} {retry}\n\n{output[-outcomes.FEEDBACK_CHARS :]}", **facts)
