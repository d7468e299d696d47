"""What moving or removing a repository means for its plans and tasks. A refusal here undoes the change."""

from collections.abc import Collection, Mapping

from django.db.models import Q

from plans import editing
from plans.dispatch import renaming
from plans.lifecycle import lock_all
from plans.models import Pause, Plan, Run
from plans.pauses import OF_A_REPOSITORY
from plans.standing import UNDER_WAY, UNPARKED, Standing, Waiting
from tasks.models import CLOSED, TENDRIL, Task
from tendril.core.errors import Conflict
from worktrees.models import Repository

PLANS_NAMED = 5


def require_movable(repository_id: int, move: Mapping[str, object]) -> None:
    """Work that only waits for a lost repository goes on at the new place. A pull request cannot."""
    if move["was_in_use"]:
        _require_none(repository_id, UNDER_WAY)
    elif not move["keeps_remote"]:
        _require_none(repository_id, [Standing.PR_OPEN])


def end_waits(repository_id: int) -> None:
    """What has waited for the repository need not sit out its back-off."""
    Run.objects.live().filter(plan__repository=repository_id, plan__waiting=Waiting.REPOSITORY).update(not_before=None)
    if queue := getattr(Repository.objects.get(pk=repository_id), "merge_queue", None):
        queue.nudged = True
        queue.save(update_fields=["nudged"])


def put_work_away(repository_id: int, actor: str) -> None:
    repository = Repository.with_removed.get(pk=repository_id)
    _pin_tasks(repository)
    lock_all(repository.plans.exclude(standing=Standing.MERGED).only("pk"))
    _require_none(repository_id, UNDER_WAY)
    for plan in repository.plans.filter(standing__in=UNPARKED):
        editing.icebox(plan, actor)
    Pause.objects.filter(kind__in=OF_A_REPOSITORY, name=repository.name).delete()
    if queue := getattr(repository, "merge_queue", None):
        queue.delete()
    repository.pulls.update(not_before=None)


def _pin_tasks(repository: Repository) -> None:
    """A task without a repo goes to the only repository, and must not pass to whichever is the only one next."""
    was_the_only_one = not Repository.objects.exists()
    is_its_own = Q() if was_the_only_one else Q(pk__in=repository.plans.values("task"))
    unnamed = Task.objects.filter(is_its_own, repo=None, assignee=TENDRIL).exclude(status__in=CLOSED)
    renaming.give_repo(unnamed, repository.name)


def _require_none(repository_id: int, standings: Collection[Standing]) -> None:
    busy = Plan.objects.filter(repository=repository_id, standing__in=standings)
    if slugs := list(busy.values_list("slug", flat=True)[:PLANS_NAMED]):
        raise Conflict(
            "REPOSITORY_IN_USE",
            f"Work on it is under way: {', '.join(slugs)}.",
            "Let that finish, or cancel it; reject a plan with an open pull request. A pause keeps more from starting.",
        )
