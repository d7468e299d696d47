"""The merge queue's search for a culprit, its next batch, and a base that moves under it."""

import random

import pytest

from plans import jobs
from plans.merge_queue import batches, busy_base
from plans.merge_queue.trials import Trial, Trials
from plans.models import Plan
from tests.landing.conftest import stuck
from tests.support.landing import GATE, push, share, trailers
from tests.support.waiting import wait_for
from verification.models import Report
from worktrees.errors import Stopped


@pytest.fixture
def make_watched_shop(make_shop, tmp_path):
    """Each run of its gate leaves a file that lists the tree. While `hold` exists, those with the file `slow` wait."""
    (folder := tmp_path / "runs").mkdir()

    def make(top="attempts = 1"):
        note = f"ls > $(mktemp {folder}/run-XXXXXX); while test -e slow -a -e {folder}/hold; do sleep 0.05; done"
        shop = make_shop(top, gate=f"{note}; {GATE}", more=f'[sandbox]\nwrite = ["{folder}"]')
        shop.hold = folder / "hold"
        shop.trees = lambda: [set(path.read_text().split()) - {"answer"} for path in folder.glob("run-*")]
        return shop

    return make


def queue_up(shop, names):
    """Their own gates have not run, so each run that is counted is the queue's."""
    plans = [shop.completed(f"touch {name}", profile="none") for name in names]
    for plan in plans:
        shop.post(plan, "merge")
    return plans


def landings(shop, plans):
    return [shop.get(plan)["landing"] for plan in plans]


def test_the_places_to_test_cut_the_suspects_into_equal_parts():
    for below in range(65):
        assert batches._spread(1, below=below) == [(below + 1) // 2 - 1][:below]
        for count in range(10):
            places = batches._spread(count, below=below)
            parts = [after - before for before, after in zip([-1, *places], [*places, below], strict=True)]
            assert len(places) == min(count, below) and min(parts) >= max(max(parts) - 1, 1)


@pytest.mark.parametrize(("slots", "seed"), [(3, 1), pytest.param(8, 2, marks=pytest.mark.slow)])
def test_only_the_culprits_stay_out_and_the_base_only_holds_trees_that_passed(make_watched_shop, settings, slots, seed):
    settings.TENDRIL_GATE_SLOTS, shop = slots, make_watched_shop()
    names = [f"file{number}" for number in range(slots)] + ["right-1", "right-2"]
    random.Random(seed).shuffle(names)
    start, plans = shop.repo.head(), queue_up(shop, ["left-1 left-2", *names])

    shop.look()

    assert landings(shop, plans) == ["merged", *("rejected" if "right" in name else "merged" for name in names)]
    innocent = [plan["id"] for plan in plans if shop.get(plan)["landing"] == "merged"]
    assert trailers(shop.repo, "Tendril-Plan") == innocent
    passed = set(Report.objects.filter(success=True).values_list("tree", flat=True))
    moves = shop.repo.git("log", "--walk-reflogs", "--format=%H %T", "main").splitlines()
    assert {tree for commit, tree in map(str.split, moves) if commit != start} <= passed
    assert set(trailers(shop.repo, "Tendril-Verified-Tree")) <= passed


@pytest.mark.slow
def test_one_slot_halves_and_repeats_only_the_batch_and_the_culprit(make_watched_shop, settings):
    settings.TENDRIL_GATE_SLOTS, shop = 1, make_watched_shop()
    plans = queue_up(shop, ["left-1", "a", "right-1", "b", "c", "d", "e", "f"])

    shop.look()

    assert landings(shop, plans) == ["merged", "merged", "rejected", *["merged"] * 5]
    # All twice, the base, the first four, two, three twice, and the rest. Repeating each red run would make it nine.
    assert sorted(map(len, shop.trees())) == [0, 2, 3, 3, 4, 7, 8, 8]


@pytest.mark.slow
def test_the_rest_land_while_a_culprit_is_confirmed(make_shop, tmp_path):
    (folder := tmp_path / "flags").mkdir()
    # The culprit's own tree fails at once, and then waits to fail again.
    again = f"mkdir {folder}/failed || until test -e {folder}/go; do sleep 0.05; done"
    gate = f"if test -e broken -a ! -e b; then {again}; fi; {GATE}"
    shop = make_shop("attempts = 1", gate=gate, more=f'[sandbox]\nwrite = ["{folder}"]')
    plans = queue_up(shop, ["a", "broken", "b"])
    worker = shop.in_background(jobs.merges)
    try:
        wait_for(lambda: landings(shop, plans) == ["merged", "queued", "merged"])
    finally:
        (folder / "go").touch()
        worker.join()
    assert landings(shop, plans) == ["merged", "rejected", "merged"]


@pytest.mark.slow
def test_a_newcomer_is_tested_on_top_of_the_batch_under_test(make_watched_shop):
    shop = make_watched_shop()
    shop.hold.touch()
    plans = queue_up(shop, ["slow"])
    worker = shop.in_background(jobs.merges)
    try:
        wait_for(shop.trees)
        plans += queue_up(shop, ["late"])
        wait_for(lambda: {"slow", "late"} in shop.trees())
        assert landings(shop, plans) == ["queued", "queued"]
    finally:
        shop.hold.unlink()
        worker.join()
    assert (landings(shop, plans), len(shop.trees())) == (["merged", "merged"], 2)
    assert trailers(shop.repo, "Tendril-Plan") == [plan["id"] for plan in plans]


@pytest.mark.slow
@pytest.mark.parametrize("where", ["local", "remote"])
def test_gates_stop_when_the_base_moves_and_a_person_hears_of_the_third_time(make_watched_shop, tmp_path, where):
    shop = make_watched_shop('remote = "origin"' if where == "remote" else "")
    teammate = share(shop.repo, tmp_path)[1]
    shop.hold.touch()
    plans = queue_up(shop, ["slow"])
    worker = shop.in_background(jobs.merges)
    try:
        for race in range(1, busy_base.MOST_LOST_RACES + 1):
            wait_for(lambda: len(shop.trees()) == race)  # noqa: B023
            assert not stuck()
            (shop.repo.commit if where == "local" else lambda files: push(teammate, files))({f"theirs{race}": ""})
        wait_for(lambda: len(shop.trees()) > busy_base.MOST_LOST_RACES)  # it keeps trying
        waiting = shop.get(plans[0])["waiting"]
    finally:
        shop.hold.unlink()
        worker.join()

    assert waiting["code"] == "BUSY_BASE" and "tendril submit" in waiting["detail"]
    assert Plan.objects.get().standing == "merged"
    assert Report.objects.filter(trigger="merge").count() == 1, "the others never came to a verdict"


def test_a_withdrawn_plan_gets_no_commit_although_the_tree_stays_the_same(shop, after_the_gates):
    plans = queue_up(shop, ["a", "a b"])
    after_the_gates(lambda: shop.post(plans[0], "cancel"))

    shop.look()

    assert trailers(shop.repo, "Tendril-Plan") == [plans[1]["id"]]


def test_a_base_that_keeps_moving_does_not_hold_up_another(make_watched_shop):
    shop = make_watched_shop()
    shop.repo.git("branch", "release")
    shop.hold.touch()
    plans = [shop.completed("touch slow", profile="none", base="release"), shop.completed("touch a", profile="none")]
    for plan in plans:
        shop.post(plan, "merge")
    worker = shop.in_background(jobs.merges)
    try:
        wait_for(shop.trees)
        shop.repo.commit({"theirs": ""})
        shop.repo.git("branch", "--force", "release", "main")
        wait_for(lambda: landings(shop, plans)[1] == "merged")
        assert landings(shop, plans)[0] == "queued"
    finally:
        shop.hold.unlink()
        worker.join()


def test_a_trial_that_another_replaces_does_not_wait_for_its_repeat():
    def fail_once(should_stop, before_repeat):
        before_repeat()

    first, second = (Trial([], None, [], is_whole=True) for _ in range(2))
    with Trials() as trials:
        trials.start("tree", first, fail_once)
        wait_for(lambda: first.has_failed_once)
        trials.start("tree", second, fail_once)
        try:
            assert isinstance(wait_for(lambda: first.error, 5), Stopped)
        finally:
            first.cancel()
