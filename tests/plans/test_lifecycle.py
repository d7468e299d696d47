"""The table of moves, and the constraints behind it."""

import pytest
from django.db import IntegrityError, transaction
from django.utils import timezone

from plans import editing, lifecycle
from plans.models import Plan
from plans.standing import MOVES, NEEDS_A_PERSON, STATE_OF, WAITS_IN, Standing, Waiting
from worktrees.models import Repository

# What each standing needs besides a reason to wait.
FACTS = {
    Standing.RUNNING: {"phase": "queued"},
    Standing.FAILED: {"failure_code": "GATES_FAILED"},
    Standing.QUEUED: {"landing_by": "ann", "queued_at": timezone.now()},
    Standing.MERGED: {"landed_commit": "c0ffee"},
}


@pytest.fixture
def plan(db):
    return editing.create(Repository.objects.create(name="acme/shop", source="/nowhere"), "ann", title="A plan")


def usual(standing):
    return {"waiting": WAITS_IN.get(standing, [""])[0], **FACTS.get(standing, {})}


def put(plan, standing, **fields):
    fields = {"phase": "", "failure_code": "", "landed_commit": "", **usual(standing), **fields}
    since = timezone.now() if fields["waiting"] in NEEDS_A_PERSON else None
    with transaction.atomic():
        Plan.objects.update(standing=standing, **{"needs_person_since": since} | fields)
    plan.refresh_from_db()


@pytest.mark.parametrize("name", MOVES)
def test_a_move_is_made_from_its_sources_and_from_nowhere_else(plan, name):
    sources, target, _ = MOVES[name]
    for standing in Standing:
        put(plan, standing)
        if standing in sources:
            lifecycle.move(plan, name, "ann", **usual(target) if target else {})
        else:
            with pytest.raises(RuntimeError):
                lifecycle.move(plan, name, "ann", **usual(target) if target else {})
        expected = (standing in sources and target) or standing
        assert Plan.objects.values_list("standing", "state").get() == (expected, STATE_OF[expected])
        assert (plan.standing, plan.state) == (expected, STATE_OF[expected])


@pytest.mark.parametrize("standing", Standing)
def test_the_database_takes_only_the_reasons_of_a_standing(plan, standing):
    def is_taken(code):
        try:
            put(plan, standing, waiting=code)
        except IntegrityError:
            return False
        return True

    allowed = {*WAITS_IN.get(standing, [""]), *([""] if standing == Standing.RUNNING else [])}
    assert {code for code in ("", *Waiting) if is_taken(code)} == allowed


@pytest.mark.parametrize(
    ("standing", "fields"),
    [
        ("nowhere", {}),
        (Standing.RUNNING, {"phase": ""}),
        (Standing.HELD, {"phase": "gates"}),
        (Standing.HELD, {"needs_person_since": None}),
        (Standing.FAILED, {"failure_code": ""}),
        (Standing.VERIFIED, {"failure_code": "GATES_FAILED"}),
        (Standing.QUEUED, {"landing_by": ""}),
        (Standing.MERGED, {"landed_commit": ""}),
    ],
)
def test_the_database_refuses_a_contradiction(plan, standing, fields):
    with pytest.raises(IntegrityError):
        put(plan, standing, **fields)


def test_the_api_says_what_a_plan_waits_for(make_factory):
    factory = make_factory("echo 'TENDRIL-QUESTION: Which one?'")
    plan = factory.create()
    assert plan["waiting"] == {"code": "APPROVAL", "detail": "Nothing runs until a person approves it."}
    assert factory.post(plan, "approve")["waiting"]["code"] == "RUN"
    assert factory.post(plan, "run")["waiting"]["code"] == "WORKER"
    assert factory.work(plan)["waiting"] == {"code": "QUESTION", "detail": "Which one?"}
    assert factory.post(plan, "icebox")["waiting"] is None
