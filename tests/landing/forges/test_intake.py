"""Issues become tasks. The agent is scripted. Gitea is real, and GitHub and GitLab are fakes."""

import threading

import pytest
from django.conf import settings
from django.db import connection

from plans.forges import api
from plans.intake import issue_tasks, polling, status_comment
from plans.intake.models import Issue
from plans.models import Turn
from plans.troubles.models import Trouble
from tasks.models import Task
from tendril.cli import doctor_forges
from tests.landing.forges.conftest import on, on_every_forge
from tests.support.fake_forge import TOKEN
from tests.support.landing import GATE
from worktrees import remote_calls
from worktrees.models import Repository
from worktrees.repositories import clones

LANDS = 'land = "merge"\nname = "acme/shop"\n'


@pytest.fixture
def team(make_team):
    return make_team(config=LANDS, more="[intake]")


def task_of(team, number):
    return Task.objects.filter(issue=team.forge.issue_url(number)).first()


def comment_on(team, number):
    (comment,) = team.forge.said(number)
    return comment


def label_again(team, number):
    team.forge.next_second()
    team.forge.unlabel(number)
    team.forge.label(number)


def troubles():
    return " ".join(f"{each.detail} {each.hint}" for each in Trouble.objects.all())


@on_every_forge
def test_a_labelled_issue_lands_and_is_closed(team):
    number = team.forge.file("maintainer", "Add a file", "$ touch wanted\n\n<!--\n$ touch hidden\n-->")
    team.forge.file("maintainer", "Not labelled")
    team.forge.comment(number, "reader", "$ touch readers")
    team.forge.comment(number, "owner", "$ touch owners")
    team.forge.label(number)
    team.poll_issues()
    assert "Queued" in comment_on(team, number) and Task.objects.count() == 1

    team.take_in()
    assert {"wanted", "owners", "hidden", "readers"} & set(team.shop.repo.files("main")) == {"wanted", "owners"}
    comment = comment_on(team, number)
    assert team.shop.repo.head() in comment and "tests: passed" in comment and settings.TENDRIL_URL in comment
    assert not team.forge.is_open(number)

    team.forge.set_state(number, "open")
    team.poll_issues()
    assert team.forge.is_open(number) and task_of(team, number).status == "merged"
    team.forge.edit(number, "maintainer", body="$ touch again")
    label_again(team, number)
    team.take_in()
    assert "again" in team.shop.repo.files("main") and not team.forge.is_open(number) and Task.objects.count() == 1


@on("github", "gitlab")
def test_a_label_from_somebody_who_cannot_write_starts_nothing(team):
    number = team.forge.file("maintainer", "Add a file")
    team.forge.label(number, "reader")
    team.poll_issues()
    assert not Task.objects.exists() and "no write access" in comment_on(team, number)
    label_again(team, number)
    team.poll_issues()
    assert "Queued" in comment_on(team, number)


@on_every_forge
def test_an_outsiders_edit_needs_the_label_again_and_their_work_a_person(team):
    number = team.labelled("touch first", by="reader")
    team.forge.edit(number, "reader", body="$ touch second")
    team.poll_issues()
    assert not Task.objects.exists() and "add it again" in comment_on(team, number)

    label_again(team, number)
    team.poll_issues()
    team.forge.edit(number, "reader", body="$ touch third")
    team.take_in()
    assert "second" in task_of(team, number).description and "On hold" in comment_on(team, number)
    assert not Turn.objects.exists()

    label_again(team, number)
    team.take_in()
    plan = team.plan(task_of(team, number).pk)
    assert "without write access wrote its issue" in plan["landing_detail"] and team.forge.is_open(number)
    team.shop.merge(plan)
    team.take_in()
    assert "third" in team.shop.repo.files("main") and not team.forge.is_open(number)


@on_every_forge
@pytest.mark.slow
def test_a_writers_reply_answers_the_question(team):
    ask = f'grep -q "answer: Bl[u]e" "$PROMPT" && touch blue || echo "TENDRIL-QUESTION: Which colour, @owner? {TOKEN}"'
    number = team.labelled(ask)
    team.take_in()
    assert "Which colour" in comment_on(team, number) and "@owner" not in comment_on(team, number)
    team.forge.comment(number, "reader", "Red")
    team.take_in()
    assert Turn.objects.count() == 1
    team.forge.comment(number, "maintainer", "Blue")
    team.take_in()
    assert "blue" in team.shop.repo.files("main") and "Which colour" not in comment_on(team, number)


@pytest.mark.slow
def test_the_comment_has_no_logs_and_later_words_reach_the_agent(make_team):
    team = make_team(config=f"{LANDS}attempts = 1\n", gate=GATE, more="[intake]")
    number = team.labelled("touch broken")
    team.take_in()
    assert "tests: not passed" in comment_on(team, number) and "found the file" not in comment_on(team, number)

    team.forge.edit(number, "owner", body="$ rm broken; touch edited")
    team.forge.comment(number, "owner", "Also:\n$ touch commented")
    team.poll_issues()
    team.shop.tell(task_of(team, number).pk, "release")
    team.take_in()
    assert {"edited", "commented"} <= set(team.shop.repo.files("main"))


@on_every_forge
def test_closing_unlabelling_or_deleting_cancels_and_the_label_brings_back(team):
    numbers = closed, unlabelled, deleted, kept = [team.labelled() for _ in range(4)]
    team.poll_issues()
    team.forge.set_state(closed, "closed")
    team.forge.unlabel(unlabelled)
    team.forge.delete_issue(deleted)
    team.poll_issues()
    assert [task_of(team, number).status for number in numbers] == [*["cancelled"] * 3, "pending"]
    assert "Cancelled" in comment_on(team, closed)

    team.forge.set_state(closed, "open")
    team.forge.label(unlabelled)
    team.shop.change(task_of(team, kept).pk, status="cancelled")
    team.poll_issues()
    assert [task_of(team, number).status for number in numbers] == ["cancelled", "pending", "cancelled", "cancelled"]
    assert "Cancelled" in comment_on(team, kept) and Task.objects.count() == 4


@on_every_forge
def test_blockers_become_dependencies_and_one_without_a_task_is_waited_for(team):
    number = team.labelled()
    later, by_people = team.forge.file("maintainer", "Later"), team.forge.file("maintainer", "For people")
    team.forge.block(number, by=later)
    team.forge.block(number, by=by_people)
    team.take_in()
    assert set(task_of(team, number).dependencies) == {team.forge.issue_url(later), team.forge.issue_url(by_people)}
    assert not Turn.objects.exists()

    team.shop.change(task_of(team, number).pk, dependencies=[*task_of(team, number).dependencies, "by-hand"])
    team.forge.label(later)
    team.forge.set_state(by_people, "closed")
    team.poll_issues(later=60)
    assert task_of(team, number).dependencies == ["by-hand", task_of(team, later).pk]
    team.forge.set_state(later, "closed")  # somebody has done it by hand
    team.poll_issues()
    assert task_of(team, number).dependencies == ["by-hand"]


def test_an_issue_that_cannot_be_taken_says_why_and_holds_up_no_other(team):
    long, first, second = team.labelled("x" * 200_001), team.labelled(), team.labelled()
    team.forge.block(first, by=second)
    team.forge.block(second, by=first)
    team.poll_issues()
    assert "200,000 characters" in comment_on(team, long) and "200,000 characters" in troubles()
    assert "cycle" in comment_on(team, first) and Task.objects.count() == 2

    team.forge.edit(long, "maintainer", body="Short")
    team.forge.issues[first].blockers.clear()
    team.poll_issues(later=60)
    assert Task.objects.count() == 3 and not troubles() and not task_of(team, first).dependencies


@on("gitlab")
def test_gitlabs_confidential_words_stay_out(team, monkeypatch):
    open_one, secret, shown = team.labelled(), team.labelled(), team.forge.shown_issue
    team.forge.say(team.forge.issues[open_one], "maintainer", "Between us", more={"internal": True})
    monkeypatch.setattr(
        team.forge, "shown_issue", lambda issue: shown(issue) | {"confidential": issue.number == secret}
    )
    team.poll_issues()
    assert "Between us" not in Task.objects.get().description and "confidential" in comment_on(team, secret)


@pytest.mark.parametrize("record", ["in the labelling's second", "missing"])
def test_an_edit_that_cannot_be_placed_needs_the_label_again(team, record):
    number = team.labelled("touch first", by="reader")
    issue = team.forge.issues[number]
    if record == "missing":
        team.poll_issues()
        issue.updated_at = team.forge.now()
    else:
        issue.events.append((0, "body", "reader", issue.updated_at, None))
    issue.body = "Planted"
    team.poll_issues()
    assert "add it again" in comment_on(team, number) and not Task.objects.filter(description__contains="Planted")


@on("github", "gitlab")
def test_imported_words_are_not_their_importers(team, monkeypatch):
    """GitHub's fake stands in for Gitea, whose adapter reads the same replies."""
    marks, number, shown = {"imported": True, "original_author": "somebody"}, team.labelled(), team.forge.shown_issue
    team.forge.say(team.forge.issues[number], "owner", "Planted", more=marks)
    monkeypatch.setattr(team.forge, "shown_issue", lambda issue: shown(issue) | marks)
    team.poll_issues()
    assert "Planted" not in Task.objects.get().description and Task.objects.get().source == "outsider's issue"


def test_a_backlog_holds_up_no_cancellation_and_gets_its_comments_afterwards(team, monkeypatch):
    monkeypatch.setattr(polling, "BACKLOG", 1)
    monkeypatch.setattr(polling, "MOST_SPENT", 1)  # one visit for each poll
    first, *others = (team.labelled() for _ in range(4))
    polling.track_repositories()
    polling.work_next()
    assert task_of(team, first) and not team.forge.said(first)
    team.forge.unlabel(first)
    polling.work_next()
    assert Task.objects.get().status == "cancelled"
    team.poll_issues()
    team.poll_issues()
    assert all("Queued" in comment_on(team, number) for number in others)


def test_a_merge_that_closes_the_issue_first_cancels_nothing(make_team):
    team = make_team(more="[intake]")
    number = team.labelled("touch a")
    team.take_in()
    team.forge.squash(team.forge.prs[0])
    team.forge.set_state(number, "closed")
    team.take_in()
    assert task_of(team, number).status == "merged" and "Landed" in comment_on(team, number)


@pytest.mark.slow
def test_cancelling_closes_the_pull_request_and_the_label_reopens_it(make_team):
    team = make_team(more="[intake]")
    number = team.labelled("touch a")
    team.take_in()
    (pr,) = team.forge.prs
    team.forge.unlabel(number)
    team.take_in()
    assert pr.state == "closed" and "was cancelled" in pr.conversation[0]["body"]

    team.forge.label(number)
    team.take_in()
    assert (team.forge.prs, pr.state, task_of(team, number).status) == ([pr], "open", "pr_open")
    team.forge.unlabel(number)
    team.take_in()
    assert pr.state == "closed"
    pr.state = "open"  # a person wants it after all
    team.poll()
    team.poll()
    assert pr.state == "open"


def test_workers_that_poll_together_or_die_leave_one_task_and_one_comment(team, monkeypatch):
    def poll():
        polling.work_next()
        connection.close()

    def crash(*_):
        raise OSError("the worker died")

    numbers = [team.labelled()]
    polling.track_repositories()
    workers = [threading.Thread(target=poll) for _ in range(4)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, workers))
    for place in ((issue_tasks, "dependencies_for"), (status_comment, "publish")):
        numbers.append(team.labelled())
        with monkeypatch.context() as patch:
            patch.setattr(*place, crash)
            team.poll_issues()
    numbers.append(team.labelled())
    team.forge.lose_reply_to = "POST"
    team.poll_issues()
    team.poll_issues(later=60)
    Issue.objects.all().delete()  # as when the tasks are exported, and imported elsewhere
    team.poll_issues()
    assert Task.objects.count() == 4 and [len(team.forge.said(number)) for number in numbers] == [1] * 4


@on_every_forge
def test_a_wrong_token_or_label_is_named_and_loses_nothing(team, kind, settings):
    def doctor():
        (finding,) = doctor_forges.examine(Repository.objects.get())
        return str(finding)

    number, variable = team.labelled(), f"TENDRIL_{kind.upper()}_TOKEN"
    team.poll_issues()
    assert "accepts the token" in doctor()
    setattr(settings, variable, "a-wrong-token")
    team.poll_issues()
    assert f"Set {variable}" in troubles() and f"Set {variable}" in doctor() and Trouble.objects.shown()

    setattr(settings, variable, team.forge.variables[variable])
    team.poll_issues()
    assert not troubles()
    team.forge.delete_label()
    team.poll_issues()
    team.poll_issues(later=600)
    assert 'has no label "tendril"' in troubles() and 'has no label "tendril"' in doctor()
    assert task_of(team, number).status == "pending"


def test_a_forge_that_is_down_or_slow_is_named_once_that_lasts(team, monkeypatch):
    number, answer, go_on = team.labelled(), team.forge.answer, threading.Event()
    team.forge.next_replies = [team.forge.problem(503, "Down")]
    team.poll_issues()
    assert "answers 503" in troubles() and not Trouble.objects.shown()
    with monkeypatch.context() as patch:
        patch.setattr(api, "TIMEOUT_SECONDS", 0.05)
        patch.setattr(team.forge, "answer", lambda *request: go_on.wait() and answer(*request))
        team.poll_issues()
        go_on.set()
    assert "has not answered within" in troubles()
    team.poll_issues()
    assert task_of(team, number) and not troubles()


def test_no_issue_is_read_where_the_token_may_not_write(team):
    team.labelled()
    team.forge.permissions["bot"] = "read"
    team.poll_issues()
    assert "bot may not write to acme/shop" in troubles() and not Task.objects.exists()


@on("github", "gitlab")
def test_an_issue_is_taken_by_hand_without_intake(make_team, monkeypatch):
    def take(url):
        return team.shop.api.post("/api/v1/issues", {"url": url})

    monkeypatch.setattr(remote_calls, "ask", lambda _, function, **arguments: function(**arguments))
    team = make_team(config=LANDS)
    clones.open_clone(Repository.objects.get()).base()
    number = team.forge.file("maintainer", "By hand", "$ touch a")
    url = team.forge.issue_url(number)
    assert take(url).json() == take(f"{url}#note_1").json() == {"task": f"shop-{number}", "url": url}
    mistakes = (f"{url}9", url.replace("shop", "blog"), url.replace("issues", "pull"))
    assert [take(each).json()["code"] for each in mistakes] == [
        "ISSUE_NOT_FOUND",
        "REPOSITORY_NOT_FOUND",
        "NOT_AN_ISSUE",
    ]
    team.take_in()
    assert "Landed" in comment_on(team, number) and take(url).json()["code"] == "ISSUE_IS_CLOSED"
