"""What has become of a plan since it was put in the merge queue: each step, and how its change differs."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from django.db.models import Case, Exists, OuterRef, QuerySet, Subquery, TextField, When
from django.db.models.fields.json import KT

from plans.models import Diff, Plan
from plans.standing import Standing, Waiting
from tendril.console import diffs
from tendril.core.events import SYSTEM
from tendril.core.models import Event

QUEUED, SENT_BACK = "queued", "sent_back"
OUT_OF_THE_QUEUE = (Standing.RUNNING, Standing.FAILED, Standing.VERIFIED, Standing.HELD, Standing.REJECTED)
NO_STEP = ("commented", "comment_edited", "comment_deleted", "preview_started", "preview_stopped")
PLANS_SHOWN = STEPS_SHOWN = FILES_SHOWN = 20
LINES_SHOWN = 40


@dataclass(frozen=True)
class Steps:
    merge: Event  # a person's last Merge or, with none, the last time that Tendril queued it
    later: list[Event]


@dataclass(frozen=True)
class ChangedFile:
    path: str
    before: list[str]  # the added and removed lines that only the merged diff has, each with its sign
    after: list[str]
    more: int
    note: str


@dataclass(frozen=True)
class Account(Steps):
    merged_commit: str
    has_new_commit: bool
    files: list[ChangedFile]
    has_more_files: bool
    is_cut: bool


def events_of_outer_plan() -> QuerySet[Event]:
    return Event.objects.filter(subject_type="plan", subject_id=OuterRef("pk"))


def why_sent_back() -> Subquery:
    """For a list of plans: why the merge queue returned each, unless it has been queued since."""
    last = events_of_outer_plan().filter(action__in=(QUEUED, SENT_BACK)).order_by("-id")
    why = Case(When(action=SENT_BACK, then=KT("detail__note")), output_field=TextField())
    return Subquery(last.annotate(why=why).values("why")[:1])


def out_of_the_queue() -> QuerySet[Plan]:
    """Plans that were queued, and have neither landed nor been given up."""
    was_queued = Exists(events_of_outer_plan().filter(action=QUEUED))
    return Plan.objects.filter(was_queued, standing__in=OUT_OF_THE_QUEUE).exclude(waiting=Waiting.TURNED_DOWN)


def for_the_queue(queued: Sequence[Plan]) -> dict[str, object]:
    """Those in the queue and those that have left it, each with its steps."""
    left = list(out_of_the_queue().order_by("-moved_at").prefetch_related("repository")[: PLANS_SHOWN + 1])
    steps = steps_of([plan.pk for plan in (*queued, *left)])
    return {
        "queued": [(plan, steps.get(plan.pk)) for plan in queued],
        "left": [(plan, steps.get(plan.pk)) for plan in left[:PLANS_SHOWN]],
        "has_more": len(left) > PLANS_SHOWN,
    }


def steps_of(ids: Collection[str]) -> dict[str, Steps]:
    trails = defaultdict(list)
    for event in Event.objects.filter(subject_type="plan", subject_id__in=ids).order_by("id"):
        if event.action not in NO_STEP:
            trails[event.subject_id].append(event)
    return {key: steps for key, trail in trails.items() if (steps := _from_the_merge(trail))}


def account_of(plan: Plan) -> Account | None:
    if plan.standing not in OUT_OF_THE_QUEUE or not (steps := steps_of([plan.pk]).get(plan.pk)):
        return None
    diff = Diff.objects.filter(plan=plan).exclude(merged_commit__in=("", plan.commit)).first()
    if not diff:
        return Account(steps.merge, steps.later, "", False, [], False, False)
    merged, present = diffs.Changes(diff.merged_text), diffs.Changes(diff.text)
    files = list(islice(changed_files(merged, present), FILES_SHOWN + 1))
    is_cut = bool(merged.cut or present.cut)
    return Account(
        steps.merge, steps.later, diff.merged_commit, True, files[:FILES_SHOWN], len(files) > FILES_SHOWN, is_cut
    )


def changed_files(merged: diffs.Changes, present: diffs.Changes) -> Iterator[ChangedFile]:
    """The files to which the two diffs do different things. Context is left out, since the base has moved."""
    old, new = ({file.path: file for file in changes.files} for changes in (merged, present))
    for path in dict.fromkeys([*new, *old]):
        was, now = (files[path].edits if path in files else [] for files in (old, new))
        if was == now:
            continue
        before, after = _without(was, now), _without(now, was)
        more = len(before[LINES_SHOWN:]) + len(after[LINES_SHOWN:])
        note = "" if before or after else "the same lines, in another order"
        if path not in old or path not in new:
            note = "not in what was merged" if path in new else "no longer changed"
        yield ChangedFile(path, before[:LINES_SHOWN], after[:LINES_SHOWN], more, note)


def _without(lines: Sequence[str], others: Sequence[str]) -> list[str]:
    """Counting takes time in step with the size, which aligning two large diffs would not."""
    unmatched, kept = Counter(others), []
    for line in lines:
        unmatched[line] -= 1
        if unmatched[line] < 0:
            kept.append(line[: diffs.LINE_CHARS])
    return kept


def _from_the_merge(trail: list[Event]) -> Steps | None:
    queued = [event for event in trail if event.action == QUEUED]
    if not queued:
        return None
    merge = ([event for event in queued if event.actor != SYSTEM] or queued)[-1]
    return Steps(merge, trail[trail.index(merge) + 1 :][-STEPS_SHOWN:])
