import pytest
from django.contrib.auth.models import User

from tendril.core import home
from tendril.core.auth import bootstrap, callers, tokens
from tendril.core.errors import Invalid, NotFound
from tendril.core.models import Event, Token

pytestmark = pytest.mark.django_db

CALLS = [
    ("GET", "/api/v1/things/x"),
    ("POST", "/api/v1/things"),
    ("DELETE", "/api/v1/things/x"),
    ("GET", "/queue"),
    ("GET", "/api/v1/forgotten"),
]


@pytest.mark.parametrize(
    ("powers", "statuses"),
    [
        ({}, [200, 200, 204, 200, 200]),
        ({"agent_id": "a"}, [403, 403, 403, 200, 403]),
        ({"agent_id": "a", "scopes": ["plans:read"]}, [200, 403, 403, 200, 403]),
        ({"scopes": ["plans:write"]}, [403, 200, 403, 403, 403]),
        ({"scopes": ["worktrees:read", "worktrees:write"]}, [403, 403, 403, 403, 403]),
        ({"scopes": []}, [403, 403, 403, 403, 403]),
    ],
)
def test_who_may_call_what(web_for, powers, statuses):
    client = web_for(**powers)
    assert [client.request(*call).status_code for call in CALLS] == statuses


def test_the_admin_token_works_on_both_apis(bearing):
    client = bearing(home.secret("TENDRIL_ADMIN_TOKEN"))
    assert client.get("/api/v1/things/x").json()["caller"] == "admin"
    assert client.get("/queue").status_code == 200


@pytest.mark.parametrize("header", [b"", b"Bearer", b"Bearer ", b"Bearer wrong", b"Basic YTpi"])
def test_a_missing_or_unknown_token_is_401(bearing, header):
    reply = bearing().get("/queue", headers={"Authorization": header})
    assert reply.status_code == 401
    assert reply.headers["WWW-Authenticate"].startswith("Bearer")


def test_an_edit_and_a_revocation_hold_from_the_next_request(bearing):
    token, raw = tokens.mint(actor="ada", agent_id="a")
    client = bearing(raw)
    assert client.get("/queue").json() == {"agent": "a", "repos": None}
    tokens.edit(token.pk, actor="ada", agent_id="b", repos=["acme/shop"])
    assert client.get("/queue").json() == {"agent": "b", "repos": ["acme/shop"]}
    revoked_at = tokens.revoke(token.pk, actor="ada").revoked_at
    assert client.get("/queue").json()["code"] == "INVALID_TOKEN"
    assert tokens.revoke(token.pk, actor="ada").revoked_at == revoked_at
    assert [event.action for event in Event.objects.order_by("pk")] == ["minted", "edited", "revoked"]


def test_the_secret_is_not_stored():
    _, raw = tokens.mint(actor="ada")
    assert raw not in str([*Token.objects.values(), *Event.objects.values()])
    assert callers.identify(Token.objects.get().hash) is None


def test_no_edit_makes_an_admin_token():
    agent, _ = tokens.mint(actor="ada", agent_id="a")
    for empty in (None, "", " "):
        with pytest.raises(Invalid, match="agentId"):
            tokens.edit(agent.pk, actor="ada", agent_id=empty)
    assert tokens.edit(agent.pk, actor="ada", label="new").agent_id == "a"
    scoped, raw = tokens.mint(actor="ada", scopes=["plans:read"])
    tokens.edit(scoped.pk, actor="ada", scopes=None)
    assert not callers.identify(raw).is_admin


def test_bad_tokens_are_refused():
    for powers in ({"agent_id": ""}, {"agent_id": "tendril"}, {"scopes": ["everything"]}, {"repos": ["acme/shop"]}):
        with pytest.raises(Invalid):
            tokens.mint(actor="ada", **powers)
    assert not Token.objects.exists()
    with pytest.raises(NotFound):
        tokens.revoke("missing", actor="ada")
    token, _ = tokens.mint(actor="ada")
    tokens.revoke(token.pk, actor="ada")
    with pytest.raises(Invalid, match="revoked"):
        tokens.edit(token.pk, actor="ada", label="late")


def test_the_seed_token_is_an_admin_until_revoked(settings):
    settings.TASK_STORE_SEED_ADMIN_TOKEN = "seed-secret"
    bootstrap.prepare()
    assert callers.identify("seed-secret").is_admin
    tokens.revoke(Token.objects.get().pk, actor="ada")
    bootstrap.prepare()
    assert callers.identify("seed-secret") is None


def test_the_admin_password_follows_its_variable_and_is_hashed_once(monkeypatch):
    for password in ("first", "second"):
        monkeypatch.setenv("TENDRIL_ADMIN_PASSWORD", password)
        bootstrap.prepare()
        admin = User.objects.get(username="admin", is_superuser=True, is_staff=True)
        assert admin.check_password(password)
    monkeypatch.setattr(bootstrap, "check_password", lambda *_: pytest.fail("hashed again"))
    bootstrap.prepare()
    assert User.objects.get().password == admin.password


def test_another_hosts_start_keeps_the_admin_signed_in(settings, tmp_path):
    bootstrap.prepare()
    hashed = User.objects.get().password
    settings.TENDRIL_HOME = tmp_path
    bootstrap.prepare()
    assert User.objects.get().password == hashed


def test_a_password_that_admin_chose_lasts_until_another_is_configured(monkeypatch, settings, tmp_path):
    monkeypatch.setenv("TENDRIL_ADMIN_PASSWORD", "configured")
    bootstrap.prepare()
    assert not bootstrap.admin_has_own_password()
    admin = User.objects.get()
    admin.set_password("chosen")
    admin.save()
    bootstrap.prepare()
    settings.TENDRIL_HOME = tmp_path  # another host
    bootstrap.prepare()
    assert User.objects.get().check_password("chosen") and bootstrap.admin_has_own_password()

    monkeypatch.setenv("TENDRIL_ADMIN_PASSWORD", "forgot it")
    bootstrap.prepare()
    assert User.objects.get().check_password("forgot it")
