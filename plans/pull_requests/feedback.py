"""An open pull request: its approval reaches the tasks, and each objection goes back to the agent once."""

from collections.abc import Sequence
from contextlib import suppress

from django.db.models import QuerySet

from plans import editing
from plans.dispatch import task_sync
from plans.dispatch.models import Assignment
from plans.forges.facts import Check, PullRequest, Remark, Result, Review
from plans.forges.interface import Forge
from plans.lifecycle import changing, wait
from plans.merge_queue import outcomes
from plans.merge_queue.conflicts import give_to_agent
from plans.merge_queue.models import Entry
from plans.models import Plan
from plans.pull_requests import checks, commits, opening, records, reviews, statuses
from plans.pull_requests.models import Pull, Submission
from plans.stacks import Stacks
from plans.standing import UNDER_WAY, Standing, Waiting
from tasks.models import Status
from tendril.core.db.leases import Lease
from tendril.core.errors import Invalid, NotFound
from tendril.core.masking import mask
from tendril.plain import some_of
from worktrees.repositories import registry


def follow_open(lease: Lease[Pull], forge: Forge, pr: PullRequest, submissions: list[Submission]) -> None:
    """`submissions` were read before `pr` was, so no plan is judged by a reply that is older than its push."""
    pull, standing = lease.row, reviews.standing(forge, pr)
    if pr.head_commit == pull.outdated_head:
        standing = standing._replace(approved=False)
    _take_up_reopened(lease, submissions)
    task_sync.follow_all(Assignment.objects.stale().filter(plan__submission__pull=pull))
    _pass_on_approval(lease, forge, pr, submissions, standing.approved)
    if not submissions:
        return
    is_current = pr.head_commit not in ("", pull.outdated_head)
    failed = checks.failures(forge, pr) if is_current else checks.Failures()
    conflicts = is_current and commits.conflicts(pull.repository, forge, pr)
    status = statuses.publish(lease, forge, pr, submissions) if is_current else statuses.Status(Result.PASSED)
    summary = _summary(forge, pr, standing, failed, conflicts) + _place_in_stack(pull, pr)
    explain(lease, " ".join(filter(None, (summary, forge.unreadable, status.refusal))))
    plans = _plans_to_send_back(submissions)
    if pass_on_comments(lease, plans) or not plans or _is_about_to_move(plans[-1]):
        return
    submission = plans[-1].submission
    if conflicts and submission.is_stacked:
        _have_parent_take_up_its_branch(lease, submission)
        conflicts = False
    if _send_back(lease, forge, pr, plans[-1], standing.requests, failed.own, conflicts):
        return
    if status.result == Result.RUNNING:
        _verify_what_others_pushed(lease, pr, submission)


def pass_on_comments(lease: Lease[Pull], plans: list[Plan]) -> bool:
    """Return whether one of the plans had any."""
    commented = Entry.objects.commented().filter(plan__in=plans).select_related("plan").first()
    if commented:
        with lease.guard(), suppress(NotFound), changing(plan := commented.plan):
            if plan.standing == Standing.PR_OPEN:
                outcomes.pass_on_comments(plan)
    return commented is not None


def explain(lease: Lease[Pull], text: str) -> None:
    if (plans := _with_open_pr(lease.row).exclude(detail=text)).exists():
        with lease.guard():
            for plan in plans:
                with suppress(NotFound), changing(plan):
                    if plan.standing == Standing.PR_OPEN:
                        wait(plan, Waiting.PULL_REQUEST, text)


def _with_open_pr(pull: Pull) -> QuerySet[Plan]:
    return Plan.objects.filter(submission__pull=pull, standing=Standing.PR_OPEN).order_by("pk")


def _take_up_reopened(lease: Lease[Pull], submissions: list[Submission]) -> None:
    for submission in submissions:
        if submission.closed:
            with lease.guard(), suppress(NotFound), changing(plan := submission.plan):
                Submission.objects.filter(pk=submission.pk).update(closed=False)
                records.track(lease.row, state="open")
                if plan.standing == Standing.REJECTED and plan.commit == submission.commit:
                    opening.mark_open(plan, lease.row)
                elif plan.standing == Standing.REJECTED and plan.waiting == Waiting.TURNED_DOWN:
                    outcomes.verify_again(plan)  # it was closed in the middle of a revision


def _pass_on_approval(
    lease: Lease[Pull], forge: Forge, pr: PullRequest, submissions: list[Submission], approved: bool
) -> None:
    """Only an approval that came from the forge is taken back: agents that review set the status themselves."""
    pull = lease.row
    if not approved and not pull.approved:
        return
    with lease.guard():
        own = [records.lock_task_of(submission.plan) for submission in submissions]
        outside = records.lock_outside_tasks(pull, forge, pr)
        before, after = (Status.PR_OPEN, Status.APPROVED) if approved else (Status.APPROVED, Status.PR_OPEN)
        for task in (*own, *outside):
            if task and task.status == before:
                records.tell(task, status=after)
        if submissions and approved != pull.approved:
            verdict = {"review_state": "approved", "reviewed_commit_sha": pr.head_commit}
            records.track(pull, **verdict if approved else {"review_state": "pending"})
        lease.write(approved=approved)


def _plans_to_send_back(submissions: list[Submission]) -> list[Plan]:
    """In the order of their pushes, once none is at work. A task that was cancelled or taken back gets no more runs."""
    plans = [submission.plan for submission in submissions]
    if any(plan.standing in UNDER_WAY and plan.standing != Standing.PR_OPEN for plan in plans):
        return []
    worked = set(Assignment.objects.filter(plan__in=plans, withdrawn=False).values_list("plan", flat=True))
    return [plan for plan in plans if plan.standing == Standing.PR_OPEN and (not plan.task or plan.pk in worked)]


def _is_about_to_move(plan: Plan) -> bool:
    """A plan below it is changing. What fails or conflicts until it has been moved is not its agent's doing."""
    if not plan.parent_links.exists():
        return False
    graph = Stacks(plan.repository_id)
    return graph.unsettled_in([*graph.ancestors(plan), plan]) is not None


def _have_parent_take_up_its_branch(lease: Lease[Pull], submission: Submission) -> None:
    """It conflicts with what others have put there. Its agent can see that only once the parent's plan has it."""
    parent = submission.carrier()
    if parent and not _carried_on(lease.row, parent.head):
        _submit_again_once(lease, parent.plan, f"conflict below {submission.commit}")


def _verify_what_others_pushed(lease: Lease[Pull], pr: PullRequest, submission: Submission) -> None:
    """Or a required status would wait for ever, as after "Update branch". A child in the branch is taken out."""
    _submit_again_once(lease, submission.plan, f"pushed {pr.head_commit}")


def _submit_again_once(lease: Lease[Pull], plan: Plan, key: str) -> None:
    if key not in lease.row.handled:
        with lease.guard():
            opening.submit_again(plan)
            lease.write(handled=[*lease.row.handled, key])


def _carried_on(pull: Pull, branch: str) -> list[str]:
    carried = Submission.objects.unlanded(pull.repository).carried().filter(target=branch)
    return list(carried.order_by("pk").values_list("plan__slug", flat=True))


def _place_in_stack(pull: Pull, pr: PullRequest) -> str:
    text = ""
    if pull.submissions.stacked().exists():
        text += f" It targets {pr.base}, whose pull request is to be merged first."
    if carried := _carried_on(pull, pr.head):
        text += f" It also holds {some_of(carried)}, merged into its branch."
    return text


def _send_back(
    lease: Lease[Pull],
    forge: Forge,
    pr: PullRequest,
    plan: Plan,
    requests: list[Review],
    failed: Sequence[Check],
    conflicts: bool,
) -> bool:
    """Return whether there was a new objection."""
    pull, problems, keys = lease.row, [], list[str]()

    def is_new(key: str) -> bool:
        if key not in pull.handled:
            keys.append(key)
        return key not in pull.handled

    requests = [review for review in requests if is_new(f"review {review.id}")]
    if requests:
        problems.append(f"{some_of(_authors(requests))} requested changes on {pr.url}.")
    if failed := [check for check in failed if is_new(f"check {pr.head_commit} {check.name}")]:
        problems.append(f"{some_of([check.name for check in failed])} failed on {pr.url}.")
    if conflicts and is_new(f"conflict {pr.head_commit}"):
        problems.append(f"{pr.url} conflicts with {pr.base}.")
    if not problems:
        return False
    remarks = [(review, remark) for review in requests for remark in reviews.remarks(forge, pr, review)]
    output, config, seen = checks.describe(forge, failed), registry.known_config(pull.repository), plan.moved_at
    with lease.guard(), suppress(NotFound):
        task = records.lock_task_of(plan)
        with changing(plan):
            if plan.moved_at != seen:
                return True
            for review, remark in remarks:
                _annotate(plan, f"{forge.site.kind}:{review.author}", remark)
            if requests or failed:
                outcomes.send_back(plan, config, mask(" ".join(problems)), output)
            else:
                give_to_agent(plan, config, mask(" ".join(problems)))
            if task and failed and plan.standing == Standing.RUNNING:
                records.tell(task, ci_fix_attempts=(task.ci_fix_attempts or 0) + 1)
            lease.write(handled=[*pull.handled, *keys])
    return True


def _annotate(plan: Plan, author: str, remark: Remark) -> None:
    """A comment stays in the agent's prompts until a run has succeeded, which feedback would not."""
    text = mask(remark.text)[: editing.MAX_COMMENT]
    with suppress(Invalid):  # the plan holds all the comments that it can
        editing.annotate(plan, author, text=text, path=remark.path, line=remark.line)


def _authors(requests: list[Review]) -> list[str]:
    return list(dict.fromkeys(review.author for review in requests))


def _summary(
    forge: Forge, pr: PullRequest, standing: reviews.Standing, failed: checks.Failures, conflicts: bool
) -> str:
    if standing.requests:
        parts = [f"waits for {some_of(_authors(standing.requests))} to review it again."]
    elif standing.approved:
        parts = [f"is approved, and waits to be merged on {forge.site.title}."]
    else:
        parts = ["waits for a review."]
    if failed.own:
        parts.append(f"It fails {some_of([check.name for check in failed.own])}.")
    if failed.excused:
        names = some_of([check.name for check in failed.excused])
        parts.append(f"It fails {names}, which {pr.base} has not passed either.")
    if failed.cancelled:
        parts.append(f"Cancelled there: {some_of([check.name for check in failed.cancelled])}.")
    if conflicts:
        parts.append(f"It conflicts with {pr.base}.")
    return " ".join([f"Its pull request {pr.url}", *parts])
