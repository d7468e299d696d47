"""Telling the task store about a pull request: the tasks that it carries, and its record under /prs."""

import re
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet

from plans.dispatch.models import Assignment
from plans.dispatch.task_sync import DISPATCH
from plans.forges import facts
from plans.forges.interface import Forge
from plans.models import Plan
from plans.pull_requests.models import Pull
from tasks import prs, rows, wire
from tasks.models import IN_REVIEW, PullRequest, Task
from tendril.core.events import SYSTEM
from worktrees.models import Repository

PULL_URL = re.compile(r"://[^/]+/(?P<name>.+?)/(?:pulls?|-/merge_requests)/\d")


def outside_tasks(repository: Repository) -> QuerySet[Task]:
    """Those in review that no plan works. As in dispatch, a task that names no repository takes the only one."""
    here = Q(repo=repository.name)
    if not Repository.objects.exclude(pk=repository.pk).exists():
        here |= Q(repo=None) | Q(repo="")
    worked = Assignment.objects.filter(pk=OuterRef("pk"), withdrawn=False)
    return Task.objects.filter(here, ~Exists(worked), status__in=IN_REVIEW, pr__gt=0)


def explain_outside(pull: Pull, reason: str) -> None:
    """No reason clears it. `blockedReason` is left alone, since that is the outside agent's to write."""
    if (untold := outside_tasks(pull.repository).filter(pr=pull.number).exclude(waiting_reason=reason)).exists():
        untold.update(waiting_reason=reason)


def lock_outside_tasks(pull: Pull, forge: Forge, pr: facts.PullRequest) -> list[Task]:
    """Leave out a task whose `prUrl` shows that its number counts in another repository."""
    tasks = outside_tasks(pull.repository).filter(pr=pull.number).order_by("pk").select_for_update()
    known = (None, forge.name.lower(), _name_in(pr.url))  # the last two differ once a repository is renamed
    return [task for task in tasks if _name_in(task.pr_url or "") in known]


def lock_task_of(plan: Plan) -> Task | None:
    """Unless a person has taken it back. Lock it before the plan, as dispatch does."""
    working = Assignment.objects.filter(plan=plan, withdrawn=False).values("pk")
    return Task.objects.filter(pk__in=working).select_for_update().first()


def tell(task: Task, **fields: Any) -> None:
    if changes := {name: value for name, value in fields.items() if value != getattr(task, name)}:
        rows.change(task, changes.get("status", "updated"), SYSTEM, changes, fields=sorted(changes))


def track(pull: Pull, **fields: Any) -> None:
    record = PullRequest.objects.filter(repo=pull.repository.name, pr_number=pull.number).first()
    if not record or any(value != getattr(record, name) for name, value in fields.items()):
        prs.track(pull.repository.name, pull.number, wire.body(**fields), DISPATCH)


def _name_in(url: str) -> str | None:
    match = PULL_URL.search(url)
    return match["name"].lower() if match else None
