"""What every adapter must do. Gitea is the real server; GitHub and GitLab are fakes, and were not tried themselves."""

import pytest

from plans.forges import api, connecting
from plans.forges.errors import Refused
from plans.forges.facts import Remark, Result, Thread, Verdict
from tests.landing.forges.conftest import on_every_forge
from tests.support.repos import make_repo
from tests.support.waiting import wait_for
from worktrees.git import forge_sites

pytestmark = [on_every_forge, pytest.mark.django_db]


class Fresh:
    """The adapter, made to ask again at every call."""

    def __init__(self, forge):
        self.adapter = forge

    def __getattr__(self, name):
        self.adapter.api.start_afresh(self.adapter.api.pages)
        return getattr(self.adapter, name)


@pytest.fixture
def sides(put_on_forge, tmp_path):
    return put_on_forge(make_repo(tmp_path / "shop"))


@pytest.fixture
def people(sides):
    return sides[0]


@pytest.fixture
def push(sides):
    def push(branch, name, start="origin/main"):
        sides[1].git("checkout", "--detach", start)
        commit = sides[1].commit({name: "x\n"}, f"Add {name}")
        sides[1].git("push", "origin", f"HEAD:refs/heads/{branch}")
        return commit

    return push


@pytest.fixture
def forge(people, monkeypatch):
    monkeypatch.setattr(api, "PER_PAGE", 2)
    monkeypatch.setattr("plans.forges.gitea.LIMIT", "2")
    with connecting.connect_to(connecting.Project(forge_sites.of_remote(people.remote), people.name)) as adapter:
        yield Fresh(adapter)


def test_people_and_branches(forge, people, push):
    assert forge.me() == "bot"
    writers = [login for login in ("owner", "maintainer", "reader", "stranger", "ghost", "") if forge.may_write(login)]
    assert writers == ["owner", "maintainer"]
    main, first = people.branch("main"), push("work/a+b", "one")
    second = push("work/a+b", "two", first)
    assert (forge.tip("work/a+b"), forge.tip("work"), forge.tip("work/a")) == (second, None, None)
    assert sorted(map(str.strip, forge.messages_between(main, second))) == ["Add one", "Add two"]
    assert forge.messages_between(second, first) == []


def test_a_pull_request_from_opening_to_merge(forge, people, push):
    head, _ = push("work/a", "a"), push("other", "b")
    opened = forge.open_pull("work/a", "other", "A change", "Why")
    assert (opened.is_open, opened.head, opened.head_commit, opened.base) == (True, "work/a", head, "other")
    assert [pr.number for pr in forge.pulls_from("work/a")] == [opened.number] and not forge.pulls_from("other")
    with pytest.raises(Refused, match="already exists"):
        forge.open_pull("work/a", "other", "Again", "Why")

    assert not forge.edit_pull(opened.number, is_open=False).is_open
    assert forge.edit_pull(opened.number, body="Because", is_open=True).is_open
    moved = forge.edit_pull(opened.number, base="main")
    assert (moved.base, moved.body, moved.merged_at) == ("main", "Because", None)
    forge.add_comment(Thread("pull", opened.number), "A word")
    assert [(each.author, each.body) for each in forge.comments(Thread("pull", opened.number))] == [("bot", "A word")]

    landed = people.squash(people.pr(opened.number))
    push("work/a", "too-late", head)
    (merged,) = forge.pulls_from("work/a")
    assert (merged.is_open, merged.landed_commit, merged.head_commit) == (False, landed, head) and merged.merged_at
    people.delete_branch(people.pr(opened.number))
    assert forge.pull(opened.number).head == "work/a"


def test_reviews_and_checks(forge, people, push):
    first = push("work", "a")
    pr = people.open("work")
    people.review(pr, "reader", "COMMENTED", "Hm")
    people.review(pr, "maintainer", "CHANGES_REQUESTED", "Rename it", [("a", 1, "Why x?")])
    (review,) = forge.reviews(forge.pull(pr.number))
    remarks = {Remark(review.body), *forge.remarks(forge.pull(pr.number), review)} - {Remark("")}
    assert (review.author, review.verdict) == ("maintainer", Verdict.CHANGES_REQUESTED)
    assert remarks == {Remark("Rename it"), Remark("Why x?", "a", 1)}

    people.review(pr, "maintainer", "APPROVED")
    second = push("work", "b", first)
    wait_for(lambda: forge.pull(pr.number).head_commit == second)
    approval = forge.reviews(forge.pull(pr.number))[-1]
    assert (approval.verdict, approval.commit) == (Verdict.APPROVED, first)

    assert forge.checks(second) == []
    for name, state in (("lint", "failure"), ("lint", "success"), ("unit", "error"), ("slow", "pending")):
        people.status(second, name, state, f"{name} says so")
    forge.set_status(second, "tendril", Result.PASSED, "Fine", "https://tendril.example.test/plan")
    checks = {check.name: check for check in forge.checks(second)}
    results = {"lint": "passed", "unit": "failed", "slow": "running", "tendril": "passed"}
    assert {name: check.result for name, check in checks.items()} == results
    assert (checks["unit"].output, forge.log_of(checks["unit"])) == ("unit says so", "")


def test_issues(forge, people):
    first, second, third, _ = (people.file("reader", f"Issue {n}", "Text") for n in range(4))
    for number in (first, second, third):
        people.label(number)
    people.block(second, by=first)
    assert forge.labels() == ["tendril"] and not forge.labelled("unknown")
    assert set(forge.labelled("tendril")) == {first, second, third}
    issue = forge.issue(second)
    assert issue[1:8] == (second, people.issue_url(second), True, "Issue 1", "Text", "reader", ["tendril"])
    assert (forge.blockers(issue), forge.blockers(forge.issue(first))) == ([(people.issue_url(first), True)], [])

    labelling = forge.labelling(issue, "tendril")
    people.edit(second, "reader", body="Other text")
    edits = forge.edits(forge.issue(second))
    assert labelling.actor == "maintainer" and [edit.actor for edit in edits if edit.at > labelling.at] == ["reader"]
    people.unlabel(second)
    people.label(second, "owner")
    assert forge.labelling(issue, "tendril").actor == "owner"

    thread = Thread("issue", second)
    people.comment(second, "reader", "Please")
    forge.add_comment(thread, "Queued")
    forge.edit_comment(thread, forge.comments(thread)[-1].id, "Done")
    assert [(each.author, each.body) for each in forge.comments(thread)] == [("reader", "Please"), ("bot", "Done")]

    forge.close_issue(first)
    people.delete_issue(third)
    assert (forge.issue(first).is_open, forge.issue(third), set(forge.labelled("tendril"))) == (False, None, {second})
    assert forge.blockers(issue) == [(people.issue_url(first), False)]


def test_a_wrong_token_names_its_variable(people, kind, settings):
    setattr(settings, f"TENDRIL_{kind.upper()}_TOKEN", "a-wrong-token")
    project = connecting.Project(forge_sites.of_remote(people.remote), people.name)
    with (
        connecting.connect_to(project) as forge,
        pytest.raises(Refused, match=f"401.*Set TENDRIL_{kind.upper()}_TOKEN"),
    ):
        forge.tip("main")
