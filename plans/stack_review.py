"""A whole stack as a person reviews it: what needs a look, what one Merge would leave out, and that Merge."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from django.db import transaction

from plans import comments, shown
from plans.lifecycle import changing, lock_all
from plans.merge_queue import consent
from plans.models import Plan
from plans.stacks import Stacks, is_abandoned
from plans.standing import MERGEABLE, WITH_CONSENT, Standing, Waiting
from tendril.core.errors import Conflict
from tendril.plain import counted, some_of

WHY_NOT_MERGEABLE = {
    Waiting.QUESTION: "Its agent has asked a question.",
    Waiting.VISUAL: "It has a visual difference to accept.",
    Waiting.FAILURE: "It has failed.",
    Waiting.CANCELLED: "Its run was cancelled.",
    Waiting.REJECTED: "The merge queue has refused it.",
    Waiting.TURNED_DOWN: "It has been rejected.",
}


class Seen(NamedTuple):
    """One plan, as a page showed it."""

    plan_id: str
    commit: str
    warnings: str


@dataclass(eq=False)
class Member:
    plan: Plan
    number: int  # its place in the stack, from 1
    parents: list["Member"]
    below: list["Member"]  # all that it rests on
    left_out: str  # why a Merge of the stack would pass it over
    has_stopped_others: bool  # it was given up, and what is built on it is to be redone or cancelled
    has_queued_children: bool  # they need no more consent, so they land when it does

    @property
    def is_mergeable(self) -> bool:
        return not self.left_out and self.plan.standing in MERGEABLE

    @property
    def held_up_by(self) -> "Member | None":
        """It can have consent now, but lands only after this one."""
        return next((member for member in self.below if member.left_out), None)

    @property
    def seen(self) -> Seen:
        return Seen(self.plan.pk, self.plan.commit, shown.warnings_of(self.plan))

    @property
    def concerns(self) -> list[str]:
        """Why a person should look at this one first."""
        return list(dict.fromkeys(filter(None, _concerns(self))))


def members(plan: Plan) -> list[Member]:
    """The plan and all that is joined to it, parents first. A plan that is in no stack is the only member."""
    graph = Stacks(plan.repository_id)
    order = [other.pk for other in graph.whole_stack(plan)] or [plan.pk]
    rows = Plan.objects.select_related("assignment").prefetch_related("annotations", "repository").in_bulk(order)
    found: dict[str, Member] = {}
    for row in (rows[key] for key in order if key in rows):
        parents = [found[parent.pk] for parent in graph.parents(row) if parent.pk in found]
        below = [found[ancestor.pk] for ancestor in graph.ancestors(row) if ancestor.pk in found]
        children = graph.children(row)
        found[row.pk] = Member(
            row,
            len(found) + 1,
            parents,
            below,
            left_out=_why_left_out(row, graph),
            has_stopped_others=bool(children) and is_abandoned(row) and not graph.abandoned_below(row),
            has_queued_children=any(child.standing == Standing.QUEUED for child in children),
        )
    return list(found.values())


@transaction.atomic
def merge(plan: Plan, actor: str, seen: Sequence[Seen], up_to: str = "") -> list[str]:
    """Consent to the plans that were `seen`, or only to `up_to` and what it rests on. Say what became of each."""
    everyone = members(plan)
    wanted = _up_to(everyone, up_to) if up_to else everyone
    by_id = {member.plan.pk: member for member in everyone}
    wanted_ids = {member.plan.pk for member in wanted}
    if up_to:
        seen = [one for one in seen if one.plan_id in wanted_ids]
    chosen = {one.plan_id: one for one in seen}
    # One that has landed since has left the stack. Any other that has left it makes the page a stale one.
    strays = chosen.keys() - by_id.keys()
    if Plan.objects.filter(pk__in=strays, standing=Standing.MERGED).count() < len(strays):
        raise _stale("The stack")
    agreed = [member for member in wanted if member.plan.pk in chosen]
    lock_all(member.plan for member in agreed)
    for member in agreed:
        with changing(member.plan):  # it stays locked until the end
            _require_unchanged(member, chosen[member.plan.pk])
    plans = [member.plan for member in agreed]
    newly_agreed = [member for member in agreed if member.plan.standing not in WITH_CONSENT]
    if plans:
        consent.merge_all(plans, actor, [one.commit for one in plans])
    return list(_outcome(wanted, newly_agreed))


def _up_to(everyone: list[Member], plan_id: str) -> list[Member]:
    last = next((member for member in everyone if member.plan.pk == plan_id), None)
    if last:
        return [*last.below, last]
    if Plan.objects.filter(pk=plan_id, standing=Standing.MERGED).exists():
        return []
    raise _stale("The stack")


def _require_unchanged(member: Member, seen: Seen) -> None:
    plan = member.plan
    if plan.standing in WITH_CONSENT:  # the same Merge, sent twice
        is_unchanged = plan.commit == seen.commit
    else:
        is_unchanged = member.is_mergeable and member.seen == seen
    if not is_unchanged:
        raise _stale(f"The plan {plan.slug}")


def _stale(what: str) -> Conflict:
    return Conflict("PLAN_CHANGED", f"{what} has changed since that page was loaded.", "Nothing was merged.")


def _outcome(wanted: list[Member], agreed: list[Member]) -> Iterator[str]:
    yield f"You have merged {counted(len(agreed), 'plan')}." if agreed else "There was nothing left to merge."
    queued = [member.plan.slug for member in wanted if member not in agreed and member.plan.standing == Standing.QUEUED]
    if queued:
        yield f"In the merge queue already: {some_of(queued)}."
    passed_over = [member for member in wanted if member.plan.standing not in WITH_CONSENT]
    for member in passed_over:
        yield f"Left out: {member.plan.slug}. {member.left_out or 'It was not ready when the page was loaded.'}"
    if waiting := [member.plan.slug for member in agreed if set(member.below) & set(passed_over)]:
        yield f"Built on what was left out, and landing only after it: {some_of(waiting)}."


def _why_left_out(plan: Plan, graph: Stacks) -> str:
    if below := graph.abandoned_below(plan):
        return f"It is built on {below.slug}, which has been given up."
    if plan.standing in WITH_CONSENT:
        return ""
    if plan.standing == Standing.RUNNING:
        return "It is still running."
    if plan.waiting in WHY_NOT_MERGEABLE:
        return WHY_NOT_MERGEABLE[Waiting(plan.waiting)]
    if plan.waiting == Waiting.PARENT_REJECTED:
        return "It was stopped, and is about to go on."
    if plan.pk in graph.plans and is_abandoned(plan):
        return "It is parked, or its task is closed."
    return "" if plan.standing in MERGEABLE else "It has not been run as it stands."


def _concerns(member: Member) -> Iterator[str]:
    plan = member.plan
    if member.has_stopped_others:
        yield "It was given up. Redo the work that is built on it, or cancel that."
    elif member.left_out:
        yield member.left_out if plan.needs_person_since else ""
    elif plan.standing in WITH_CONSENT:
        yield plan.reason if plan.needs_person_since else ""
    else:
        findings = [finding for finding in plan.findings if not finding.get("cleared_by")]
        explained = {finding["path"] for finding in findings}
        yield from (finding["reason"] for finding in findings)
        if unexplained := [path for path in plan.protected_changes if path not in explained]:
            yield f"It changes protected files: {some_of(unexplained)}."
        yield from plan.doubts
        yield plan.reason if plan.waiting == Waiting.ERROR else ""
        yield comments.notice(plan)
        yield "It was taken out of the merge queue." if plan.withdrawn else ""
        if plan.present_review and plan.present_review["verdict"] != "approve" and not plan.doubts:
            yield "The reviewer, a model, has not approved it."
