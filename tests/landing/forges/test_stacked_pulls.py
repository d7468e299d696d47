"""Stacks under `land = "pr"`. The agent is scripted, and GitHub is a fake whose remote refuses forced pushes."""

import pytest

from plans.models import Turn
from plans.pull_requests import opening
from tests.landing.forges.conftest import on
from tests.landing.test_stacks import changed, codes
from tests.support.fake_github import problem

METHODS = ["merge", "squash", "rebase"]


def rest(team, rounds=2):
    for _ in range(rounds):
        team.poll()
        team.shop.settle()


def pr_of(team, name):
    return team.forge.pr(team.task(name)["pr"])


def chain(team, names):
    for before, name in zip(("", *names), names, strict=False):
        team.shop.add(name, f"test -e {name} || echo {name} > {name}", dependencies=[before] if before else [])
    team.shop.settle()
    return [pr_of(team, name) for name in names]


def statuses(team, names):
    return [team.task(name)["status"] for name in names]


def shows(team, name):
    pr = pr_of(team, name)
    return pr.state, pr.base, team.forge.files(pr)


def said(pr):
    return [comment["body"] for comment in pr.conversation]


def test_a_child_targets_its_parents_branch_though_the_base_has_moved(team):
    a = team.submit(task="a")
    team.push_to("main", {"theirs": "x"})
    team.submit(task="b", dependencies=["a"])
    assert shows(team, "b") == ("open", a.head, ["b"])
    assert f"It targets {a.head}" in team.plan("b")["landing_detail"]


@pytest.mark.slow
def test_a_revision_of_the_parent_leaves_each_child_with_its_own_change(team):
    a, b, c = chain(team, "abc")
    team.push_to(c.head, {"suggestion": "x"})
    team.shop.revise("a", "rm a; touch better")
    assert [shows(team, name) for name in "bc"] == [("open", a.head, ["b"]), ("open", b.head, ["c", "suggestion"])]
    assert "a" not in team.origin.files(c.head) and (len(team.forge.prs), Turn.objects.count()) == (3, 4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "branch"),
    [("merge", "kept"), ("squash", "kept"), ("rebase", "retargets"), ("squash", "retargets"), ("squash", "closes")],
)
def test_children_are_retargeted_as_parents_merge(team, method, branch):
    a, b, _ = chain(team, "abc")
    team.push_to("main", {"theirs": "x"})
    team.forge.merge(a, method)
    if branch != "kept":
        team.forge.delete_branch(a, retarget=branch == "retargets")
    team.poll()
    assert (b.state, b.base) != ("open", "main")  # not before it has been moved
    team.shop.settle()
    assert [shows(team, name) for name in "bc"] == [("open", "main", ["b"]), ("open", b.head, ["c"])]
    assert (pr_of(team, "b") is b, bool(team.forge.branch(a.head))) == (branch != "closes", branch == "kept")

    team.forge.squash(pr_of(team, "b"))
    rest(team, 1)
    assert (shows(team, "c"), statuses(team, "abc")) == (("open", "main", ["c"]), ["merged", "merged", "pr_open"])
    assert Turn.objects.count() == 3


@pytest.mark.slow
def test_a_child_that_a_person_points_at_the_base_is_put_back(team):
    a, b = chain(team, "ab")
    b.base = "main"
    team.poll()
    assert b.state == "closed" and "also merge the work that it is built on" in said(b)[0]
    rest(team)
    assert (shows(team, "b"), pr_of(team, "b")) == (("open", a.head, ["b"]), b)


@pytest.mark.slow
def test_a_child_waits_while_its_parents_pull_request_cannot_be_opened(team):
    team.shop.add("a", branch="release")
    team.shop.add("b", dependencies=["a"])
    team.origin.write({"hooks/update": '#!/bin/sh\n[ "$1" != refs/heads/release ]\n'})
    (team.origin.path / "hooks" / "update").chmod(0o755)
    team.shop.settle()
    assert (codes(team.shop, "a", "b"), team.forge.prs) == (["REFUSED", "PARENT"], [])


@pytest.mark.slow
def test_a_child_of_two_parents_waits_until_one_is_left(team):
    a, b = team.submit(task="a"), team.submit(task="b")
    team.shop.add("c", dependencies=["a", "b"])
    team.shop.settle()
    assert "A pull request has one base" in team.task("c")["blockedReason"]
    team.forge.squash(a)
    rest(team)
    assert f"commits that {b.head} lacks" in team.task("c")["blockedReason"]
    team.forge.squash(b)
    rest(team)
    assert shows(team, "c") == ("open", "main", ["c"])


@pytest.mark.slow
def test_parents_in_one_line_count_as_one(team):
    _, b = chain(team, "ab")
    team.push_to("main", {"theirs": "x"})
    team.submit(task="c", dependencies=["a", "b"])
    assert shows(team, "c") == ("open", b.head, ["c"])


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_a_child_merged_into_its_parents_branch_lands_with_it(team, method):
    a, b, _ = chain(team, "abc")
    team.shop.add("outside", assignee="someone", dependencies=["b"])
    team.forge.merge(b, method)
    team.forge.delete_branch(b)
    rest(team)
    assert statuses(team, "abc") == ["pr_open"] * 3
    assert [need["id"] for need in team.task("outside")["blockedBy"]] == ["b"]
    assert shows(team, "c") == ("open", a.head, ["c"])
    assert "It also holds do-b" in team.plan("a")["landing_detail"] and changed(team.shop, team.plan("a")) == ["a"]
    assert len(said(a)) == 1 and "also holds #2" in said(a)[0]

    commit = team.forge.squash(a)
    rest(team)
    assert [team.task(name).get("mergeCommit") for name in "abc"] == [commit, commit, None]
    assert (shows(team, "c"), len(team.forge.prs), Turn.objects.count()) == (("open", "main", ["c"]), 3, 3)


@pytest.mark.slow
def test_a_stack_that_is_merged_from_the_top_between_two_looks_lands_whole(team):
    for pr in reversed(chain(team, "abc")):
        commit = team.forge.squash(pr)
    rest(team, 1)
    assert [team.task(name)["mergeCommit"] for name in "abc"] == [commit] * 3
    assert len(team.forge.prs) == 3


@pytest.mark.slow
@pytest.mark.parametrize("mistake", ["too late", "reverted"])
def test_a_child_that_its_parent_did_not_carry_gets_a_new_pull_request(team, mistake):
    a, b = chain(team, "ab")
    if mistake == "too late":
        team.forge.squash(a)
        team.forge.squash(b)
    else:
        merge = team.forge.squash(b)
        team.teammate.git("fetch", "origin")
        team.teammate.git("checkout", "--detach", merge)
        team.teammate.git("revert", "--no-edit", merge)
        team.teammate.git("push", "origin", f"HEAD:{a.head}")
        team.forge.merge(a)
    rest(team)
    assert (statuses(team, "ab"), shows(team, "b")) == (["merged", "pr_open"], ("open", "main", ["b"]))


@pytest.mark.slow
@pytest.mark.parametrize(("method", "noticed"), [("merge", False), ("squash", True)])
def test_a_revised_parent_does_not_swallow_a_child_in_its_branch(team, method, noticed):
    a, b = chain(team, "ab")
    team.forge.merge(b, method)
    team.push_to(a.head, {"theirs": "x"})
    if noticed:
        team.poll()
    team.shop.revise("a", "touch more")
    assert changed(team.shop, team.plan("a")) == team.forge.files(a) == ["a", "more", "theirs"]
    rest(team)
    assert shows(team, "b") == ("open", a.head, ["b"])

    team.forge.merge(a)
    rest(team)
    assert (statuses(team, "ab"), shows(team, "b")) == (["merged", "pr_open"], ("open", "main", ["b"]))


@pytest.mark.slow
@pytest.mark.parametrize("decision", ["reject", "revise"])
def test_a_carried_change_that_is_no_longer_wanted_is_taken_out(team, decision):
    a, b = chain(team, "ab")
    team.forge.squash(b)
    team.poll()
    if decision == "reject":
        team.shop.post(team.plan("b"), "reject", {"reason": "No"})
    else:
        team.shop.revise("b", "touch more")
    rest(team, 3)
    assert (team.forge.files(a), team.task("a")["status"]) == (["a"], "pr_open")
    if decision == "reject":
        assert (codes(team.shop, "b"), len(team.forge.prs)) == (["TURNED_DOWN"], 2)
    else:
        assert shows(team, "b") == ("open", a.head, ["b", "more"])


@pytest.mark.slow
def test_closing_a_parent_stops_its_descendants_and_reopening_resumes_them(team):
    a, b, _ = chain(team, "abc")
    team.forge.squash(b)
    team.forge.close(a)
    rest(team)
    assert codes(team.shop, *"abc") == ["TURNED_DOWN", "PARENT_REJECTED", "PARENT_REJECTED"]
    assert statuses(team, "abc") == ["blocked"] * 3
    a.state = "open"
    rest(team, 3)
    assert (statuses(team, "abc"), len(team.forge.prs), Turn.objects.count()) == (["pr_open"] * 3, 3, 3)
    assert shows(team, "c") == ("open", a.head, ["c"])


@pytest.mark.slow
@pytest.mark.parametrize("lost_reply", ["POST", "PATCH"])
def test_a_rejection_closes_the_pull_request_with_its_reason_once(team, lost_reply):
    pr = team.submit()
    team.shop.post(team.plan(), "reject", {"reason": "Wrong approach, @owner"})
    team.forge.lose_reply_to = lost_reply
    team.poll()
    team.poll()
    (comment,) = said(pr)
    assert pr.state == team.record()["state"] == "closed" and "Wrong approach" in comment and "@owner" not in comment
    assert "Wrong approach" in team.plan()["waiting"]["detail"]


@pytest.mark.slow
@pytest.mark.parametrize("decision", ["redo", "cancel"])
def test_deciding_on_the_descendants_closes_their_pull_requests(team, decision):
    a, b = chain(team, "ab")
    old = team.plan("b")
    team.shop.post(team.plan("a"), "reject", {"reason": "No"})
    rest(team, 1)
    team.shop.post(team.plan("a"), f"descendants/{decision}")
    rest(team)
    assert (a.state, b.state) == ("closed", "closed") and "do-a" in said(b)[0]
    if decision == "redo":
        assert shows(team, "b") == ("open", "main", ["b"])
    else:
        team.shop.merge(old)  # after all, and without its parent
        rest(team)
        assert (b.state, b.base, team.forge.files(b)) == ("open", "main", ["b"])


@pytest.mark.slow
def test_a_childs_checks_are_judged_against_its_parents_branch(team):
    a, b = chain(team, "ab")
    team.shop.change("a", status="cancelled")  # so that no agent mends it
    team.forge.check(team.forge.tip(a), "unit", "failure")
    team.forge.check(team.forge.tip(b), "unit", "failure")
    team.poll()
    assert f"which {a.head} has not passed either" in team.plan("b")["landing_detail"]


@pytest.mark.slow
def test_a_conflict_with_a_commit_on_the_parents_branch_reaches_the_childs_agent(team):
    a = team.submit(task="a")
    resolve = 'if grep -q "<<<<" b; then echo both > b; else echo ours > b; fi'
    b = team.submit(resolve, task="b", dependencies=["a"])
    team.push_to(a.head, {"b": "theirs\n"})
    b.mergeable = False
    team.poll()
    b.mergeable = None
    team.shop.settle()
    assert (team.origin.show(b.head, "b"), shows(team, "b")) == ("both", ("open", a.head, ["b"]))
    assert Turn.objects.count() == 3


@pytest.mark.slow
def test_a_task_that_joins_a_stacked_pull_request_does_not_bring_it_to_the_base(team):
    a = team.submit(task="a")
    b = team.submit(task="b", branch="feature", dependencies=["a"])
    team.shop.add("c", branch="feature", dependencies=["b"])
    rest(team)
    assert (shows(team, "b"), codes(team.shop, "c")) == (("open", a.head, ["b"]), ["PARENT"])
    team.forge.squash(a)
    rest(team, 3)
    assert (pr_of(team, "c"), shows(team, "c")) == (b, ("open", "main", ["b", "c"]))


@pytest.mark.slow
@pytest.mark.parametrize("step", ["push", "retarget", "row"])
def test_a_crash_while_a_child_is_retargeted_loses_nothing(team, monkeypatch, step):
    def crash(*_):
        raise OSError("the worker died")

    def retarget_fails(*args):
        pr = update(*args)
        team.forge.next_replies.append(problem(502, "Bad Gateway"))
        return pr

    (a, b), update = chain(team, "ab"), opening._update
    team.forge.squash(a)
    team.poll()
    faults = {"push": ("_update", crash), "retarget": ("_update", retarget_fails), "row": ("_record", crash)}
    with monkeypatch.context() as patch:
        patch.setattr(opening, *faults[step])
        team.shop.settle()
    rest(team)
    assert (shows(team, "b"), team.forge.prs, team.task("b")["status"]) == (("open", "main", ["b"]), [a, b], "pr_open")


@on("gitlab", "gitea")
@pytest.mark.slow
def test_a_child_follows_a_squashed_parent_whose_branch_is_deleted_on_other_forges(team):
    a, b = chain(team, "ab")
    team.forge.squash(a)
    team.forge.delete_branch(a)
    rest(team)
    assert (statuses(team, "ab"), shows(team, "b")) == (["merged", "pr_open"], ("open", "main", ["b"]))
    assert (pr_of(team, "b"), Turn.objects.count()) == (b, 2)


@on("gitlab", "gitea")
@pytest.mark.slow
@pytest.mark.parametrize(("order", "status"), [("ba", "merged"), ("ab", "pr_open")])
def test_a_child_lands_with_its_parent_only_if_it_was_merged_there_in_time(team, order, status):
    prs = dict(zip("ab", chain(team, "ab"), strict=True))
    for name in order:
        team.forge.squash(prs[name])
    rest(team)
    assert statuses(team, "ab") == ["merged", status] and ("b" in team.origin.files("main")) == (status == "merged")


@pytest.mark.slow
def test_a_child_merged_into_a_branch_that_has_moved_on_leaves_no_status_pending(team):
    a, b = chain(team, "ab")
    team.push_to(a.head, {"theirs": "x"})
    unverified = team.forge.squash(b)
    rest(team, 3)
    assert (team.forge.files(a), shows(team, "b")) == (["a", "theirs"], ("open", a.head, ["b"]))
    assert team.forge.states(unverified) == {"tendril": "pending"}
    assert team.forge.states(team.forge.tip(a)) == {"tendril": "success"}
