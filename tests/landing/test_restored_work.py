"""What landed after a backup or an export does not land again, and what is asked for anew does."""

import io

import pytest
from django.apps import apps
from django.db import transaction
from hypothesis import given, settings
from hypothesis import strategies as st

from plans import jobs
from plans.merge_queue import already_landed, trailers
from plans.models import Plan, Turn
from tasks import transfer
from tasks.models import Task
from tendril.core.ids import new_id
from tendril.core.models import Event
from tests.support import landing
from worktrees.models import Repository
from worktrees.repositories import clones

AGAIN = "echo once >> count"  # unlike `touch`, it is a change each time


def back_up():
    """Return what puts the rows back as they are now. Git is in no backup."""
    labels = ("plans", "landing", "tasks", "verification")
    models = [Event, *(model for label in labels for model in apps.get_app_config(label).get_models())]
    saved = [(model, list(model.objects.all())) for model in models]

    @transaction.atomic
    def restore():
        for model, _ in saved:
            model.objects.all()._raw_delete("default")
        for model, rows in saved:
            model.objects.bulk_create(rows)

    return restore


def landings(shop):
    return len(landing.trailers(shop.repo, "Tendril-Source"))


def without_the_newer_trailer(shop):
    """As the first release wrote the base's last commit."""
    lines = shop.repo.git("log", "-1", "--format=%B").splitlines()
    shop.repo.git("commit", "--amend", "-m", "\n".join(line for line in lines if trailers.TASK_CREATED not in line))


@pytest.mark.slow
@pytest.mark.parametrize("steps", [0, 1, 2, 3], ids=["pending", "running", "completed", "queued"])
def test_tasks_that_landed_after_the_backup_are_merged_without_a_turn(auto_shop, steps):
    shop = auto_shop
    shop.add("A", AGAIN)
    shop.add("B", AGAIN, dependencies=["A"])
    for lane in (jobs.dispatch, jobs.runs, jobs.admissions)[:steps]:
        lane.drain()
    restore, turns = back_up(), Turn.objects.count()
    shop.settle()
    commits = [shop.task(name)["mergeCommit"] for name in "AB"]
    restore()
    shop.settle()
    assert [shop.task(name)["mergeCommit"] for name in "AB"] == commits
    assert (shop.task("B")["status"], landings(shop), Turn.objects.count()) == ("merged", 2, turns)


@pytest.mark.parametrize("merge_again", [False, True])
def test_a_plan_that_awaited_review_and_was_revised_before_it_landed(shop, merge_again):
    plan = shop.completed(AGAIN)
    restore = back_up()
    shop.post(plan, "annotations", {"text": "Once more."}, status=201)
    shop.merge(shop.then(plan, "revise"))
    restore()
    if merge_again:
        shop.merge(plan)
    else:
        already_landed.settle_resting_plans()
    assert (shop.get(plan)["landing"], Plan.objects.get().landed_commit) == ("merged", shop.repo.head())
    assert landings(shop) == 1


def test_a_plans_branch_that_was_merged_by_hand_is_no_landing(shop):
    plan = shop.completed(AGAIN)
    shop.repo.git("merge", plan["branch"])
    assert not trailers.landings_of(clones.open_clone(Repository.objects.get()), shop.repo.head(), plan["id"], "")


@pytest.mark.slow
@pytest.mark.parametrize("is_old", [False, True], ids=["new trailers", "old trailers"])
@pytest.mark.parametrize("reopened", [False, True], ids=["before it landed", "reopened"])
def test_an_export_is_imported_into_an_empty_store(auto_shop, is_old, reopened):
    shop, empty = auto_shop, back_up()
    shop.add("A", AGAIN)
    export = b"".join(transfer.export_tasks())
    shop.settle()
    if is_old:
        without_the_newer_trailer(shop)
    if reopened:
        shop.change("A", status="pending")
        shop.tell("A", "release")
        export = b"".join(transfer.export_tasks())
    empty()
    transfer.import_tasks(io.BytesIO(export), "test")
    shop.settle()
    assert (shop.task("A")["status"], landings(shop)) == ("merged", 2 if reopened else 1)


@pytest.mark.slow
@pytest.mark.parametrize("is_old", [False, True], ids=["new trailers", "old trailers"])
def test_a_task_made_anew_with_the_same_id_runs(auto_shop, is_old):
    shop, empty = auto_shop, back_up()
    shop.add("A", AGAIN)
    shop.settle()
    if is_old:
        without_the_newer_trailer(shop)
    empty()
    shop.add("A", AGAIN)
    shop.settle()
    assert landings(shop) == 2


def test_a_recognised_task_can_be_reopened_and_that_landing_is_recognised_too(auto_shop):
    shop = auto_shop
    shop.add("A", AGAIN)
    for expected in (1, 2):
        restore = back_up()
        shop.settle()
        restore()
        shop.settle()
        assert (shop.task("A")["mergeCommit"], landings(shop)) == (shop.repo.head(), expected)
        Task.objects.update(status="pending", claimed_by=None, merge_commit=None, merged_at=None)


@pytest.mark.slow
def test_a_landing_that_the_base_has_dropped_does_not_count(auto_shop):
    shop = auto_shop
    shop.add("A", AGAIN)
    restore = back_up()
    shop.settle()
    restore()
    shop.settle()  # which has read the landing
    restore()
    shop.repo.git("reset", "--hard", "HEAD~")
    shop.settle()
    assert (landings(shop), Turn.objects.count()) == (1, 1)


@settings(derandomize=True, max_examples=50)
@given(
    task=st.text(min_size=1).map(trailers.spelling).filter(bool), after=st.sampled_from(["", "\n\nCo-authored-by: A"])
)
def test_trailers_are_read_back_whatever_the_tasks_id(task, after):
    plan = new_id()
    message = f"Title\n\nTendril-Plan: {plan}\nTendril-Task: {task}\nTendril-Source: abc{after}\n"
    assert trailers.parse("def", message) == [("def", plan, "abc", task, "")]
