"""What the console says of tasks, PR records and tokens."""

import pytest
from django.utils import timezone

from plans import editing
from plans.models import Plan
from tasks.models import PullRequest, Task
from tendril.core.admin.display import url_for
from tendril.core.models import Token
from worktrees.models import Repository

PR = {"repo": "acme/shop", "prNumber": 41, "commitSha": "abc"}


def listed(person, model=Task, **query):
    return sorted(str(row.pk) for row in person.get(url_for(model, "changelist"), query).context["cl"].result_list)


def test_a_blocked_task_with_no_holder_is_released_and_says_what_it_still_waits_for(operator, add):
    add("a", status="blocked", dependencies=["first"])
    page = operator.do(Task.objects.get(), "release")
    assert Task.objects.get().status == "pending"
    assert "released. It depends on first, which does not exist." in page


def test_tendrils_task_is_not_called_ready_while_it_cannot_start(api, add):
    add("first", status="cancelled")
    add("a", assignee="tendril", dependencies=["first"])
    assert "first, which was cancelled" in api.get("/tasks/a/why").json()["reasons"][0]
    api.post("/tasks/a/let-through")
    assert "no worker is running" in api.get("/tasks/a/why").json()["reasons"][0]


def test_a_heartbeat_does_not_outdate_a_page(operator, ann, add):
    add("a")
    ann.post("/tasks/a/claim")
    page = operator.see(Task.objects.get(), "cancel")
    ann.post("/tasks/a/heartbeat")
    operator.do(Task.objects.get(), "cancel", **page)
    assert Task.objects.get().status == "cancelled"
    operator.do(Task.objects.get(), "reopen")
    assert Task.objects.get().status == "pending"


def test_an_answer_to_an_earlier_question_is_refused_and_kept(operator, api, add):
    add("a", hitl=True, note="May I add a column?")
    old_page = operator.see(Task.objects.get(), "clear_hitl")
    api.patch("/tasks/a", {"note": "May I drop the orders table?"})
    page = operator.do(Task.objects.get(), "clear_hitl", answer="Yes, go ahead", **old_page)
    assert Task.objects.get().hitl and "Yes, go ahead" in page and "drop the orders table" in page


def test_a_release_does_not_end_a_newer_claim_on_a_pr(operator, ann, bob):
    ann.post("/prs/claim", PR)
    old_page = operator.see(PullRequest.objects.get(), "release")
    bob.post("/prs/claim", PR | {"commitSha": "def"})
    operator.do(PullRequest.objects.get(), "release", **old_page)
    assert PullRequest.objects.get().claimed_by == "bob"


def test_a_wrong_value_is_explained_beside_its_field(operator):
    sent = {"title": "t", "repo": "shop", "branch": "x" * 501, "dependencies": f"a\n{'y' * 256}"}
    assert operator.post(url_for(Task, "add"), sent).context["form"].errors == {
        "repo": ["Expected org/repo, such as acme/shop."],
        "branch": ["At most 500 characters are allowed."],
        "dependencies": ["Line 2: at most 255 characters are allowed."],
    }


def test_the_filters_leave_nothing_out(operator, add):
    shop = Repository.objects.create(name="acme/shop", source="/nowhere")
    add("asks", repo=None, status="blocked", assignee="tendril")
    add("hitl", hitl=True)
    add("new", repo=None)
    add("shut", status="done", hitl=True, repo="acme/web")
    plan = editing.create(shop, "test", title="Asks")
    Plan.objects.filter(pk=plan.pk).update(task="asks", waiting="QUESTION", needs_person_since=timezone.now())
    assert listed(operator, state="open") == listed(operator, repo="acme/shop") == ["asks", "hitl", "new"]
    assert listed(operator, state="hitl") == ["asks", "hitl"]
    Repository.objects.create(name="acme/web", source="/elsewhere")
    assert (listed(operator, repo="acme/shop"), listed(operator, repo="acme/web")) == (["asks", "hitl"], ["shut"])


@pytest.mark.parametrize("search", ["41", "#41", "acme/shop#41", "https://github.com/acme/shop/pull/41"])
def test_a_pull_request_is_found_by_its_number(operator, ann, add, search):
    wanted = ann.post("/prs/claim", PR).json()["id"]
    ann.post("/prs/claim", PR | {"prNumber": 410})
    add("a", pr=41)
    add("b", pr=410)
    assert (listed(operator, PullRequest, q=search), listed(operator, q=search)) == ([wanted], ["a"])


def test_a_team_token_is_minted_once_however_often_its_page_is_reloaded(signed_in):
    person, form = signed_in("administrator"), {"agent_id": "dev", "repos": "acme/shop", "team": "on", "once": "1"}
    assert "Copy it now" in person.post(url_for(Token, "add"), form).text
    assert "is kept nowhere" in person.post(url_for(Token, "add"), form, follow=True).text
    assert Token.objects.values_list("team", "clears_hitl").get() == (True, False)
