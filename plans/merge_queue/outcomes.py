"""The ways into and out of the merge queue. Call each inside `lifecycle.changing(plan)`."""

from collections.abc import Sequence
from typing import Any

from django.utils import timezone

from plans import choosing, comments, runs, stacks
from plans.lifecycle import announce, hold, move
from plans.merge_queue.models import Entry, MergeQueue
from plans.models import Diff, Plan
from plans.standing import Standing, Waiting
from tendril.core.events import SYSTEM
from tendril.plain import some_of, storable
from verification.models import Report
from worktrees.config import Config

FEEDBACK_CHARS = 4000
REASONS_SHOWN = 4


def enqueue(plan: Plan, actor: str, step: str, **accepted: Any) -> None:
    """`accepted` goes on its entry: what a person's consent covers besides the commit."""
    MergeQueue.objects.open_missing()
    _renew_entry(plan, **accepted)
    place = plan.queued_at or timezone.now()
    detail = f"Waiting for its turn in the merge queue. {comments.notice(plan)}".strip()
    code = Waiting.QUEUE
    if unready := plan.parent_links.exclude(parent__standing__in=(Standing.QUEUED, Standing.MERGED)).first():
        code, detail = Waiting.PARENT, after_parent(unready.parent)
    move(plan, step, actor, waiting=code, detail=detail, landing_by=actor, queued_at=place)


def after_parent(parent: Plan) -> str:
    return f"It lands after the plan {parent.slug}, on which it is built."


def hold_for_review(plan: Plan, doubts: Sequence[str] = (), flaky: Report | None = None) -> None:
    """With `flaky`, that report's flakes are the only doubt, and the plan goes on by itself if they are settled."""
    reasons = " ".join(dict.fromkeys([*_protected_reasons(plan), *doubts]))
    detail = f"{reasons} A person must look at it, and merge it." if reasons else "Review it and merge it."
    if ahead := _resolved_on(plan):
        detail += f" Its conflict was resolved on top of {some_of(ahead)}, which must land first."
    hold(plan, SYSTEM, Waiting.FLAKE if flaky else Waiting.REVIEW, detail, doubts=list(doubts))
    if flaky:
        _renew_entry(plan, report=flaky)


def _resolved_on(plan: Plan) -> list[str]:
    """The slugs of those that have not landed."""
    ahead = Entry.objects.filter(plan=plan, onto=plan.base_commit).values_list("ahead", flat=True).first() or ()
    unlanded = Plan.objects.filter(pk__in=dict(ahead)).exclude(standing=Standing.MERGED)
    return list(unlanded.values_list("slug", flat=True))


def _protected_reasons(plan: Plan) -> list[str]:
    if plan.protected_changes and not plan.findings:  # an earlier release verified it
        return [f"These are protected: {some_of(plan.protected_changes)}."]
    reasons = list(dict.fromkeys(finding["reason"] for finding in plan.findings if "cleared_by" not in finding))
    more = len(reasons) - REASONS_SHOWN
    return reasons if more <= 0 else [*reasons[:REASONS_SHOWN], f"Its findings have {more} more."]


def hold_for_lost_tests(plan: Plan, doubts: Sequence[str], report: Report, tests: Sequence[Sequence[str]]) -> None:
    hold_for_review(plan, doubts)
    _renew_entry(plan, report=report, lost_tests=tests)


def pass_on_comments(plan: Plan) -> None:
    """As when a person sends them: the run has fresh attempts, since the agent has not failed."""
    _run_again(plan, comments.notice(plan))


def merged(plan: Plan, commit: str, note: str = "", actor: str = SYSTEM, report: Report | None = None) -> None:
    """With a `report`, the merge queue has landed its own lines. Otherwise it may have landed in another form."""
    _renew_entry(plan, report=report, branch_remains=True)
    stacks.note_landing(plan, as_verified=report is not None)
    Diff.objects.filter(plan=plan).exclude(merged_commit="").update(merged_text="", merged_commit="")
    note = f"{note} {comments.notice(plan)}".strip()
    move(plan, "land", actor, commit, detail=note, landed_at=timezone.now(), landed_commit=commit)


def send_back(plan: Plan, config: Config, problem: str, output: str = "") -> None:
    """Have the agent mend it on the present base, if it has an attempt left."""
    if plan.has_no_agent:
        advice = f"Bring {plan.from_branch} up to date and verify it again, or comment and revise to call an agent."
        reject(plan, f"{problem} {advice}\n\n{output[:FEEDBACK_CHARS]}".strip())
        return
    if plan.attempts < choosing.most_attempts(plan, config):
        _run_again(plan, problem, feedback=f"{problem}\n\n{output}".strip(), attempt=plan.attempts)
        return
    used = f"{problem} The agent has no attempt left ({plan.attempts} used); to let it try again, {way_to_retry(plan)}."
    reject(plan, f"{used}\n\n{output[:FEEDBACK_CHARS]}".strip())


def resolve_conflict(plan: Plan, config: Config, problem: str, after: str = "") -> None:
    """Others have caused it, so its turn is free. `after` is the plan that resolves one in the same file first."""
    used = min(plan.attempts, choosing.most_attempts(plan, config))
    _run_again(plan, problem, feedback=problem, attempt=max(used - 1, 0), after=after)


def way_to_retry(plan: Plan) -> str:
    return "release its task" if plan.task else "comment and revise"


def verify_again(plan: Plan, profile: str = "", reason: str = "Its branch has changed since it passed.") -> None:
    """Its branch or its gates have changed, which voids both the verdict and the consent."""
    _run_again(plan, reason, profile=profile, attempt=plan.attempts, needs_turn=False)


def reject(plan: Plan, reason: str) -> None:
    move(plan, "refuse", SYSTEM, reason.partition("\n")[0], waiting=Waiting.REJECTED, detail=reason)


def _run_again(plan: Plan, reason: str, **run: Any) -> None:
    """The log says why, since that is all that a person who waits in a terminal sees."""
    announce(plan, "sent_back", SYSTEM, reason)
    line = storable(f"Sent back: {reason}")
    runs.start(plan, SYSTEM, **run).log.create(plan=plan, kind="tendril", text=line, size=len(line.encode()) + 1)


def _renew_entry(plan: Plan, **facts: Any) -> None:
    fresh: dict[str, Any] = {"report": None, "not_before": None, "retries": 0, "red_base": ""}
    fresh |= {"last_comment": 0, "lost_tests": [], "lost_races": 0}
    values = {"commit": plan.commit, "fork": plan.base_commit, **fresh, **facts}
    Entry.objects.update_or_create(plan=plan, defaults=values)
