"""The inbox, and settling what is in it, with a scripted agent on a real repository."""

import html
import re
import shlex
import subprocess
from pathlib import Path

from plans import jobs, pauses
from plans.dispatch import holds
from plans.drafting import proposals
from plans.models import Plan, Proposal
from plans.shown import version
from tasks import access, claims, creation, editing, prs, rows
from tasks.models import PullRequest, Task
from tendril.console import charts, inbox
from tendril.core.admin.display import url_for, url_of
from tendril.core.models import Event
from verification.models import Artifact, GateResult
from worktrees.models import SavedWork, Worktree

PLANNER = access.admin("planner")


def add_task(key, **fields):
    return creation.create({"id": key, "title": key, "status": "pending", **fields}, PLANNER)


def kinds():
    return [item.kind for item in inbox.items()]


def settle():
    for lane in (jobs.dispatch, jobs.runs, jobs.admissions, jobs.merges, jobs.dispatch):
        lane.drain()


def form_of(page):
    """What a browser would send for a page's form, untouched."""
    form = page.context["form"]
    values = {field.name: field.value() or "" for field in form}
    sent = {name: str(value).replace("\n", "\r\n") for name, value in values.items()}
    return sent | {f"initial-{name}": value for name, value in sent.items()} | {"seen": form.seen}


def test_a_key_lasts_as_long_as_the_need(operator):
    task = add_task("odd id?#_2F", hitl=True)
    [first] = inbox.items()
    editing.update(task.pk, {"hitlNotifiedAt": "2027-01-01T00:00:00Z", "note": "Which port?"}, PLANNER)
    assert [(item.key, item.reason) for item in inbox.items()] == [(first.key, "Which port?")]
    assert operator.get(first.url).status_code == 200
    operator.do(task, "clear_hitl", answer="Port 8080.")
    assert kinds() == []
    assert Task.objects.get().description == "## Question\n\nWhich port?\n\n## Answer from olga\n\nPort 8080."
    editing.update(task.pk, {"hitl": True}, PLANNER)
    assert [item.key == first.key for item in inbox.items()] == [False]


def test_the_oldest_comes_first_whatever_its_kind(make_factory, operator):
    factory = make_factory()
    add_task("broken")
    add_task("ask", hitl=True)
    factory.create()
    pause = pauses.pause_factory("test")
    claims.fail("broken", PLANNER, "No disk.")
    assert (kinds(), inbox.Inbox().count()) == (["hitl", "draft", "paused", "blocked"], 4)
    assert [item.kind for item in inbox.items(2)] == ["hitl", "draft"]
    operator.do(pause, "resume")
    operator.do(Task.objects.get(pk="broken"), "release")
    assert kinds() == ["hitl", "draft"]


def test_a_task_and_its_plan_are_one_item(make_factory, operator):
    factory = make_factory()
    add_task("answer", assignee="tendril")
    settle()
    assert [(item.kind, item.task_id) for item in inbox.items()] == [("review", "answer")]
    plan = Plan.objects.get()
    factory.repo.write({"answer": "my own edit\n"})
    operator.do(plan, "merge", commit=plan.commit)
    settle()
    assert [(item.kind, "answer" in item.reason) for item in inbox.items()] == [("stuck", True)]
    assert "Stuck" in operator.get("/admin/landing/entry/").text


def test_a_task_behind_a_cancelled_one_is_let_through(make_factory, operator):
    make_factory(top='land = "merge"')
    add_task("first", status="cancelled")
    task = add_task("second", assignee="tendril", dependencies=["first"])
    add_task("lost", assignee="tendril", repo="no/such")
    holds.explain_all()
    assert [(item.kind, item.can_pass) for item in inbox.items()] == [("held", True), ("held", False)]
    operator.do(task, "let_through")
    settle()
    assert Task.objects.get(pk="second").status == "merged"


def test_merge_consents_to_the_commit_that_was_shown(make_factory, operator):
    factory = make_factory("echo 42 > answer; echo more >> notes")
    factory.run()
    settle()
    plan = Plan.objects.get()
    shown, diff = operator.see(plan, "merge"), operator.see(plan, "comment")
    operator.do(plan, "comment", text="More notes.", path="notes", line=1)
    operator.do(plan, "revise")
    settle()
    assert "Its commit has changed" in operator.do(plan, "merge", **shown)
    assert "have changed" in operator.do(plan, "merge", seen="")
    refused = operator.do(plan, "comment", text="My long remark", path="notes", line=1, **diff)
    assert "Its commit has changed" in refused and "On notes:1 of an earlier commit: My long remark" in refused
    plan.refresh_from_db()
    assert plan.landing == ""
    operator.do(plan, "merge", commit=plan.commit)
    settle()
    assert (factory.repo.show("main", "notes"), Plan.objects.get().landing_by) == ("more\nmore", "olga")


def test_approval_is_for_the_text_that_was_shown(make_factory, operator):
    factory = make_factory()
    made = factory.create(description="\nTwo\nlines\n")
    plan = Plan.objects.get()
    seen = version(plan)
    factory.api.patch(f"/api/v1/plans/{made['id']}", {"title": "Something else"})
    assert "have changed since" in operator.do(plan, "start", seen=seen)
    operator.do(plan, "approve", seen=version(Plan.objects.get()))
    untouched = form_of(operator.get(url_for(Plan, "action", plan.pk, "edit")))
    operator.do(plan, "edit", **untouched | {"model": "small"})
    assert [*Plan.objects.values_list("state", "model", "description")] == [("Approved", "small", "\nTwo\nlines\n")]
    operator.do(plan, "run")
    assert "The plan is running" in operator.do(plan, "delete")
    operator.do(plan, "cancel")
    done = Event.objects.filter(subject_id=plan.pk, actor="olga").order_by("id").values_list("action", flat=True)
    assert ([*done], kinds()) == (["approved", "edited", "started", "failed"], [])


def test_a_protected_change_is_marked_and_has_no_merge_button_in_the_inbox(make_factory, operator):
    make_factory("echo 42 > answer; echo x > vault", top='protect = ["vault"]\nland = "merge"').run()
    settle()
    assert kinds() == ["protected"]
    assert "/do/merge/" not in operator.get("/admin/").text
    page = operator.get(url_of(Plan.objects.get())).text
    assert "/do/merge/" in page and ">Protected<" in page


def test_the_task_form_has_the_apis_rules_and_useful_defaults(make_factory, operator):
    make_factory()
    page = operator.get("/admin/tasks/task/add/")
    assert "will wait for a person" in page.text
    operator.post("/admin/tasks/task/add/", form_of(page) | {"id": "a", "title": "A", "dependencies": "b\r\n"})
    task = Task.objects.get()
    assert (task.assignee, task.repo, task.dependencies) == ("tendril", "local/shop", ["b"])
    cycle = operator.post("/admin/tasks/task/add/", {"id": "b", "title": "Kept", "dependencies": "a"}).text
    assert "would form a cycle" in cycle and 'value="Kept"' in cycle
    loaded = form_of(operator.get(url_for(Task, "action", "a", "edit")))
    editing.update("a", {"session": "meanwhile"}, PLANNER)
    operator.do(task, "edit", **loaded | {"title": "Renamed", "assignee": ""})
    assert [*Task.objects.values_list("title", "assignee", "session")] == [("Renamed", None, "meanwhile")]
    assert Event.objects.latest("id").detail["fields"] == ["assignee", "title"]


def test_bulk_actions_skip_what_they_do_not_apply_to(operator):
    for key, status in {"a": "blocked", "b": "merged"}.items():
        add_task(key, status=status)
    chosen = {"action": "release", "_selected_action": ["a", "b"], "index": 0}
    chosen |= re.findall(r'name="(seen-\w+)" value="([^"]+)"', operator.get("/admin/tasks/task/").text)
    assert "done for 1 of 2" in operator.post("/admin/tasks/task/", chosen, follow=True).text
    assert dict(Task.objects.values_list("pk", "status")) == {"a": "pending", "b": "merged"}


def test_a_release_is_for_the_claim_that_was_shown(operator):
    add_task("a")
    shown = claims.claim("a", PLANNER, "slow-bot")
    page = operator.see(shown, "release")
    claims.release("a", PLANNER)
    claims.claim("a", PLANNER, "quick-bot")
    operator.do(shown, "release", **page)
    assert Task.objects.get().claimed_by == "quick-bot"
    operator.do(shown, "release")
    assert Task.objects.get().claimed_by is None


def test_a_task_that_was_skipped_too_often_starts_afresh(operator):
    task = add_task("a")
    for _ in range(rows.SKIPS_THAT_BLOCK):
        claims.skip("a", PLANNER)
    assert kinds() == ["blocked"]
    operator.do(task, "release")
    assert (claims.skip("a", PLANNER).status, kinds()) == ("pending", [])


def test_a_blocked_pull_request_waits_until_it_is_unblocked(operator):
    pr, _ = prs.claim({"repo": "acme/shop", "prNumber": 7, "commitSha": "abc", "claimedBy": "bot"}, PLANNER)
    operator.do(pr, "release")
    assert (PullRequest.objects.get().claimed_by, kinds()) == (None, [])
    for _ in range(rows.SKIPS_THAT_BLOCK):
        prs.skip(pr.pk, PLANNER)
    [item] = inbox.items()
    assert (item.kind, item.title, item.since) == ("blocked_pr", "acme/shop#7", Event.objects.latest("id").at)
    assert "/do/unblock/" in operator.get("/admin/").text
    operator.do(pr, "unblock")
    assert (prs.skip(pr.pk, PLANNER).blocked, kinds()) == (False, [])
    prs.update(pr.pk, {"blocked": True, "state": "closed"}, PLANNER)
    assert kinds() == []


def test_an_agent_is_paused_by_name(operator):
    operator.post("/admin/plans/pause/add/", {"agent": "codex", "reason": "Too dear."})
    [item] = inbox.items()
    assert (item.title, pauses.factory()) == ("codex is paused", None)
    assert "/do/resume/" in operator.get("/admin/agents/").text


def test_a_proposal_is_edited_and_queued(make_factory, operator):
    make_factory().create("Goal")
    plan = Plan.objects.get()
    blank = {"description": "", "acceptance_criteria": [], "depends_on": []}
    Proposal.objects.create(plan=plan, tasks=[{"key": key, "title": key, **blank} for key in ("a", "b")])
    Plan.objects.update(waiting="PROPOSAL")
    assert kinds() == ["proposal"]
    url = url_for(Plan, "proposal", plan.pk)

    def load():
        return dict(re.findall(r'name="(seen|once)" value="([^"]+)"', operator.get(url).text))

    def send(*tasks, seen=None):
        fields = {f"form-{n}-{name}": value for n, task in enumerate(tasks) for name, value in task.items()}
        fixed = {"form-TOTAL_FORMS": len(tasks), "form-INITIAL_FORMS": 2, "queue": ""} | (seen or load())
        return operator.post(url, fields | fixed, follow=True).text

    a, b, c = ({"key": key, "title": key.upper()} for key in "abc")
    assert "form a cycle" in send(a | {"depends_on": "b"}, b | {"depends_on": "a"}, {})
    unreadable = send(a | {"key": "no spaces"}, b | {"title": "x" * 501})
    assert "A key is up to 40 letters" in unreadable and "the limit is 500" in unreadable

    early = load()
    proposals.edit(plan, "a colleague", [a, b | {"description": "Mind the VAT."}])
    refused = send(a | {"title": "My own title"}, b, seen=early)
    assert all(text in refused for text in ("changed since", "Mind the VAT.", 'value="My own title"'))
    assert not Task.objects.exists()

    late, last = load(), (a, b | {"DELETE": "on"}, c | {"depends_on": "a"})
    assert "2 tasks will wait for a person" in send(*last, seen=late)
    assert "sent twice" in send(*last, seen=late)
    assert 'value="Too late"' in send(a | {"title": "Too late"}, b, seen=early)
    assert dict(Task.objects.values_list("title", "dependencies")) == {"A": [], "C": ["goal.a"]}

    page = operator.get(url_of(plan)).text
    assert "See its tasks" in page and "/do/start/" not in page
    assert "would do their work twice" in operator.do(plan, "start")
    assert Plan.objects.get().state == "Icebox"


def test_a_visual_difference_is_shown_and_accepted(make_factory, operator, client):
    make_factory("echo 41 > answer", top="attempts = 1", files={"answer": "42\n"}).run()
    Plan.objects.update(waiting="VISUAL")  # the visual gate itself has tests of its own
    GateResult.objects.update(status="differs")
    images = {name: Artifact.objects.store(name.encode()) for name in ("before", "after", "difference")}
    shot = (
        Plan.objects.get().report.gates.get().screenshots.create(page="/", changed_pixels=9, fingerprint="f", **images)
    )
    plan = Plan.objects.get()
    assert kinds() == ["visual"]
    assert ">Differs<" in operator.get("/admin/verification/report/").text
    assert charts.over(7)["daily"][1].headline == "0%"
    sources = re.findall(r'<img src="([^"]+png)"', operator.get(url_of(plan)).text)
    assert [operator.get(source).content for source in sources] == [b"before", b"after", b"difference"]
    assert client.get(sources[0]).status_code == 302
    operator.do(plan, "accept", seen=version(plan))
    shot.refresh_from_db()
    assert (shot.accepted_by, Plan.objects.get().state) == ("olga", "Running")
    for url in (url_of(plan), url_of(plan.report), "/admin/verification/report/"):
        assert "Differs, accepted" in operator.get(url).text
    assert plan.title in operator.get("/admin/core/event/?kind=verification").text.partition("accepted")[2][:900]
    assert (plan.report.gates.get().status, charts.over(7)["daily"][1].headline) == ("differs", "100%")


def test_an_answer_reaches_the_agent_that_asked(make_factory, operator):
    factory = make_factory(
        "if grep -q 'Forty-two, please'; then echo 42 > answer; else echo 'TENDRIL-QUESTION: How much?'; fi"
    )
    factory.run()
    assert [(item.kind, item.reason) for item in inbox.items()] == [("question", "How much?")]
    operator.do(Plan.objects.get(), "answer", text="Forty-two, please")
    settle()
    assert kinds() == ["review"]


def test_a_worktree_is_removed_and_its_work_can_be_restored(make_factory, operator):
    factory = make_factory()
    made = factory.api.post("/api/v1/worktrees", {"branch": "spike"}).json()
    Path(made["path"], "idea").write_text("Keep me")
    operator.do(Worktree.objects.get(branch="spike"), "delete")
    assert not Path(made["path"]).exists()
    shown = re.search(r'class="copy"><code>([^<]+)', operator.get(url_of(SavedWork.objects.get())).text)[1]
    command = shlex.split(html.unescape(shown))
    subprocess.run(command, check=True)
    assert factory.repo.show(command[-2], "idea") == "Keep me"


def test_a_repository_is_registered_and_shows_its_config_error(signed_in, repo):
    boss = signed_in("administrator")
    assert "There is no folder" in boss.post("/admin/worktrees/repository/add/", {"source": repo.path / "no"}).text
    repo.commit({".tendril.toml": "colour = 1"})
    page = boss.post("/admin/worktrees/repository/add/", {"source": repo.path}, follow=True).text
    assert "Nothing runs until" in page and "colour" in page
