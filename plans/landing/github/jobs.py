from plans.landing import queue
from plans.landing.github import following, heads, opening
from plans.running import branch
from tendril.core import sweeps
from tendril.core.lanes import Lane

queue.landers["pr"] = opening.land
branch.companions.append(heads.news_before_a_run)

# One slot, since GitHub asks for requests one after the other.
pulls = Lane("pulls", slots=1, work_one=following.work_next, waiting=following.waiting)
sweeps.every(3)(following.find_outside_pulls)
