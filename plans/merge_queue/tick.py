"""One look at a merge queue, by the worker that holds its lease."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any

from django.utils import timezone

from plans.lifecycle import announce, changing, update
from plans.merge_queue.models import Entry, MergeQueue
from tendril.core.db.leases import Lease
from tendril.core.errors import NotFound
from tendril.core.events import SYSTEM
from tendril.core.jobs import lanes
from tendril.core.masking import mask
from worktrees.repositories import clones
from worktrees.repositories.bases import Base
from worktrees.repositories.clones import Clone


class Tick:
    """Every write goes through the lease, so a worker that has lost it changes nothing."""

    def __init__(self, lease: Lease[MergeQueue]) -> None:
        self.lease, self.repository = lease, lease.row.repository
        self.progressed = False  # if not, the queue rests before its next look

    @cached_property
    def clone(self) -> Clone:
        clone = clones.open_clone(self.repository)
        clone.fence = self.lease.write
        return clone

    @cached_property
    def base(self) -> Base:
        return self.clone.base()

    def should_stop(self) -> bool:
        return self.lease.lost or lanes.stopping.is_set()

    def queued(self) -> list[Entry]:
        entries = Entry.objects.queued().filter(plan__repository=self.repository)
        return list(entries.select_related("plan").defer("plan__verification", "plan__session"))

    def decide(self, entry: Entry, outcome: Callable[..., None], *args: Any, **options: Any) -> None:
        """Apply one of `outcomes` to the plan, unless a person has withdrawn or changed it meanwhile."""
        self.progressed = True
        with self.lease.guard(), suppress(NotFound), changing(entry.plan):
            if entry.stands:
                outcome(entry.plan, *args, **options)

    def wait(self, entries: Iterable[Entry], reason: str, *, stuck: bool = False, **facts: Any) -> None:
        """Say why these plans have not landed yet. `stuck` puts them before a person; `facts` go on their entries."""
        reason = mask(reason)
        if not (news := [entry for entry in entries if facts or entry.plan.landing_detail != reason]):
            return
        with self.lease.guard():
            for entry in news:
                with suppress(NotFound), changing(entry.plan):
                    if entry.stands:
                        self._explain(entry, reason, stuck, facts)

    def _explain(self, entry: Entry, reason: str, stuck: bool, facts: dict[str, Any]) -> None:
        if stuck and not entry.stuck_since:
            announce(entry.plan, "stuck", SYSTEM, reason)
        facts = {**facts, "stuck_since": (entry.stuck_since or timezone.now()) if stuck else None}
        vars(entry).update(facts)
        Entry.objects.filter(pk=entry.pk).update(**facts)
        update(entry.plan, landing_detail=reason)
