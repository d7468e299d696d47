"""The merge queue's part under `land = "pr"`: push each plan, and open or update its one pull request.

Every step looks at the remote and at the forge first, so a worker may die between any two of them.
"""

from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta

from django.utils import timezone

from plans.forges import connecting
from plans.forges.errors import Outage, RateLimited, unless_refused
from plans.forges.facts import PullRequest
from plans.forges.inert_text import inert
from plans.forges.interface import Forge
from plans.lifecycle import changing, move
from plans.merge_queue import batch_commits, conflicts, consent, judging, outcomes, red_base
from plans.merge_queue.models import Entry
from plans.merge_queue.tick import Tick
from plans.models import Plan
from plans.pull_requests import naming, records, targets, wording
from plans.pull_requests.heads import Head
from plans.pull_requests.models import Pull, Submission
from plans.standing import Standing, Waiting
from tasks.models import stamp
from tendril.core import disk_space
from tendril.core.errors import DomainError, NotFound
from tendril.core.events import SYSTEM
from tendril.plain import some_of
from verification.models import Report
from worktrees.errors import BranchMoved, Stopped
from worktrees.git import signing
from worktrees.repositories import copies
from worktrees.repositories.bases import Base

AFTER_A_REFUSAL = timedelta(seconds=30)


def land(tick: Tick, entries: Sequence[Entry]) -> None:
    with connecting.connect(tick.repository) as forge:
        for position, entry in enumerate(entries):
            if tick.should_stop():
                raise Stopped
            forge.api.start_afresh()  # the last plan may have opened or changed this one's pull request
            try:
                _submit(tick, forge, entry)
            except BranchMoved:
                tick.progressed = True  # the next look takes up the new commits
            except targets.NotYet as error:
                tick.wait([entry], Waiting.PARENT, str(error))
            except (RateLimited, Outage) as error:
                tick.wait(entries[position:], Waiting.FORGE, str(error))
                return
            except DomainError as error:
                reason = f"Its pull request cannot be opened or updated, and Tendril keeps trying. {error}"
                tick.wait([entry], Waiting.REFUSED, reason, not_before=timezone.now() + AFTER_A_REFUSAL)


def mark_open(plan: Plan, pull: Pull) -> None:
    detail = f"Its pull request is {pull.url}"
    move(plan, "open_pr", SYSTEM, pull.url, waiting=Waiting.PULL_REQUEST, detail=detail, queued_at=None)


def submit_again(plan: Plan) -> None:
    """Have the merge queue see to its pull request once more, with the consent that it has."""
    with suppress(NotFound), changing(plan):
        if plan.standing == Standing.PR_OPEN:
            detail, by, now = "Its pull request is being updated.", plan.landing_by or SYSTEM, timezone.now()
            move(plan, "update_pr", SYSTEM, waiting=Waiting.QUEUE, detail=detail, landing_by=by, queued_at=now)


def retarget_children(plan: Plan) -> None:
    """Its work is on another branch now. Children that rest on an older commit of it are moved anyway."""
    for link in plan.child_links.filter(commit=plan.commit).select_related("child"):
        submit_again(link.child)


def _submit(tick: Tick, forge: Forge, entry: Entry) -> None:
    plan, clone, base = entry.plan, tick.clone, tick.base
    with tick.lease.guard():
        submission, _ = Submission.objects.get_or_create(
            plan=plan, defaults={"head": naming.head_for(clone, base, plan)}
        )
    found = _find(forge, submission, base.branch)
    if found and _is_set_aside(tick, found):
        found = None if found.merged_at else found
    elif found and (found.merged_at or not (found.is_open or submission.closed)):
        _leave_to_following(tick, entry, found)
        return
    target = targets.choose(clone, base, entry, submission.head)
    is_stacked = target.branch != base.branch
    below = base._replace(commit=entry.fork) if is_stacked else base  # what its own change is measured against
    head = Head(clone, below, submission.head)
    if not _is_fit(tick, entry, head):
        return
    if not (report := _evidence(tick, entry, below)) or not consent.still_holds([entry]):
        return

    secrets = copies.all_secrets(clone, base.config)
    tick.lease.write()
    tip = head.advance(entry.commit, inert(batch_commits.message_for(entry, report.tree), secrets), target)
    if is_stacked or submission.target:
        with tick.lease.guard():  # only after the push does the branch show nothing else against this target
            Submission.objects.filter(pk=plan.pk).update(target=target.branch)
    section = wording.section(plan, report, secrets)
    pr = found and _update(forge, found, wording.with_section(found.body, plan, section))
    if pr and (is_stacked or submission.target) and pr.is_open and pr.base != target.branch:
        pr = forge.edit_pull(pr.number, base=target.branch)  # refused while closed
    if not pr:
        pr = forge.open_pull(head.name, target.branch, wording.title(plan, secrets), section)
    if pr.is_open or pr.head_commit == tip:
        _record(tick, entry, pr, head, tip)
    else:  # it ended an instant before the push
        _leave_to_following(tick, entry, pr)


def _find(forge: Forge, submission: Submission, base: str) -> PullRequest | None:
    """The plan's own pull request, even if no row knows of it yet, or else the one that is open for its branch."""
    if submission.pull and not submission.closed and not submission.pull.set_aside:
        return forge.pull(submission.pull.number)
    fitting = [
        pr for pr in forge.pulls_from(submission.head) if pr.is_open or wording.is_about(pr.body, submission.plan)
    ]
    if submission.pull:
        fitting.append(forge.pull(submission.pull.number))
    fitting = [pr for pr in fitting if submission.target or pr.base == base]
    return max(fitting, key=lambda pr: (pr.is_open, pr.number), default=None)


def _is_set_aside(tick: Tick, pr: PullRequest) -> bool:
    return Pull.objects.filter(repository=tick.repository, number=pr.number, set_aside=True).exists()


def _is_fit(tick: Tick, entry: Entry, head: Head) -> bool:
    """Whether its tree can go on the branch as it is. If not, see to it that it can later."""
    clone, base, plan = tick.clone, tick.base, entry.plan
    if unpushed := head.unpushed_in(entry.commit):
        reason = f"It builds on {unpushed[:10]} of your {base.branch}, which {base.remote} lacks."
        advice = "Tendril does not publish your commits: push them, and it goes on."
        tick.wait([entry], Waiting.UNPUSHED_BASE, f"{reason} {advice}")
        return False
    if clone.is_ancestor(entry.commit, base.commit):
        tick.decide(entry, outcomes.merged, base.commit, f"{base.branch} already held this change.")
        return False
    if not head.is_published(entry.fork):  # it still rests on a plan that is no longer its parent
        tick.decide(entry, outcomes.verify_again)
        return False
    if not (news := head.news_for(entry.commit)):
        return True
    merged = clone.merge_trees(entry.commit, news)
    if merged.conflicts:
        files = some_of(merged.conflicts)
        problem = f"It conflicts with new commits on {head.name} in {files}."
        tick.decide(entry, conflicts.give_to_agent, base.config, problem)
    else:
        tick.lease.write()
        both = clone.commit_tree(merged.tree, [entry.commit, news], f"Merge {head.name}")
        clone.publish(plan.branch, signing.for_plan_branch(clone, both), entry.commit)
        tick.decide(entry, outcomes.verify_again)
    return False


def _evidence(tick: Tick, entry: Entry, below: Base) -> Report | None:
    """The merge queue's verdict, on the tree that is pushed. The plan's own pass is reused wherever it still holds."""
    if judging.changes_config(tick.clone, entry) and not judging.config_is_sound(tick, entry, entry.commit):
        return None
    verdict = judging.judge(tick, [entry], entry.commit, tick.should_stop, subject=entry.pk, base=below)
    report = verdict.report
    if verdict.is_doubted:
        judging.hold(tick, entry, verdict)
    elif report.success:
        return report
    elif not report.repairable:
        judging.show_pages(tick, entry, report)
    else:
        disk_space.require()  # a full disk fails any gate
        if not red_base.explains(tick, [entry], report):
            tick.decide(entry, outcomes.send_back, tick.base.config, "It fails the standard gates.", report.feedback())
    return None


def _update(forge: Forge, pr: PullRequest, body: str) -> PullRequest | None:
    """Return None for a closed one that the forge will not reopen, as when its branch has been deleted since."""
    if pr.is_open:
        return forge.edit_pull(pr.number, body=body)
    if not forge.tip(pr.base):
        return None
    with unless_refused(409, 412, 422):
        reopened = forge.edit_pull(pr.number, body=body, is_open=True)
        return reopened if reopened.is_open or reopened.merged_at else None
    return None


def _record(tick: Tick, entry: Entry, pr: PullRequest, head: Head, tip: str) -> None:
    plan = entry.plan
    is_new = not Submission.objects.filter(pk=plan.pk, pull__number=pr.number).exists()
    with tick.lease.guard():
        pull = _link(tick, entry, pr, commit=entry.commit, fork=entry.fork, submitted_at=timezone.now(), closed=False)
        Pull.objects.filter(pk=pull.pk).update(set_aside=False)
        fields = {"state": "open", "commit_sha": tip} | ({"task_id": plan.task} if plan.task else {})
        if tip != head.tip:
            Pull.objects.filter(pk=pull.pk).update(outdated_head=head.tip or "")
            fields["review_state"] = "pending"
        records.track(pull, **fields)
        tick.decide(entry, mark_open, pull)
        if is_new:
            retarget_children(plan)


def _leave_to_following(tick: Tick, entry: Entry, pr: PullRequest) -> None:
    with tick.lease.guard():
        _link(tick, entry, pr)
        tick.wait([entry], Waiting.FORGE, f"Its pull request {pr.url} is no longer open.")


def _link(tick: Tick, entry: Entry, pr: PullRequest, **facts: object) -> Pull:
    pull, _ = Pull.objects.update_or_create(repository=tick.repository, number=pr.number, defaults={"url": pr.url})
    Pull.objects.filter(pk=pull.pk).look_now()
    if task := records.lock_task_of(entry.plan):
        records.tell(task, pr=pr.number, pr_url=pr.url, pr_created_at=stamp(pr.created_at), branch=pr.head)
    Submission.objects.filter(pk=entry.pk).update(pull=pull, **facts)
    return pull
