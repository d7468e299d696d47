"""What the branch of a plan's pull request is called."""

from plans.models import Plan
from plans.pull_requests.models import Submission
from tasks.models import Task
from worktrees.git.names import checked
from worktrees.repositories.bases import Base
from worktrees.repositories.clones import Clone


def head_for(clone: Clone, base: Base, plan: Plan) -> str:
    if fixed := Submission.objects.filter(plan=plan).values_list("head", flat=True).first():
        return fixed
    asked = Task.objects.filter(pk=plan.task).values_list("branch", flat=True).first()
    if (
        asked
        and asked not in (base.branch, clone.repository.base_branch)
        and not Plan.objects.filter(branch=asked).exists()
    ):
        return checked(asked)
    if asked and asked != plan.branch and (joined := Submission.objects.filter(plan__branch=asked).first()):
        return joined.head
    # For a URL, the plan's own branch is on the remote too, with every intermediate commit.
    return f"{plan.branch}-pr" if clone.repository.is_url else plan.branch
