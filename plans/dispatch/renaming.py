"""What follows a repository to its new name: tasks, pull request records and pauses."""

from django.db.models import Exists, OuterRef, QuerySet

from plans import pauses
from plans.dispatch import task_sync
from plans.dispatch.models import Assignment
from tasks.models import PullRequest, Task, now


def follow(old: str, new: str) -> None:
    give_repo(Task.objects.filter(repo=old), new)
    has_twin = Exists(PullRequest.objects.filter(repo=new, pr_number=OuterRef("pr_number")))
    PullRequest.objects.filter(~has_twin, repo=old).update(repo=new, updated_at=now())
    pauses.follow_rename(old, new)


def give_repo(tasks: QuerySet[Task], name: str) -> None:
    for task in tasks.filter(pk__in=Assignment.objects.values("pk")).order_by("pk").select_for_update():
        # Or the new name would pass for an edit of the task, and stop its run.
        unedited = Assignment.objects.filter(pk=task.pk, digest=task_sync.digest_of(task))
        task.repo = name
        unedited.update(digest=task_sync.digest_of(task))
    tasks.update(repo=name, updated_at=now())
