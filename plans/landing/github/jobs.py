from plans.landing import queue
from plans.landing.github import following, heads, opening
from plans.landing.github.models import Pull
from plans.running import branch
from tendril.core import events, sweeps
from tendril.core.lanes import Lane
from tendril.core.models import Event

queue.landers["pr"] = opening.land
branch.companions.append(heads.news_before_a_run)

# One slot, since GitHub asks for requests one after the other.
pulls = Lane("pulls", slots=1, work_one=following.work_next, waiting=following.waiting)
sweeps.every(3)(following.find_outside_pulls)


@events.subscribe("plan")
def wake_for_comment(event: Event) -> None:
    if event.action == "commented":
        Pull.objects.followed().filter(submissions__plan=event.subject_id).look_now()
        pulls.wake()
