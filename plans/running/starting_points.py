"""What a plan's branch gets from elsewhere before a run: a submitted branch, an inverse, or a person's commits."""

from plans import submitting
from plans.merge_queue import landed_changes, reverts, trailers
from plans.models import Plan, RunKind
from plans.running.active import ActiveRun, Ended
from plans.running.branch import PlanBranch
from tasks.models import Dependency, Task
from tendril import plain
from worktrees.agent_work import scrubbing
from worktrees.errors import Stopped
from worktrees.git.merging import with_plain_markers
from worktrees.git.names import OWN_PREFIX, is_branch_name
from worktrees.repositories import submitted

MOST_CO_AUTHORS = 20
MOST_COMMITS = 1000  # that are read for their authors


def take_up(active: ActiveRun) -> None:
    plan = active.plan
    if plan.task:
        _check_task(active)
    if plan.commit or active.run.kind == RunKind.VERIFY:
        _note_work_by_hand(active)
    if plan.from_branch and (active.run.kind == RunKind.VERIFY or not plan.commit):
        _take_up_submitted(active)
    elif plan.reverts and not plan.commit:
        _invert(active)


def _check_task(active: ActiveRun) -> None:
    plan = active.plan
    if Dependency.objects.filter(task=plan.task).exists() and reverts.notice(active.clone, active.present_base):
        active.look_for_cancel()  # what it depends on may be what was reverted
        if active.should_stop():
            raise Stopped
    if plan.base or plan.commit or active.present_base.config.land == "pr":
        return
    # Only a pull request is made on a task's `branch`. One that exists was probably meant as the place to land.
    branch, base = Task.objects.filter(pk=plan.task).values_list("branch", flat=True).first(), plan.lands_on
    if not branch or branch == base or branch.startswith(OWN_PREFIX):
        return
    if is_branch_name(branch) and submitted.is_known(active.clone, branch):
        detail = f"The task names the branch {branch}, but its work would land on {base}."
        raise Ended("BRANCH_IS_NOT_BASE", f"{detail} Set its `base` to the one that you mean, and release it.")
    active.log.say(f"The task's `branch` matters only to pull requests. This lands on {base}.")


def _note_work_by_hand(active: ActiveRun) -> None:
    clone, plan = active.clone, active.plan
    base = active.present_base  # for a URL, this has fetched the plan's branch
    tip = clone.tip(plan.branch)
    if not tip or tip == plan.commit or active.run.workers_lost:
        return
    known = [commit for commit in (plan.commit, plan.base_commit) if commit and clone.git.commit_id(commit)]
    _refuse_secrets(active, tip)
    _credit(active, tip, base.commit, *known)
    if known and active.run.left_out:
        added = {change.path for change in clone.changes(known[0], tip)}
        active.lease.write(left_out={path: why for path, why in active.run.left_out.items() if path not in added})


def _take_up_submitted(active: ActiveRun) -> None:
    clone, plan, base = active.clone, active.plan, active.present_base
    tip = submitted.tip(clone, plan.from_branch)
    branch = PlanBranch(active)
    if not tip and not branch.exists:
        raise submitted.unknown(plan.repository, plan.from_branch)
    if not tip or (tip == plan.from_commit and branch.exists):
        return
    if not clone.merge_base(tip, base.commit):
        raise Ended("UNRELATED_BRANCH", f"{plan.from_branch} shares no history with {base.branch}.")
    if landed := submitting.landed_as(plan.repository, tip, plan.base):
        raise Ended("NO_CHANGES", f"{plan.from_branch} has landed already, as the plan {landed.slug}.")
    _refuse_secrets(active, tip)
    active.log.say(f"Taking up {plan.from_branch} at {tip[:10]}.")
    if branch.exists and branch.tip != plan.from_commit:
        branch.bring_in(plan.from_branch, tip)
    else:  # it has nothing of its own, so it can follow a rebase too
        branch.tip = tip
        active.update_plan(co_authors=[])
    _credit(active, tip, base.commit)
    branch.publish()
    branch.record()
    active.update_plan(from_commit=tip, **_text_from_commits(active, tip))


def _text_from_commits(active: ActiveRun, tip: str) -> dict[str, str]:
    """A plan that was given no title takes that of its first commit."""
    plan, git = active.plan, active.clone.git
    own = git.text("rev-list", "--no-merges", "--reverse", tip, f"^{active.present_base.commit}", "--").split()
    if plan.title != plan.from_branch or not own:
        return {}
    subject, _, body = git.text("log", "-1", "--no-show-signature", "--format=%s%n%b", own[0], "--").partition("\n")
    title = plain.line(plain.storable(subject), 500) or plan.title
    return {"title": title, "description": plan.description or plain.storable(body.strip())[:10_000]}


def _invert(active: ActiveRun) -> None:
    clone, plan, base = active.clone, active.plan, active.base
    original = Plan.objects.filter(pk=plan.reverts).first()
    change = original and landed_changes.find(clone, base.commit, original)
    if not original or not change:
        detail = f"Tendril can no longer tell which commits of {base.branch} were that plan's."
        raise Ended("CANNOT_REVERT", f"{detail} Revert them on a branch, and submit that.")
    undone = change.undone_on(clone, base.commit)
    branch = PlanBranch(active)
    if not branch.exists:
        branch.start_with(undone._replace(tree=with_plain_markers(clone, undone, base.branch, "reverted")))
        branch.publish()
    branch.record()
    is_the_inverse = not undone.conflicts and clone.tree(branch.tip) == undone.tree
    consent = active.run.consent if is_the_inverse else None
    seen = {"fork": plan.base_commit, "commit": plan.commit, "covers_findings": True}
    needs_turn = plan.annotations.filter(is_open=True).exists() and active.run.needs_turn
    active.lease.write(needs_turn=needs_turn, consent=consent and consent | seen)
    if not undone.conflicts:
        return
    problem = f"Later work is in the way of a clean revert, in {plain.some_of(undone.conflicts)}."
    active.log.say(problem)
    if active.run.kind != RunKind.VERIFY:  # a deleted or binary file has no markers that would call for a turn
        advice = f"`git diff {change.before} {change.after}` shows what is to be undone."
        active.lease.write(needs_turn=True, feedback=f"{problem} {advice}")


def _refuse_secrets(active: ActiveRun, tip: str) -> None:
    """A person's commits are not Tendril's to rewrite."""
    fork = active.clone.fork_point(tip, active.present_base.commit)
    if paths := scrubbing.files_holding(active.clone, fork, tip, active.secrets()):
        raise scrubbing.refusal(sorted(paths))


def _credit(active: ActiveRun, tip: str, *known: str) -> None:
    layout = f"--format=%aN <%aE>%n%(trailers:key={trailers.CO_AUTHOR},valueonly,unfold)"
    options = ("--no-show-signature", "--reverse", f"-{MOST_COMMITS}", layout)
    people = active.clone.git.text("log", *options, tip, "--not", *known, "--").splitlines()
    named = [plain.line(plain.storable(person), 200) for person in people if person.strip()]
    active.update_plan(co_authors=list(dict.fromkeys([*active.plan.co_authors, *named]))[:MOST_CO_AUTHORS])
