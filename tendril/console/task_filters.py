"""The task list's filters. Two of them need to know of plans, which the task store does not."""

from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest

from plans.models import Plan
from tasks.admin import TaskAdmin
from tasks.models import CLOSED, Status, Task, TaskQuerySet
from tendril.core.admin import filters
from worktrees.models import Repository


def waiting_for_a_person(tasks: TaskQuerySet) -> TaskQuerySet:
    """With HITL, or with a plan that needs an answer, a review or other help."""
    asking = Plan.objects.exclude(needs_person_since=None).values("task")
    return tasks.filter(Q(hitl=True) | Q(pk__in=asking, status=Status.BLOCKED)).exclude(status__in=CLOSED)


STATES = {
    "open": ("Open", lambda tasks: tasks.exclude(status__in=CLOSED)),
    "ready": ("Ready", TaskQuerySet.ready),
    "waiting": ("Waiting on something", TaskQuerySet.blocked),
    "hitl": ("Waiting for a person", waiting_for_a_person),
    "closed": filters.where("Closed", status__in=CLOSED),
    **filters.each("status", Status.choices),
}


class ByRepo(filters.by_text("repo", "repo")):  # type: ignore[misc]
    """A task that names no repo belongs where its plan is or, until it has one, to the only repository."""

    def lookups(self, request: HttpRequest, model_admin: TaskAdmin) -> list[tuple[str, str]]:
        registered = {(name, name) for name in Repository.objects.values_list("name", flat=True)}
        return sorted(registered.union(super().lookups(request, model_admin)))

    def queryset(self, request: HttpRequest, queryset: QuerySet[Task]) -> QuerySet[Task]:
        if not (name := self.value()):
            return queryset
        if list(Repository.objects.values_list("name", flat=True)[:2]) == [name]:
            is_here = ~Q(pk__in=Plan.objects.exclude(repository__name=name).values("task"))
        else:
            is_here = Q(pk__in=Plan.objects.filter(repository__name=name).values("task"))
        return queryset.filter(Q(repo=name) | Q(is_here, repo=None))


admin.site.unregister(Task)


@admin.register(Task)
class FilteredTaskAdmin(TaskAdmin):
    list_filter = (
        filters.by_choice("state", STATES),
        filters.by_text("agent", "assignee", "claimed_by"),
        ByRepo,
        filters.by_text("session", "session"),
    )
