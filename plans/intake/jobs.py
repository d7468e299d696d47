"""The lane that polls the forges for issues."""

from plans.intake import by_hand, polling  # noqa: F401  # `by_hand` registers a remote call
from tendril.core.jobs import sweeps
from tendril.core.jobs.lanes import Lane

# Two slots, so that one slow forge does not hold up the others.
intake = Lane("intake", slots=2, work_one=polling.work_next, waiting=polling.waiting, every=2)

sweeps.every(5)(polling.track_repositories)
