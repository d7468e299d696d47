"""Plans that are built on others which have not landed yet, as a graph."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from graphlib import TopologicalSorter

from django.db.models import F, Q

from plans.models import ParentLink, Plan
from plans.standing import UNDER_WAY, Standing, Waiting
from tendril.core.db.sql import Query

PASSED = (Standing.VERIFIED, Standing.HELD, Standing.QUEUED, Standing.PR_OPEN)
LARGE_FIELDS = ("description", "verification", "session")

# Of a link. Between them they hold for all that `is_abandoned` and `Stacks.is_outdated` would have somebody act on.
_PARENT_MAY_BE_ABANDONED = ~Q(parent__standing__in=(Standing.MERGED, *UNDER_WAY)) & (
    Q(parent__waiting=Waiting.TURNED_DOWN) | Q(parent__standing=Standing.ICEBOX) | Q(parent__assignment=None)
)
_CHILD_MAY_MOVE = (
    ~Q(commit=F("parent__commit")) & ~Q(parent__standing=Standing.RUNNING) & ~Q(child__standing=Standing.RUNNING)
)
_IN_FLUX = Query(
    ParentLink.objects.filter(_PARENT_MAY_BE_ABANDONED | _CHILD_MAY_MOVE).values_list("repository").distinct()
)


def can_be_built_on(plan: Plan) -> bool:
    """It has passed its gates, and waits only for a person, the merge queue or its pull request."""
    has_passed = plan.standing in PASSED or plan.waiting == Waiting.VISUAL
    return has_passed and plan.report_id is not None and plan.waiting != Waiting.PARENT_REJECTED


def is_abandoned(plan: Plan) -> bool:
    """A person has rejected or parked it, or has closed its task without it."""
    if plan.standing == Standing.MERGED or plan.standing in UNDER_WAY:
        return False
    return plan.waiting == Waiting.TURNED_DOWN or plan.standing == Standing.ICEBOX or not hasattr(plan, "assignment")


def repositories_in_flux() -> list[int]:
    """Those in which a plan may have to be moved or stopped. Other stacks rest all night, and need not be read."""
    return [repository_id for (repository_id,) in _IN_FLUX.all()]


class Stacks:
    """One moment of all stacks of some repositories. Lists have parents before their children, and no landed plan."""

    def __init__(self, *repository_ids: int) -> None:
        links = ParentLink.objects.filter(repository__in=repository_ids).exclude(child__standing=Standing.MERGED)
        links = links.select_related("child__assignment", "parent__assignment").order_by("child", "parent")
        self.plans: dict[str, Plan] = {}
        self._links: dict[str, list[ParentLink]] = defaultdict(list)
        self._parents: dict[str, list[str]] = defaultdict(list)
        self._children: dict[str, list[str]] = defaultdict(list)
        for link in links.defer(*(f"{side}__{name}" for side in ("child", "parent") for name in LARGE_FIELDS)):
            self._links[link.child_id].append(link)
            self.plans[link.child_id] = link.child
            if link.parent.standing != Standing.MERGED:
                self.plans[link.parent_id] = link.parent
                self._parents[link.child_id].append(link.parent_id)
                self._children[link.parent_id].append(link.child_id)
        self._depth: dict[str, int] = {}
        for key in TopologicalSorter({key: self._parents[key] for key in self.plans}).static_order():
            self._depth[key] = 1 + max((self._depth[parent] for parent in self._parents[key]), default=0)

    def in_order(self) -> list[Plan]:
        return self._sorted(self.plans)

    def parents(self, plan: Plan) -> list[Plan]:
        return self._sorted(self._parents[plan.pk])

    def children(self, plan: Plan) -> list[Plan]:
        return self._sorted(self._children[plan.pk])

    def ancestors(self, plan: Plan) -> list[Plan]:
        return self._sorted(_reached(plan.pk, self._parents.__getitem__))

    def descendants(self, plan: Plan) -> list[Plan]:
        return self._sorted(_reached(plan.pk, self._children.__getitem__))

    def whole_stack(self, plan: Plan) -> list[Plan]:
        """The plan and all that is joined to it. A plan on its own is in no stack."""
        return self._sorted(_reached(plan.pk, lambda key: self._parents[key] + self._children[key]))

    def is_outdated(self, plan: Plan) -> bool:
        """Whether a parent has changed since the plan was last put on top of it."""
        return any(link.commit != link.parent.commit for link in self._links[plan.pk])

    def unsettled_in(self, plans: Iterable[Plan]) -> Plan | None:
        """The first that nothing can be put on top of for now."""
        return next((plan for plan in plans if not can_be_built_on(plan) or self.is_outdated(plan)), None)

    def abandoned_below(self, plan: Plan) -> Plan | None:
        return self._lowest_abandoned.get(plan.pk)

    @cached_property
    def _lowest_abandoned(self) -> dict[str, Plan]:
        found: dict[str, Plan] = {}
        for plan in self.in_order():
            below = [found[key].pk for key in self._parents[plan.pk] if key in found]
            if below := below + [parent.pk for parent in self.parents(plan) if is_abandoned(parent)]:
                found[plan.pk] = self._sorted(below)[0]
        return found

    def _sorted(self, keys: Iterable[str]) -> list[Plan]:
        return [self.plans[key] for key in sorted(keys, key=lambda key: (self._depth[key], key))]


def _reached(start: str, neighbours: Callable[[str], Iterable[str]]) -> set[str]:
    found: set[str] = set()
    todo = [start]
    while todo:
        new = set(neighbours(todo.pop())) - found
        found |= new
        todo += new
    return found


def set_parents(plan: Plan, parents: Iterable[Plan]) -> None:
    """A new link has no commit, so the plan is put on top of that parent before it goes on."""
    wanted = {parent.pk for parent in parents}
    links = ParentLink.objects.filter(child=plan)
    known = set(links.values_list("parent", flat=True))
    if known - wanted:
        links.filter(parent__in=known - wanted).exclude(parent__standing=Standing.MERGED).delete()
    new = [ParentLink(child=plan, parent_id=key, repository_id=plan.repository_id) for key in sorted(wanted - known)]
    ParentLink.objects.bulk_create(new)


def note_landing(plan: Plan, *, as_verified: bool) -> None:
    """Children of a plan that landed just as they knew it need no move: the queue takes only their own change."""
    ParentLink.objects.filter(child=plan).delete()
    if as_verified:
        ParentLink.objects.filter(parent=plan, commit=plan.commit).delete()
    ParentLink.objects.filter(parent=plan).update(commit="")
