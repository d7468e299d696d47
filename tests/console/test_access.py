"""Who may do what, and how a change must arrive."""

import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.contrib import admin
from django.contrib.auth.models import User
from django.http import HttpResponse
from django.test import Client
from django.utils import timezone
from oauth2_provider.models import AccessToken

from benchmarks import made_up
from plans import pauses
from plans.models import Annotation, Plan
from tasks.models import Task
from tendril.console import guards
from tendril.console.roles import OPERATOR
from tendril.core.admin.display import url_for, url_of
from tendril.core.admin.model_admin import ActionAdmin
from tendril.core.auth import oauth_clients, scopes, tokens
from tendril.core.models import Event, OAuthClient, Token
from worktrees.models import Repository

PASSWORD = "a long enough password"


@pytest.fixture
def changes(db):
    """The address of everything that changes something, by the kind of row."""
    made_up.fill(20, 20)
    Annotation.objects.create(plan=Plan.objects.first(), text="A comment", author="somebody")
    Repository.objects.first().schedules.create(name="weekly", cron="0 3 * * 1", timezone="UTC", title="Update")
    pauses.pause_factory("test")
    oauth_clients.create("App", scopes=["plans:read"], actor="test")
    User.objects.create_user("somebody")
    found = {}
    for model, model_admin in admin.site._registry.items():
        urls = [url_for(model, "action", model.objects.first().pk, name) for name in model_admin.page_actions]
        urls += [f"{url_for(model, 'changelist')}new/{name}/" for name in model_admin.other_adds]
        found[model.__name__] = urls + [url_for(model, "add")] * bool(model_admin.add)
    return found


def flat(changes):
    return [url for urls in changes.values() for url in urls]


def test_no_model_has_djangos_own_forms():
    assert [
        model for model, model_admin in admin.site._registry.items() if not isinstance(model_admin, ActionAdmin)
    ] == []


def test_a_viewer_changes_nothing_and_sees_no_buttons(changes, signed_in):
    viewer = signed_in("viewer")
    before = Event.objects.count()
    assert {viewer.post(url).status_code for url in flat(changes)} == {403}
    viewer.post("/admin/tasks/task/", {"action": "cancel", "_selected_action": ["T0-0"], "index": 0})
    assert viewer.post(made_up.pages()["proposal"], {"queue": ""}).status_code == 403
    assert Event.objects.count() == before
    for url in ("/admin/", "/admin/agents/", "/admin/tasks/task/T0-0/change/"):
        assert "/do/" not in viewer.get(url).text


def test_an_operator_leaves_access_and_repositories_alone(changes, operator):
    for kind in ("Token", "OAuthClient", "User", "Repository"):
        assert {operator.post(url).status_code for url in changes[kind]} == {403}
    assert operator.get("/admin/core/token/").status_code == 403
    assert {name for names in scopes.PERMISSIONS.values() for name in names} <= OPERATOR


def test_only_an_administrator_reads_the_audit_trail_of_access(changes, operator, signed_in):
    def kinds(person):
        return {event.subject_type for event in person.get("/admin/core/event/").context["cl"].result_list}

    tokens.mint(actor="test", label="payroll")
    minted = Event.objects.latest("id")
    assert kinds(signed_in("administrator")) - kinds(operator) == {"token", "client", "user"}
    assert operator.get(url_of(minted)).status_code == 404


def test_a_change_needs_a_post_with_its_csrf_token(changes, signed_in):
    person = signed_in("administrator", enforce_csrf_checks=True)
    before = Event.objects.count()
    assert {person.get(url).status_code for url in flat(changes)} == {200}
    assert {person.post(url).status_code for url in flat(changes)} == {403}
    assert "reload the page" in person.post(flat(changes)[0]).text
    assert Event.objects.count() == before


def test_every_page_asks_for_a_sign_in_and_a_role(changes, client):
    plan = "/admin/plans/plan/{}/".format(changes["Plan"][0].split("/")[4])
    urls = [
        *made_up.pages().values(),
        *(plan + part for part in ("pulse/", "log/", "log.txt", "diff/", "diff.txt")),
    ]
    assert all(client.get(url).url.startswith("/admin/login/") for url in urls)
    client.force_login(User.objects.create_user("new", is_staff=True))
    assert "no role yet" in client.get("/admin/").text
    assert {client.get(url).status_code for url in urls if url.partition("?")[0] != "/admin/"} == {403}


def test_a_repositorys_login_is_neither_shown_nor_a_filter(changes, signed_in):
    Repository.objects.update(login="deploy:hunter2")
    viewer = signed_in("viewer")
    assert "hunter2" not in viewer.get(url_of(Repository.objects.first())).text
    assert viewer.get("/admin/worktrees/repository/?login__startswith=deploy").status_code == 400


def test_failed_sign_ins_are_throttled_and_good_ones_are_not(db, monkeypatch):
    monkeypatch.setattr("django_ratelimit.core._get_window", lambda value, period: 2**40)  # no window ends mid-test
    User.objects.create_user("ada", password=PASSWORD, is_staff=True)

    def attempt(password, address="10.0.0.1"):
        return Client(REMOTE_ADDR=address).post("/admin/login/", {"username": "ada", "password": password})

    assert {attempt(PASSWORD).status_code for _ in range(12)} == {302}
    assert [attempt("wrong").status_code for _ in range(11)] == [200] * 10 + [429]
    refused = attempt(PASSWORD)
    assert (refused.status_code, int(refused["Retry-After"]) > 0) == (429, True)
    assert attempt(PASSWORD, "10.0.0.2").url == "/admin/"


def test_guesses_sent_together_are_throttled_too(db, rf, monkeypatch):
    monkeypatch.setattr("django_ratelimit.core._get_window", lambda value, period: 2**40)

    def wrong_password(request):
        time.sleep(0.02)  # as checking one takes a while
        return HttpResponse()

    guesses = [rf.post("/admin/login/", {"username": "eve"}, REMOTE_ADDR="10.0.0.3") for _ in range(30)]
    with ThreadPoolExecutor(len(guesses)) as pool:
        replies = pool.map(guards.throttle_sign_in(wrong_password), guesses)
    assert Counter(reply.status_code for reply in replies) == {200: 10, 429: 20}


def test_an_administrator_adds_a_person_and_changes_their_role(signed_in, client):
    boss = signed_in("administrator", "boss")
    boss.post("/admin/auth/user/add/", {"username": "ada", "password": PASSWORD, "role": "viewer"})
    assert client.login(username="ada", password=PASSWORD)
    assert client.get("/admin/tasks/task/add/").status_code == 403
    ada = User.objects.get(username="ada")
    boss.do(ada, "role", role="operator")
    assert client.get("/admin/tasks/task/add/").status_code == 200
    boss.do(ada, "disable")
    assert client.get("/admin/").status_code == 302
    assert [*Event.objects.filter(subject_id="ada", actor="boss").order_by("id").values_list("action", flat=True)] == [
        *("added", "role_changed", "disabled")
    ]
    assert "lock you out" in boss.do(User.objects.get(username="boss"), "disable")
    for name, password, problem in (
        ("tendril", PASSWORD, "is taken"),
        ("ada", PASSWORD, "is taken"),
        ("b", "x", "short"),
    ):
        assert (
            problem
            in boss.post("/admin/auth/user/add/", {"username": name, "password": password, "role": "viewer"}).text
        )


def test_a_token_is_shown_once_and_can_be_revoked(signed_in, client):
    boss = signed_in("administrator")
    assert "Either name an agent" in boss.post("/admin/core/token/add/", {"label": "oops"}).text
    assert "Null characters" in boss.post("/admin/core/token/add/", {"agent_id": "bot", "repos": "a/\0"}).text
    shown = boss.post("/admin/core/token/add/", {"agent_id": "bot", "repos": "acme/shop\r\n"})
    raw, token = re.search(r"<code>(\w{64})</code>", shown.text)[1], Token.objects.get()
    assert "no-store" in shown["Cache-Control"]
    assert (token.repos, token.is_admin) == (["acme/shop"], False)
    assert client.get("/tasks", headers={"Authorization": f"Bearer {raw}"}).status_code == 200
    assert raw not in boss.do(token, "revoke")
    assert client.get("/tasks", headers={"Authorization": f"Bearer {raw}"}).status_code == 401


def test_an_oauth_client_is_registered_narrowed_and_removed(signed_in):
    boss = signed_in("administrator")
    shown = boss.post("/admin/core/oauthclient/add/", {"name": "CI", "scopes": ["plans:read", "plans:write"]})
    assert "Client secret" in shown.text
    boss.do(OAuthClient.objects.get(), "scopes", scopes=["plans:read"])
    assert OAuthClient.objects.get().scopes == ["plans:read"]
    boss.do(OAuthClient.objects.get(), "delete")
    assert not OAuthClient.objects.exists()


def test_an_action_never_redirects_to_another_host(changes, operator):
    seen = operator.see(Task.objects.get(pk="T0-0"), "clear_hitl")
    reply = operator.post("/admin/tasks/task/T0-0/do/clear_hitl/", seen | {"next": "https://elsewhere.invalid/"})
    assert reply.url == "/admin/tasks/task/T0-0/change/"


def test_a_password_that_is_reset_ends_the_persons_oauth_tokens(signed_in):
    ada, bob = (User.objects.create_user(name, is_staff=True) for name in ("ada", "bob"))
    for person in (ada, bob):
        AccessToken.objects.create(user=person, token=person.username, expires=timezone.now())

    signed_in("administrator").do(ada, "password", password=PASSWORD)

    assert [token.user for token in AccessToken.objects.all()] == [bob]


def test_a_bulk_action_refuses_an_id_of_the_wrong_kind(operator):
    chosen = {"action": "resume", "_selected_action": ["x"], "index": 0}

    assert operator.post("/admin/plans/pause/", chosen).status_code == 400
