"""Every action of every admin refuses a stale page, and is done once however often it is sent.

The actions come from the admin's registry, so a new one fails here until it has a case.
"""

import html
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import partial

import pytest
from django.apps import apps
from django.contrib import admin
from django.contrib.auth.models import User
from django.utils import timezone
from django.utils.html import strip_tags

from plans import editing, jobs, pauses, previews
from plans.models import ParentLink, Plan, Preview, Proposal
from plans.standing import NEEDS_A_PERSON
from tasks import access, claims, creation, prs
from tendril.core.admin.display import url_for
from tendril.core.auth import oauth_clients, tokens
from tests.support.repos import Repo, make_repo
from tests.support.transactions import undone_afterwards
from verification.models import Flake
from worktrees import remote_calls
from worktrees.models import Repository, Worktree

TYPED = "What I typed with care"
PASSWORD = "a long enough password"
COLLEAGUE = access.admin("colleague")
NOT_COMPARED = ("sessions.Session", "core.Receipt")


@dataclass(frozen=True)
class Case:
    row: Callable[[], object]  # makes one to which the action applies
    meanwhile: Callable[[object], object]  # what a colleague does after the page is loaded
    typed: dict = field(default_factory=dict)

    def typing(self, **typed):
        return replace(self, typed=typed)

    def overtaken_by(self, **values):
        return replace(self, meanwhile=changing(**values))


def changing(**values):
    return lambda row: type(row).objects.filter(pk=row.pk).update(**values)


def put(row, **values):
    changing(**values)(row)
    return type(row).objects.get(pk=row.pk)


def the_plan():
    return Plan.objects.get(title="Find the answer")


def plan(standing="held", waiting="REVIEW", having=lambda plan: None, **values):
    """The one plan that has really run, put where the action needs it. Meanwhile it moves, and comes back."""

    def make():
        since = timezone.now() if waiting in NEEDS_A_PERSON else None
        row = put(the_plan(), standing=standing, waiting=waiting, needs_person_since=since, **values)
        having(row)
        return row

    return Case(make, changing(moved_at=timezone.now() + timedelta(seconds=1)))


def a_proposal(plan):
    Proposal.objects.create(plan=plan, tasks=[{"key": "a", "title": "A"}])


def a_comment(plan):
    return editing.annotate(plan, "boss", text="Use Decimal.")


def a_child(plan):
    child = editing.create(plan.repository, "test", title="Built on it")
    ParentLink.objects.create(parent=plan, child=child, repository=plan.repository)


def a_difference(plan):
    plan.report.gates.update(status="differs")


def task(**values):
    def make():
        return put(creation.create({"id": "T", "title": "T", "status": "pending"}, COLLEAGUE), note="Why?", **values)

    return Case(make, changing(title="Something else"))


def claimed_task():
    return claims.claim(task().row().pk, COLLEAGUE, "slow-bot")


def claimed_again(task):
    claims.release(task.pk, COLLEAGUE)
    claims.claim(task.pk, COLLEAGUE, "quick-bot")


def pull_request(**values):
    claim = {"repo": "acme/shop", "prNumber": 7, "commitSha": "abc", "claimedBy": "bot"}
    return put(prs.claim(claim, COLLEAGUE)[0], **values)


def flaky_report():
    report = the_plan().report
    report.gates.update(flaky=True, flaky_tests=["test_cart"])
    Flake.objects.create(repository=report.repository, gate="tests", test="test_cart", tree=report.tree)
    return report


def schedule():
    return Repository.objects.get().schedules.create(name="weekly", cron="0 3 * * 1", timezone="UTC", title="Update")


def idle_repository():
    plan("icebox", "").row()
    Worktree.objects.filter(branch="spike").delete()
    return Repository.objects.get()


def person(**values):
    return Case(lambda: User.objects.create_user("ada", **values), changing(last_name="Lovelace"))


def cases(spare_repo, moved_repo):
    draft, approved = plan("draft", "APPROVAL"), plan("approved", "RUN")
    given_up = plan("rejected", "TURNED_DOWN", a_child)
    comment = Case(lambda: a_comment(the_plan()), changing(text="Use cents."))
    repository = Case(idle_repository, changing(source="/somewhere/else"))
    token = Case(lambda: tokens.mint(actor="test", agent_id="bot")[0], changing(label="The payroll's"))
    client = Case(
        lambda: oauth_clients.create("App", scopes=["plans:read"], actor="test")[0],
        lambda client: oauth_clients.set_scopes(client, ["worktrees:read"], actor="colleague"),
    )
    return {
        "Plan.add": {"title": TYPED, "repository": Repository.objects.get().pk},
        "Plan.new/branch": {"from_branch": "teammate", "repository": Repository.objects.get().pk},
        "Plan.start": draft.overtaken_by(description="Drop the orders table."),
        "Plan.approve": draft.overtaken_by(description="Drop the orders table."),
        "Plan.run": approved,
        "Plan.run_with": approved.typing(profile="strict"),
        "Plan.retry": plan("rejected", "REJECTED"),
        "Plan.cancel": plan("queued", "QUEUE", landing_by="colleague", queued_at=timezone.now()),
        "Plan.icebox": draft,
        "Plan.draft": draft,
        "Plan.split": draft,
        "Plan.discard": replace(
            plan("draft", "PROPOSAL", a_proposal), meanwhile=lambda plan: Proposal.objects.update(tasks=[])
        ),
        "Plan.answer": plan("failed", "QUESTION", failure_code="NEEDS_ANSWER", detail="May I add an index?")
        .overtaken_by(detail="May I drop the orders table?")
        .typing(text=TYPED),
        "Plan.accept": plan("failed", "VISUAL", a_difference, failure_code="GATES_FAILED"),
        "Plan.comment": plan().overtaken_by(commit="1" * 40).typing(text=TYPED, path="answer", line=1),
        "Plan.revise": replace(plan(having=a_comment), meanwhile=a_comment),
        "Plan.merge": plan().overtaken_by(commit="1" * 40),
        "Plan.reject": plan().typing(reason=TYPED),
        "Plan.redo": given_up,
        "Plan.drop": given_up,
        "Plan.verify": plan(),
        "Plan.checkout": plan(),
        "Plan.preview": plan().overtaken_by(commit="1" * 40),
        "Plan.stop_preview": replace(
            plan(having=lambda plan: previews.start(plan, "test")),
            meanwhile=lambda plan: Preview.objects.update(commit="1" * 40),
        ),
        "Plan.revert": plan("merged", "", landed_commit="2" * 40).typing(reason=TYPED),
        "Plan.edit": draft.overtaken_by(description="What an agent wrote.").typing(description=TYPED),
        "Plan.delete": draft,
        "Annotation.edit": comment.typing(text=TYPED),
        "Annotation.delete": comment,
        "Pause.add": {"reason": TYPED},
        "Pause.resume": Case(lambda: pauses.pause_factory("test"), changing(reason="The database is being moved.")),
        "Schedule.run": Case(schedule, changing(description="Major versions too.")),
        "Report.accept_flakes": Case(flaky_report, lambda report: report.gates.update(flaky_tests=["test_tax"])),
        "Task.add": {"title": TYPED},
        "Task.clear_hitl": task(hitl=True).overtaken_by(note="May I drop the orders table?").typing(answer=TYPED),
        "Task.release": Case(claimed_task, claimed_again),
        "Task.let_through": task(assignee="tendril", waiting_code="CANCELLED_DEPENDENCY"),
        "Task.hand_over": task(),
        "Task.edit": task().typing(title=TYPED),
        "Task.complete": task(),
        "Task.cancel": task(),
        "Task.reopen": task(status="cancelled"),
        "Task.delete": task(),
        "PullRequest.release": Case(pull_request, changing(claimed_by="quick-bot")),
        "PullRequest.unblock": Case(lambda: pull_request(blocked=True), changing(blocked_reason="It leaks a key.")),
        "Repository.add": {"source": spare_repo.path},
        "Repository.move": repository.typing(source=moved_repo.path),
        "Repository.delete": repository,
        "Worktree.delete": Case(lambda: Worktree.objects.get(branch="spike"), changing(path="/somewhere/else")),
        "Token.add": {"agent_id": "bot"},
        "Token.edit": token.typing(label=TYPED),
        "Token.revoke": token,
        "OAuthClient.add": {"name": TYPED, "scopes": ["plans:read"]},
        "OAuthClient.scopes": client.typing(scopes=["plans:write"]),
        "OAuthClient.delete": client,
        "User.add": {"username": "ada", "role": "viewer", "password": PASSWORD},
        "User.role": person().typing(role="operator"),
        "User.password": person().typing(password=PASSWORD),
        "User.disable": person(),
        "User.enable": person(is_active=False),
    }


def registered():
    """Each action by the name of its case, with its model."""
    for model, model_admin in admin.site._registry.items():
        adds = {f"new/{name}": action for name, action in model_admin.other_adds.items()}
        for name, action in ({"add": model_admin.add} | adds | model_admin.page_actions).items():
            if action:
                yield f"{model.__name__}.{name}", (model, action)


def everything():
    models = (model for model in apps.get_models(include_auto_created=True) if model._meta.label not in NOT_COMPARED)
    return {model._meta.label: list(model._base_manager.order_by("pk").values_list()) for model in models}


def filled_in(page, typed):
    """What a browser would send of the page's form."""
    form = page.context["form"]
    values = {field.name: field.value() for field in form}
    sent = {name: value for name, value in values.items() if value not in (None, False)}
    sent |= {f"initial-{name}": value for name, value in sent.items()}
    return sent | dict(re.findall(r'name="(seen|once)" value="([^"]*)"', page.text)) | typed


def on_its_page(person, model, name, row, typed):
    url = url_for(model, "action", row.pk, name) if row else f"{url_for(model, 'changelist')}{name}/"
    sent = filled_in(person.get(url), typed)
    return lambda: html.unescape(person.post(url, sent, follow=True).text)


def in_its_list(person, model, name, row, typed):
    url = url_for(model, "changelist")
    hidden = re.findall(r'name="(once|seen-[^"]+)" value="([^"]*)"', person.get(url).text)
    sent = dict(hidden) | {"action": name, "_selected_action": [row.pk], "index": 0, "confirmed": "yes"}
    return lambda: html.unescape(person.post(url, sent, follow=True).text)


def check_stale(load, case):
    row = case.row()
    send = load(row, case.typed)
    case.meanwhile(row)
    before = everything()
    reply = send()
    assert "changed since you saw it" in reply
    assert everything() == before
    return reply


def check_twice(load, row, typed):
    send = load(row, typed)
    before = everything()
    first = send()
    done = everything()
    assert done != before, " ".join(strip_tags(first.partition("</nav>")[2]).split())[:600]
    send()
    assert everything() == done


@pytest.mark.slow
def test_every_action_refuses_a_stale_page_and_is_done_once(make_factory, signed_in, tmp_path, subtests, monkeypatch):
    # No worker could see this test's transactions, so what a host is asked to do is done here.
    monkeypatch.setattr(remote_calls, "ask_slow", lambda host, work, **given: work(**given, should_stop=lambda: False))
    factory = make_factory(top='preview = "true"')
    factory.run()
    jobs.admissions.drain()
    factory.repo.git("branch", "teammate", the_plan().commit)
    factory.api.post("/api/v1/worktrees", {"branch": "spike"})
    boss, actions = signed_in("administrator", "boss"), dict(registered())
    factory.repo.git("clone", "--mirror", factory.repo.path, tmp_path / "moved")
    every_case = cases(make_repo(tmp_path / "spare"), Repo(tmp_path / "moved"))
    assert set(every_case) == set(actions)

    for key, case in every_case.items():
        (model, action), name = actions[key], key.partition(".")[2]
        for place in (on_its_page, in_its_list) if action.bulk else (on_its_page,):
            load = partial(place, boss, model, name)
            with subtests.test(f"{key} {place.__name__}"):
                if isinstance(case, dict):  # it adds a row, and so rests on none
                    with undone_afterwards():
                        check_twice(load, None, case)
                    continue
                with undone_afterwards():
                    reply = check_stale(load, case)
                    assert TYPED in reply or TYPED not in case.typed.values() or place is in_its_list
                with undone_afterwards():
                    check_twice(load, case.row(), case.typed)
