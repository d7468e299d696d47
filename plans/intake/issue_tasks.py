"""Writing an issue's task, and passing on to its plan what people say. Call these in the tracker's transaction."""

from contextlib import suppress
from typing import Any

from django.utils import timezone
from django.utils.text import slugify

from plans import editing as plan_editing
from plans import runs
from plans.dispatch.task_sync import DISPATCH
from plans.forges.facts import Blocker, Comment
from plans.intake.models import FOLLOWED, Issue
from plans.intake.trust import FROM_ISSUES
from plans.models import Plan
from plans.standing import Standing
from tasks import creation, editing, wire
from tasks.models import CLOSED, FINISHED, TENDRIL, Dependency, Status, Task, stamp
from tendril.core.errors import NotFound
from tendril.core.ids import new_id


def task_of(row: Issue) -> Task | None:
    """A task that was imported has no row yet, and another may have got the id of a deleted one."""
    from_issues = Task.objects.filter(source__in=FROM_ISSUES)
    if row.task:
        return from_issues.filter(pk=row.task).first()
    return from_issues.filter(issue=row.url, assignee=TENDRIL).order_by("created_at").last()


def plan_of(task: Task | None) -> Plan | None:
    return Plan.objects.filter(task=task.pk).first() if task else None


def create(row: Issue, dependencies: list[str], **text: str) -> Task:
    name = f"{slugify(row.repository.name.rpartition('/')[2]) or 'issue'}-{row.number}"
    task_id = f"{name}-{new_id()[-6:].lower()}" if Task.objects.filter(pk=name).exists() else name
    fields = {"repo": row.repository.name, "assignee": TENDRIL, "status": Status.PENDING, "issue": row.url}
    task = creation.create(wire.body(id=task_id, dependencies=dependencies, **fields, **text), DISPATCH)
    revisit_dependents(row.url)
    return task


def revisit_dependents(need: str) -> None:
    """Their blocker has got a task, or has lost it."""
    dependents = Dependency.objects.filter(needs_id=need).values("task")
    Issue.objects.filter(task__in=dependents, state__in=FOLLOWED).update(visit_at=timezone.now())


def change(task: Task, **fields: Any) -> None:
    if changes := {name: value for name, value in fields.items() if value != getattr(task, name)}:
        vars(task).update(vars(editing.update(task.pk, wire.body(**changes), DISPATCH)))


def resume(task: Task) -> None:
    """From the work so far or, if that has landed, afresh."""
    has_landed = task.status in FINISHED
    afresh = dict.fromkeys(("branch", "pr", "pr_url", "merge_commit", "merged_at")) if has_landed else {}
    change(task, status=Status.PENDING, hitl=False, blocked_reason=None, cancelled_at=None, **afresh)


def cancel(task: Task | None, reason: str) -> None:
    """Its status is read again under the lock, since it may have landed just now."""
    if task and Task.objects.select_for_update().filter(pk=task.pk).exclude(status__in=CLOSED).first():
        change(task, status=Status.CANCELLED, cancelled_at=stamp(), note=reason)


def dependencies_for(blockers: list[Blocker]) -> list[str]:
    """An open blocker with no task, or a cancelled one, goes by its URL. No task has that id, so the work waits."""
    alive = Task.objects.exclude(status=Status.CANCELLED).values("pk")
    rows = Issue.objects.filter(url__in=[blocker.url for blocker in blockers], task__in=alive)
    tasks = dict(rows.values_list("url", "task"))
    return [tasks.get(each.url, each.url) for each in blockers if each.is_open or each.url in tasks]


def set_dependencies(row: Issue, task: Task, wanted: list[str]) -> None:
    """Those that a person has added in Tendril stay."""
    if wanted != row.dependencies:
        own = [need for need in task.dependencies if need not in row.dependencies]
        change(task, dependencies=list(dict.fromkeys([*own, *wanted])))


def tell(plan: Plan, author: str, text: str) -> None:
    """As a comment on the plan, which its agent gets before the work lands."""
    with suppress(NotFound):
        if plan.standing != Standing.MERGED:
            for start in range(0, len(text), plan_editing.MAX_COMMENT):
                plan_editing.annotate(plan, author, text=text[start : start + plan_editing.MAX_COMMENT])


def pass_on(row: Issue, plan: Plan, comments: list[Comment]) -> None:
    """The first answers the question that the issue has shown."""
    if comments and row.asked and row.asked == plan.question:
        runs.answer(plan, comments[0].author, comments[0].body)
        comments = comments[1:]
    for comment in comments:
        tell(plan, comment.author, comment.body)
