"""A turn's work between its commit and its push. It is paid for, so no failure of the push may lose it."""

from plans.models import Unpushed
from plans.running.active import ActiveRun

LARGEST_PACK = 100_000_000


def note(active: ActiveRun, commit: str) -> None:
    """Call it under the run's lease, before the plan's row gets that commit."""
    if not Unpushed.objects.filter(plan=active.plan).update(commit=commit, pack=b""):
        Unpushed.objects.create(plan=active.plan, commit=commit, old_fork=active.plan.base_commit)


def store(active: ActiveRun, commit: str, *pushed: str) -> None:
    """Put the commit's objects where a worker on any host finds them. `pushed` are commits that the remote has."""
    pack = active.clone.pack(commit, *pushed)
    if len(pack) <= LARGEST_PACK:
        with active.lease.guard():
            Unpushed.objects.filter(plan=active.plan, commit=commit).update(pack=pack)


def forget(active: ActiveRun) -> None:
    with active.lease.guard():
        Unpushed.objects.filter(plan=active.plan).delete()


def fetch(active: ActiveRun) -> str | None:
    """The commit that waits for its push, brought to this host. If it was lost with another, the turn is repeated."""
    row = Unpushed.objects.filter(plan=active.plan).first()
    if not row:
        return None
    if active.clone.unpack(bytes(row.pack), row.commit):
        return row.commit
    active.log.say(f"The last turn's commit {row.commit[:10]} never left its host, so the agent works again.")
    if not active.run.needs_turn:
        active.lease.write(needs_turn=True, consent=None, attempt=max(active.run.attempt - 1, 0))
    if row.old_fork:  # or what the branch was built on would count as its own change
        active.update_plan(base_commit=row.old_fork)
    forget(active)
    return None
