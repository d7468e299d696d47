import sys

import pytest
from django.db import transaction
from django.utils import timezone

from plans import jobs
from plans.merge_queue import blaming
from plans.merge_queue.models import MergeQueue
from plans.models import Pause, Run
from tendril.core import disk_space
from tendril.core.db.sql import Now
from tests.landing.conftest import stuck
from tests.support.landing import GATE, trailers
from tests.support.waiting import wait_for
from verification.models import Flake


def landings(plans):
    return [plan["landing"] for plan in plans]


def test_a_plan_lands_as_one_commit_in_a_consistent_checkout(shop):
    start = shop.repo.head()
    plan = shop.completed("touch a; git add a; git commit -m one", "echo 2 > b", title="Add a\nand b")
    shop.settle()
    assert (shop.get(plan)["landing"], shop.repo.head()) == (None, start)
    assert "merge it" in shop.get(plan)["landing_detail"]

    [plan] = shop.merge(plan)

    assert plan["landing"] == "merged"
    assert shop.repo.git("log", "--format=%s", f"{start}..main") == "Add a and b"
    assert trailers(shop.repo, "Tendril-Plan") == [plan["id"]]
    assert trailers(shop.repo, "Tendril-Agent") == ["scripted"]
    assert trailers(shop.repo, "Tendril-Verified-Tree") == [shop.repo.head("main^{tree}")]
    assert (shop.repo.path / "b").read_text() == "2\n"
    assert shop.repo.git("status", "--porcelain") == shop.repo.git("branch", "--list", "tendril/*") == ""
    assert shop.post(plan, "merge", status=400)["code"] == "PLAN_ALREADY_MERGED"


def test_merge_refuses_other_states_commits_and_callers(shop, api_for):
    assert shop.post(shop.create(), "merge", status=400)["code"] == "PLAN_NOT_COMPLETED"
    plan = shop.completed("touch a")
    assert shop.post(plan, "merge", {"commit": "0" * 40}, status=400)["code"] == "COMMIT_CHANGED"
    assert api_for(scopes=["plans:read"]).post(f"/api/v1/plans/{plan['id']}/merge").status_code == 403
    assert shop.post(plan, "merge", {"commit": plan["commit"]})["landing"] == "queued"


def test_waiting_plans_share_one_run_of_the_gates_and_land_in_order(shop):
    plans = shop.merge(*[shop.completed(f"touch file{number}") for number in range(4)][::-1])
    assert shop.batches() == [(4, True)]
    assert trailers(shop.repo, "Tendril-Plan") == [plan["id"] for plan in plans]


@pytest.mark.parametrize("position", [1, 2, 4])
def test_a_red_batch_is_bisected_and_the_innocent_land(make_shop, position):
    shop = make_shop("attempts = 1")
    names = ["left-1", "a", "b", "c"]
    names.insert(position, "right-1")
    plans = shop.merge(*[shop.completed(f"touch {name}") for name in names])

    culprit = plans.pop(position)
    assert landings(plans) == ["merged"] * 4
    assert culprit["landing"] == "rejected"
    assert "left-1 and its partner clash" in culprit["landing_detail"]
    assert "right-1" not in shop.repo.files()
    assert "right-1" in shop.repo.files(culprit["branch"])


@pytest.mark.slow
def test_a_red_combination_goes_back_with_the_new_base_and_the_output(shop):
    repair = 'if [ -e left-1 ] && grep -q "partner clash$" $PROMPT; then mv right-1 mended; else touch right-1; fi'
    _, second = shop.merge(shop.completed("touch left-1"), shop.completed(repair))
    assert second["state"] == "Running"

    shop.settle()

    second = shop.get(second)
    assert (second["state"], second["attempts"], second["landing"]) == ("Completed", 2, None), "consent is void"
    assert landings(shop.merge(second)) == ["merged"]
    assert {"left-1", "mended"} <= set(shop.repo.files())


def test_a_file_that_the_base_has_gained_is_a_conflict_and_no_local_edit(shop):
    _, second = shop.merge(shop.completed("echo 1 > new"), shop.completed("echo 2 > new"))
    assert "conflicts with main in new" in Run.objects.live().get(plan=second["id"]).feedback


def test_no_conflict_marker_lands(auto_shop):
    shop = auto_shop
    plans = [shop.completed(f"grep -q '^=======' answer || echo {number} > answer") for number in (1, 2)]
    own_markers = shop.completed(r"printf '<<<<<<< ours\n1\n=======\n2\n>>>>>>> theirs\n' > other")
    shop.settle()
    assert shop.get(plans[1])["failure"]["code"] == "CONFLICT"
    assert "conflict markers" in shop.get(own_markers)["landing_detail"]
    assert shop.repo.show("main", "answer") == "1"
    assert "other" not in shop.repo.files()


@pytest.mark.slow
def test_a_conflict_marker_beyond_the_end_of_the_stored_diff_does_not_land(auto_shop):
    plan = auto_shop.completed("seq 900000 > a-large.txt", "echo '>>>>>>> theirs' > z.txt")
    auto_shop.settle()
    assert "conflict markers to z.txt" in auto_shop.get(plan)["landing_detail"]
    assert "z.txt" not in auto_shop.repo.files()


@pytest.mark.slow
def test_a_commit_made_during_the_gates_is_kept_and_tested(make_shop, after_the_gates):
    shop = make_shop("attempts = 1")
    plans = [shop.completed("touch a"), shop.completed("touch left-1")]
    after_the_gates(lambda: shop.repo.commit({"right-1": ""}))
    assert landings(shop.merge(*plans)) == ["merged", "rejected"]
    assert {"a", "right-1"} <= set(shop.repo.files())


def test_a_commit_that_the_base_has_dropped_does_not_come_back(shop):
    shop.repo.commit({"secret": "oops"})
    plan = shop.completed("touch a")
    shop.repo.git("reset", "--hard", "HEAD~")
    assert landings(shop.merge(plan)) == ["merged"]
    assert "secret" not in shop.repo.files()


@pytest.mark.slow
def test_a_change_that_the_base_already_holds_makes_no_commit(shop):
    first, twin, by_hand = (shop.completed(line) for line in ("touch a", "touch a", "echo 1 > answer"))
    shop.repo.git("merge", by_hand["branch"])
    before = shop.repo.commit({"answer": "2"})
    assert landings(shop.merge(first, twin, by_hand)) == ["merged"] * 3
    assert shop.repo.head("main~") == before


@pytest.mark.parametrize("moment", ["before", "during the gates"])
def test_a_changed_branch_voids_verdict_and_consent(shop, after_the_gates, moment):
    start, plan = shop.repo.head(), shop.completed("touch a")

    def add_a_commit():
        shop.repo.git("switch", plan["branch"])
        shop.repo.commit({"by-hand": ""})
        shop.repo.git("switch", "main")

    add_a_commit() if moment == "before" else after_the_gates(add_a_commit)
    shop.merge(plan)
    shop.settle()

    again = shop.get(plan)
    assert (again["state"], again["landing"], again["attempts"]) == ("Completed", None, 1)
    assert again["commit"] == again["verification"]["commit"] == shop.repo.head(plan["branch"]) != plan["commit"]
    assert shop.repo.head() == start


def test_a_deleted_branch_is_rejected(shop):
    plan = shop.completed("touch a")
    shop.repo.git("branch", "-D", plan["branch"])
    [plan] = shop.merge(plan)
    assert plan["landing"] == "rejected"
    assert plan["commit"] in plan["landing_detail"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["answer", "untracked", "ignored", "folder"])
def test_local_edits_make_only_that_plan_wait_until_they_are_gone(shop, name):
    path = "folder/file" if name == "folder" else name
    touching = shop.completed(f"mkdir folder; echo theirs > {path}")
    other = shop.completed("touch b")
    shop.repo.write({name: "mine", ".git/info/exclude": "ignored\n"})

    touching, other = shop.merge(touching, other)
    assert landings([touching, other]) == ["queued", "merged"]
    assert name in touching["landing_detail"]
    assert [plan.pk for plan in stuck()] == [touching["id"]]
    assert (shop.repo.path / name).read_text() == "mine"

    shop.repo.write({name: "0\n" if name == "answer" else None})
    shop.look()
    assert shop.get(touching)["landing"] == "merged"
    assert (shop.repo.path / path).read_text() == "theirs\n"


def test_the_base_moves_while_the_user_is_on_another_branch(shop):
    shop.repo.git("switch", "-c", "feature")
    shop.repo.write({"answer": "mine"})
    assert landings(shop.merge(shop.completed("echo 1 > answer"))) == ["merged"]
    assert (shop.repo.show("main", "answer"), (shop.repo.path / "answer").read_text()) == ("1", "mine")


def test_protected_changes_wait_for_a_person_whatever_land_says(make_shop):
    shop = make_shop('land = "merge"\nprotect = ["answer"]')
    protected, free = shop.completed("echo 1 > answer"), shop.completed("touch a")
    shop.settle()
    assert landings(map(shop.get, (protected, free))) == [None, "merged"]
    assert "It changes answer, which `protect` lists." in shop.get(protected)["landing_detail"]
    assert landings(shop.merge(protected)) == ["merged"]


@pytest.mark.parametrize("profile", ["standard", "none"])
def test_a_change_that_no_gate_covers_waits_for_a_person(make_shop, profile):
    shop = make_shop('land = "merge"', more='paths = ["api/**"]')
    plan = shop.completed("touch elsewhere", profile=profile)
    shop.settle()
    assert "No gate covers elsewhere" in shop.get(plan)["landing_detail"]
    assert landings(shop.merge(plan)) == ["merged"]


def test_a_withdrawn_plan_is_not_queued_again(auto_shop, after_the_gates):
    shop = auto_shop
    withdrawn, other = shop.completed("touch a"), shop.completed("touch b")
    after_the_gates(lambda: shop.post(withdrawn, "cancel"))
    shop.settle()
    shop.settle()
    assert landings(map(shop.get, (withdrawn, other))) == [None, "merged"]
    assert "a" not in shop.repo.files()


def test_withdrawing_a_plan_ends_the_gates_that_hold_it(make_shop):
    shop = make_shop(gate="test ! -e slow || sleep 1000")
    slow, quick = shop.completed("touch slow", profile="none"), shop.completed("touch a")
    shop.post(slow, "merge"), shop.post(quick, "merge")
    worker = shop.in_background(jobs.merges)
    wait_for(lambda: "gates are testing" in shop.get(slow)["landing_detail"])
    shop.post(slow, "cancel")
    worker.join()
    assert landings(map(shop.get, (slow, quick))) == [None, "merged"]


def test_a_switch_to_review_takes_back_automatic_consent(auto_shop):
    plan = auto_shop.completed("touch a")
    jobs.admissions.drain()
    auto_shop.reconfigure('land = "review"')
    auto_shop.settle()
    assert auto_shop.get(plan)["landing"] is None


@pytest.mark.slow
def test_the_queue_runs_standard_and_each_plans_own_profile(make_shop):
    extra = (
        '[gates.looks]\nsuite = "visual"\nrun = "test ! -e ugly || test ! -e picky"\n[profiles]\nstandard = ["tests"]'
    )
    shop = make_shop("attempts = 1", more=extra)
    unverified, ugly = shop.completed("touch broken", profile="none"), shop.completed("touch ugly")
    plans = shop.merge(unverified, ugly, shop.completed("touch picky", profile="strict"))
    assert landings(plans) == ["rejected", "merged", "rejected"]


def test_nothing_lands_without_gates(make_shop):
    [plan] = (shop := make_shop(gate="")).merge(shop.completed("touch a", profile="none"))
    assert plan["landing"] == "rejected"
    assert "No gate" in plan["landing_detail"]


@pytest.mark.slow
def test_later_plans_answer_to_a_config_that_lands_before_them_and_a_broken_one_never_lands(make_shop):
    shop = make_shop("attempts = 1")
    broken = shop.completed("sed -i '1i nonsense = 1' .tendril.toml")
    stricter = shop.completed(r"""printf '[gates.more]\nrun = "test ! -e a"\n' >> .tendril.toml""")
    plans = shop.merge(broken, stricter, shop.completed("touch a"))
    assert landings(plans) == ["rejected", "merged", "rejected"]
    assert "nonsense" in plans[0]["landing_detail"]


def test_no_merge_starts_or_ends_while_the_factory_is_paused(shop, after_the_gates):
    plan = shop.completed("touch a")
    after_the_gates(lambda: shop.api.post("/api/v1/pauses", {"reason": "lunch"}))
    [plan] = shop.merge(plan)
    assert plan["landing"] == "queued"
    assert "lunch" in plan["landing_detail"]
    shop.api.post("/api/v1/pauses/resume", {})
    jobs.merges.drain()
    assert shop.get(plan)["landing"] == "merged"


def test_a_red_base_blames_nobody_and_its_fix_gets_through(make_shop):
    shop = make_shop("attempts = 1")
    plans = [shop.completed("touch a"), shop.completed("touch b")]
    shop.repo.commit({"broken": ""})
    plans = shop.merge(*plans)
    assert landings(plans) == ["queued", "queued"]
    assert "main itself fails tests" in plans[0]["landing_detail"]
    tested = shop.batches()
    shop.look()
    assert shop.batches() == tested, "they rest until the base moves"

    shop.merge(shop.completed("rm broken"))

    assert landings(map(shop.get, plans)) == ["merged", "merged"]
    assert not Pause.objects.exists()


@pytest.fixture
def flaky_shop(make_shop, tmp_path):
    """Its gate fails once for each call of `shop.flake()`."""
    (folder := tmp_path / "flakes").mkdir()
    gate = f"if rm {folder}/once; then exit 1; fi; {GATE}"
    shop = make_shop('land = "merge"', gate=gate, more=f'[sandbox]\nwrite = ["{folder}"]')
    shop.flake = (folder / "once").touch
    return shop


@pytest.mark.slow
def test_a_person_decides_once_on_a_new_flake(flaky_shop):
    shop = flaky_shop
    shop.flake()
    plan = shop.completed("touch a")
    shop.settle()
    assert "failed and then passed" in shop.get(plan)["landing_detail"]

    assert landings(shop.merge(plan)) == ["merged"]

    assert Flake.objects.get().accepted_by == "token:test"
    shop.flake()
    plan = shop.completed("touch b")
    shop.settle()
    assert shop.get(plan)["landing"] == "merged"


@pytest.mark.slow
def test_a_held_plan_goes_on_once_its_flake_shows_up_in_other_work(flaky_shop):
    shop, plans = flaky_shop, []
    for name in "ab":
        shop.flake()
        plans.append(shop.completed(f"touch {name}"))
        shop.settle()
    assert landings(map(shop.get, plans)) == ["merged", "merged"]


@pytest.mark.slow
def test_a_new_flake_in_a_batch_holds_one_plan_and_rejects_none(flaky_shop):
    shop = flaky_shop
    plans = [shop.completed(f"touch {name}") for name in "abc"]
    shop.flake()
    shop.settle()
    plans = list(map(shop.get, plans))
    assert landings(plans) == ["merged", "merged", None]
    assert "failed and then passed" in plans[2]["landing_detail"]
    assert landings(shop.merge(plans[2])) == ["merged"]


def test_a_full_disk_makes_plans_and_tasks_wait(shop, monkeypatch):
    plan = shop.completed("touch a")
    shop.add("T")
    with monkeypatch.context() as patch:
        patch.setattr(disk_space, "LEAST_FREE_BYTES", 2**70)
        [plan] = shop.merge(plan)
        shop.settle()
    assert (shop.task("T")["status"], "is full" in shop.task("T")["blockedReason"]) == ("pending", True)
    assert plan["landing"] == "queued"
    assert "is full" in plan["landing_detail"]
    shop.look()
    assert shop.get(plan)["landing"] == "merged"


@pytest.mark.slow
@pytest.mark.parametrize("step", ["setup", "gate"])
def test_an_outage_rejects_nothing(make_shop, tmp_path, step):
    outage = tmp_path / "outage"
    fails = f"if [ -e {outage} ]; then echo write: No space left on device; exit 1; fi"
    shop = make_shop("attempts = 1", gate=fails if step == "gate" else GATE)
    plan = shop.completed("touch a", profile="none")
    if step == "setup":
        shop.reconfigure(f'attempts = 1\nsetup = "{fails}"')
    outage.touch()
    shop.merge(plan)
    for _ in range(blaming.MOST_RETRIES + 1):
        shop.look()
    assert shop.get(plan)["landing"] == "queued"
    assert "No space left" in shop.get(plan)["landing_detail"]

    outage.unlink()
    shop.look()
    assert (shop.get(plan)["landing"], Run.objects.count()) == ("merged", 1)


def test_a_path_that_became_protected_since_the_run_waits_for_a_person(auto_shop):
    plan = auto_shop.completed("touch prices")
    auto_shop.reconfigure('land = "merge"\nprotect = ["prices"]')
    auto_shop.settle()
    assert "`protect` now lists prices" in auto_shop.get(plan)["landing_detail"]
    assert landings(auto_shop.merge(plan)) == ["merged"]


@pytest.mark.parametrize("gap", ["\n", "\n\n"])
def test_the_commit_gives_the_reason_when_the_description_starts_with_the_title(shop, gap):
    plan = shop.run(title="Add a", description=f"Add a{gap}It was missing.\n\n$ touch a")
    shop.merge(plan)
    assert shop.repo.git("log", "-1", "--format=%B").startswith("Add a\n\nIt was missing.\n\nTendril-Plan")


@pytest.mark.slow
def test_a_visual_difference_that_only_the_new_base_shows_goes_to_a_person(make_shop, scripted_browser):
    serve = f"cat $(cat parts) > index.html; exec {sys.executable} -m http.server --bind 127.0.0.1 $PORT"
    gate = f"[gates.home]\nsuite = 'visual'\nserve = '{serve}'"
    shop = make_shop(more=gate, files={"parts": "heading", "heading": "<h1>Shop</h1>", "hours": "<p>Open daily"})
    plan = shop.completed("echo '<p>Closed' > hours", profile="strict")
    base = shop.repo.commit({"parts": "heading hours"})
    shop.merge(plan)
    shop.settle()
    plan = shop.get(plan)
    assert (plan["failure"]["code"], plan["attempts"], shop.repo.head()) == ("GATES_FAILED", 1, base)

    assert shop.then(plan, "accept")["state"] == "Completed"
    assert landings(shop.merge(plan)) == ["merged"]


def test_a_queue_is_due_from_the_instant_that_it_names(shop):
    MergeQueue.objects.open_missing()
    with transaction.atomic():  # without a commit between them, the two statements often share a millisecond
        for _ in range(200):
            MergeQueue.objects.update(not_before=timezone.now())
            assert MergeQueue.objects.filter(not_before__lte=Now()).exists()
