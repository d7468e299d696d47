"""One look at a merge queue's plans for one base, by the worker that holds its lease."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from django.utils.functional import cached_property

from plans.lifecycle import announce, changing, lock_all, wait
from plans.merge_queue.models import Entry, EntryQuerySet, MergeQueue
from plans.standing import NEEDS_A_PERSON, Waiting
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

    def __init__(self, lease: Lease[MergeQueue], other_base: str = "") -> None:
        self.lease, self.repository, self.other_base = lease, lease.row.repository, other_base
        self.progressed = False  # if not, the queue rests before its next look
        self.looks_again = False  # at once, since gates that it has started are still running
        self.began = time.monotonic()

    @cached_property
    def clone(self) -> Clone:
        clone = clones.open_clone(self.repository)
        clone.fence = self.lease.write
        return clone

    @cached_property
    def base(self) -> Base:
        return self.read_base()

    def read_base(self) -> Base:
        return self.clone.base(branch=self.other_base)

    def should_stop(self) -> bool:
        return self.lease.lost or lanes.stopping.is_set()

    def should_yield(self) -> bool:
        """Whether to start no more than is needed to finish: the worker is ending, or another base has plans too."""
        queued = Entry.objects.queued().filter(plan__repository=self.repository)
        return lanes.draining.is_set() or queued.exclude(pk__in=self.entries().values("pk")).exists()

    def is_nudged(self) -> bool:
        return MergeQueue.objects.filter(pk=self.repository.pk, nudged=True).exists()

    def entries(self) -> EntryQuerySet:
        names = [self.other_base] if self.other_base else ["", self.repository.base_branch]
        return Entry.objects.filter(plan__repository=self.repository, plan__base__in=names).select_related("plan")

    def queued(self) -> list[Entry]:
        return list(self.entries().queued().defer("plan__verification", "plan__session"))

    def decide(self, entry: Entry, outcome: Callable[..., None], *args: Any, **options: Any) -> None:
        """Apply one of `outcomes` to the plan, unless a person has withdrawn or changed it meanwhile."""
        self.progressed = True
        with self.lease.guard(), suppress(NotFound), changing(entry.plan):
            if entry.stands:
                outcome(entry.plan, *args, **options)

    def wait(self, entries: Iterable[Entry], code: Waiting, reason: str, **facts: Any) -> None:
        """Say why these plans have not landed yet. `facts` go on their entries."""
        reason = mask(reason)
        news = [entry for entry in entries if facts or (entry.plan.waiting, entry.plan.detail) != (code, reason)]
        if not news:
            return
        with self.lease.guard():
            lock_all(entry.plan for entry in news)
            for entry in news:
                with suppress(NotFound), changing(entry.plan):
                    if entry.stands:
                        _explain(entry, code, reason, facts)


def _explain(entry: Entry, code: Waiting, reason: str, facts: dict[str, Any]) -> None:
    if code in NEEDS_A_PERSON and not entry.plan.needs_person_since:
        announce(entry.plan, "stuck", SYSTEM, reason)
    vars(entry).update(facts)
    Entry.objects.filter(pk=entry.pk).update(**facts)
    wait(entry.plan, code, reason)
