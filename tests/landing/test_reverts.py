"""Undoing a landed plan, through Tendril or with git."""

import pytest

from plans.merge_queue import reverts
from plans.models import Turn
from tests.support.landing import script
from worktrees.models import Repository


@pytest.fixture
def shop(auto_shop):
    """The task `one` has landed, and another after it."""
    auto_shop.add("one", "echo 1 > answer", "mkdir tests", "echo 'def test_it(): assert 1' > tests/test_one.py")
    auto_shop.settle()
    auto_shop.add("later")
    auto_shop.settle()
    return auto_shop


def revert(shop, plan, **body):
    undoing = shop.post(plan, "revert", body)
    shop.settle()
    return shop.get(undoing)


def landed(shop, task="one"):
    return shop.plan_of(task)["landed_commit"]


def test_a_clean_inverse_lands_on_the_call_alone(shop):
    shop.reconfigure('land = "review"')
    turns = Turn.objects.count()
    first = shop.post(shop.plan_of("one"), "revert", {"reason": "It was wrong."})

    undoing = revert(shop, shop.plan_of("one"))  # sent twice

    assert (undoing["id"], undoing["landing"], Turn.objects.count()) == (first["id"], "merged", turns)
    assert (shop.repo.show("main", "answer"), shop.repo.files()) == ("0", [".tendril.toml", "answer", "later"])
    assert f"This reverts commit {landed(shop)}." in shop.repo.git("log", "-1", "--format=%B")
    assert shop.task("one")["status"] == "blocked"
    assert shop.plan_of("one")["reverted_commit"] == undoing["landed_commit"]
    assert shop.post(shop.plan_of("one"), "revert", status=400)["code"] == "ALREADY_REVERTED"


def test_an_inverse_that_an_agent_had_to_mend_needs_a_merge(shop):
    shop.repo.commit({"answer": "2\n"})

    undoing = revert(shop, shop.plan_of("one"), reason="\n" + script("echo 3 > answer"))
    assert (undoing["standing"], shop.task("one")["status"]) == ("held", "merged")
    shop.merge(undoing)

    assert (shop.repo.show("main", "answer"), shop.task("one")["status"]) == ("3", "blocked")


@pytest.mark.parametrize("title", ["later", "one"])  # the inverse changes nothing, or changes the other files
def test_an_agent_is_called_for_an_added_file_that_was_edited_since(shop, title):
    shop.repo.commit({"later": "edited\n", "tests/test_one.py": "def test_it(): assert 2\n"})
    added = {"later": "later", "one": "tests/test_one.py"}[title]

    undoing = revert(shop, shop.plan_of(title), reason="\n" + script(f"grep -q 'clean [r]evert' $PROMPT && rm {added}"))
    assert undoing["standing"] == "held"
    shop.merge(undoing)

    assert (added in shop.repo.files("main"), shop.task(title)["status"]) == (False, "blocked")


def test_an_inverse_that_fails_the_gates_does_not_land(shop):
    shop.reconfigure('land = "merge"', gate="grep -qx 1 answer")

    undoing = revert(shop, shop.plan_of("one"))

    assert (undoing["failure"]["code"], shop.task("one")["status"]) == ("GATES_FAILED", "merged")


@pytest.mark.slow
def test_each_revert_of_a_revert_turns_every_plan_below_it(shop):
    chain = [shop.plan_of("one")]
    for _ in range(3):
        chain.append(revert(shop, chain[-1]))

        newest_first = [bool(shop.get(plan)["reverted_commit"]) for plan in reversed(chain)]
        assert newest_first == [False, True, False, True][: len(chain)]
        assert shop.task("one")["status"] == ("blocked" if newest_first[-1] else "merged")


@pytest.mark.slow
def test_a_mended_revert_of_a_revert_turns_them_too(shop):
    chain = [shop.plan_of("one")]
    for _ in range(2):
        chain.append(revert(shop, chain[-1]))
    shop.repo.commit({"answer": "2\n"})

    shop.merge(revert(shop, chain[-1], reason="\n" + script("echo 3 > answer")))

    assert [bool(shop.get(plan)["reverted_commit"]) for plan in chain] == [True, False, True]
    assert shop.task("one")["status"] == "blocked"


def test_a_reverted_task_is_done_afresh_on_release(shop):
    first = shop.plan_of("one")
    revert(shop, first)

    shop.tell("one", "release")
    shop.settle()
    reverts.notice_everywhere()

    assert (shop.task("one")["status"], shop.repo.show("main", "answer")) == ("merged", "1")
    assert shop.plan_of("one")["id"] != first["id"]


def test_only_a_landed_plan_is_reverted(shop):
    assert shop.post(shop.create(), "revert", status=400)["code"] == "PLAN_NOT_MERGED"


def test_nothing_is_reverted_in_a_removed_repository(shop):
    plan = shop.plan_of("one")
    assert shop.api.delete(f"/api/v1/repositories/{Repository.objects.get().pk}").status_code == 200
    assert shop.post(plan, "revert", status=400)["code"] == "REPOSITORY_REMOVED"


def with_git(shop):
    shop.repo.git("revert", "--no-edit", landed(shop))


def in_other_words(shop):
    shop.repo.git("revert", "--no-commit", landed(shop))
    shop.repo.git("commit", "-m", "Back that out")


def with_more_in_the_commit(shop):
    shop.repo.git("revert", "--no-commit", landed(shop))
    shop.repo.commit({"why": "Slow."}, f"Back out\n\nReverts {landed(shop)[:9]}")


def by_dropping_it(shop):
    shop.repo.git("rebase", "--onto", f"{landed(shop)}^", landed(shop))


@pytest.mark.parametrize("undo", [with_git, in_other_words, with_more_in_the_commit, by_dropping_it])
def test_a_dependent_does_not_run_without_what_was_undone_by_hand(shop, undo):
    undo(shop)
    turns = Turn.objects.count()

    shop.add("two", dependencies=["one"])
    shop.settle()

    assert [shop.task(name)["status"] for name in ("one", "later", "two")] == ["blocked", "merged", "pending"]
    assert shop.repo.head()[:10] in shop.task("one")["blockedReason"]
    assert Turn.objects.count() == turns

    shop.tell("one", "release")
    shop.settle()
    assert shop.task("two")["status"] == "merged"


def test_a_dependent_that_waits_for_review_is_taken_back(shop):
    shop.reconfigure('land = "review"')
    shop.add("two", dependencies=["one"])
    shop.settle()
    with_git(shop)

    reverts.notice_everywhere()

    assert shop.task("two")["status"] == "pending"
    assert "one, which has been reverted" in shop.plan_of("two")["landing_detail"]


def test_a_revert_by_hand_that_is_reverted_leaves_the_task_merged(shop):
    with_git(shop)
    reverts.notice_everywhere()
    assert shop.task("one")["status"] == "blocked"

    shop.repo.git("revert", "--no-edit", "HEAD")
    reverts.notice_everywhere()

    assert (shop.task("one")["status"], shop.task("one")["blockedReason"]) == ("merged", None)


def test_a_revert_that_is_reverted_by_hand_restores_a_change_that_is_then_edited(shop):
    undoing = revert(shop, shop.plan_of("one"))

    shop.repo.git("revert", "--no-edit", undoing["landed_commit"])
    shop.repo.commit({"answer": "2\n"})
    reverts.notice_everywhere()

    assert (shop.task("one")["status"], shop.plan_of("one")["reverted_commit"]) == ("merged", None)


def test_dropping_a_change_together_with_its_revert_does_not_restore_it(shop):
    revert(shop, shop.plan_of("one"))

    shop.repo.git("reset", "--hard", f"{landed(shop)}^")
    shop.repo.commit({"answer": "2\n"})
    reverts.notice_everywhere()

    assert shop.task("one")["status"] == "blocked"


def goes_on_from_it(shop):
    shop.repo.commit({"answer": "2\n", "tests/test_one.py": None})


def only_says_so(shop):
    shop.repo.commit({"notes": ""}, f"Nobody reverts {landed(shop)} today")


def rewords_history(shop):
    shop.repo.git("reset", "--soft", f"{landed(shop)}^")
    shop.repo.git("commit", "-m", "All in one")


def reverts_and_thinks_again(shop):
    with_git(shop)
    shop.repo.git("revert", "--no-edit", "HEAD")


@pytest.mark.parametrize("act", [goes_on_from_it, only_says_so, rewords_history, reverts_and_thinks_again])
def test_other_commits_are_no_revert(shop, act):
    act(shop)

    reverts.notice_everywhere()

    assert [shop.task(name)["status"] for name in ("one", "later")] == ["merged", "merged"]
