"""A turn's work between its commit and its push. It is paid for, so no failure of the push may lose it."""

from plans.models import Unpushed
from plans.running.active import ActiveRun

LARGEST_PACK = 100_000_000


def note(active: ActiveRun, commit: str) -> None:
    """Call it under the run's lease."""
    Unpushed(plan=active.plan, commit=commit).save()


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
    forget(active)
    return None
