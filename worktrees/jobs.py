from tendril.core import events, lanes, sweeps
from tendril.core.models import Event
from worktrees import errands, upkeep


def _tend() -> bool:
    upkeep.tend_all(should_stop=lanes.draining.is_set)
    return False


upkeep_lane = lanes.Lane("worktrees.upkeep", slots=1, work_one=_tend, waiting=lambda: 1, every=20)
sweeps.every(600)(errands.prune)


@events.subscribe("repository")
def warm_a_new_repository(event: Event) -> None:
    if event.action == "registered":
        upkeep_lane.wake()
