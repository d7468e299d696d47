from tendril.core import events
from tendril.core.jobs import lanes, sweeps
from tendril.core.models import Event
from worktrees import former_places, remote_calls, upkeep
from worktrees.models import Repository


def _tend() -> bool:
    former_places.tidy()
    upkeep.tend_all(should_stop=lanes.draining.is_set)
    return False


def _prune() -> bool:
    upkeep.prune_caches()
    return False


def _follow() -> bool:
    for repository_id in upkeep.moved_bases():
        upkeep.follow(repository_id, should_stop=lanes.draining.is_set)
    return False


lanes.Lane("worktrees.follow", slots=1, work_one=_follow, waiting=lambda: len(upkeep.moved_bases()), every=0.25)
upkeep_lane = lanes.Lane("worktrees.upkeep", slots=1, work_one=_tend, waiting=lambda: 1, every=20)
# Apart from the upkeep, which a long `setup` can hold for an hour.
lanes.Lane("worktrees.caches", slots=1, work_one=_prune, waiting=lambda: 1, every=20)
sweeps.every(600)(remote_calls.prune)


@events.subscribe("repository")
def tend_a_changed_repository(event: Event) -> None:
    if event.action == "moved":
        former_places.relink(Repository.with_removed.get(pk=event.subject_id))  # at once, as people work in those
    if event.action in ("registered", "moved", "removed"):
        upkeep_lane.wake()
