"""The flows, driven by authlib."""

import io
import re
from datetime import timedelta
from html import unescape

import httpx2
import pytest
from authlib.integrations.base_client import OAuthError
from authlib.integrations.httpx_client import OAuth2Client
from django.contrib.auth.models import Permission, User
from django.core.management import CommandError, call_command
from django.utils import timezone
from oauth2_provider.models import AccessToken, Application, RefreshToken

from tendril.core.auth import oauth_clients, scopes
from tendril.core.errors import Invalid
from tendril.core.models import Event
from tendril.ops.jobs import forget_expired_sign_ins

SITE, CALLBACK, VERIFIER = "http://localhost", "http://127.0.0.1:9/callback", "v" * 50
TOKEN, REVOKE, THINGS = f"{SITE}/oauth/token", f"{SITE}/oauth/revoke", f"{SITE}/api/v1/things"


@pytest.fixture
def register(transport):
    def session(granted=("plans:read", "plans:write"), *, for_people=False, public=False, **options):
        uris = [CALLBACK] if for_people else []
        client, secret = oauth_clients.create("Tool", scopes=granted, redirect_uris=uris, public=public, actor="admin")
        if for_people:
            options = {"redirect_uri": CALLBACK, "code_challenge_method": "S256"} | options
        oauth = OAuth2Client(client.application.client_id, secret, transport=transport, **options)
        oauth.row = client
        return oauth

    return session


@pytest.fixture
def browser_of(bearing, client):
    def signed_in(name, *permissions, **flags):
        user = User.objects.create(username=name, **{"is_staff": True} | flags)
        user.user_permissions.set(Permission.objects.filter(codename__in=permissions))
        client.force_login(user)
        browser = bearing()
        browser.cookies.update({name: cookie.value for name, cookie in client.cookies.items()})
        return browser

    return signed_in


@pytest.fixture
def owner(browser_of):
    return browser_of("ada", is_superuser=True)


def consent(browser, oauth, **changes):
    """Press Allow, and return the reply that sends the browser on."""
    url, _ = oauth.create_authorization_url(f"{SITE}/oauth/authorize", code_verifier=VERIFIER)
    page = browser.get(url)
    if page.status_code != 200:
        return page
    fields = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', page.text)
    return browser.post(url, data={name: unescape(value) for name, value in fields} | {"allow": "true"} | changes)


def exchange(oauth, reply, verifier=VERIFIER):
    return oauth.fetch_token(TOKEN, authorization_response=reply.headers["Location"], code_verifier=verifier)


def error_of(reply):
    return httpx2.URL(reply.headers["Location"]).params["error"]


@pytest.mark.parametrize("public", [True, False])
def test_authorization_code_with_pkce_and_refresh(register, owner, bearing, public):
    oauth = register(for_people=True, public=public, scope="plans:read")
    first = dict(exchange(oauth, consent(owner, oauth)))
    assert oauth.get(f"{THINGS}/x").json()["caller"] == "ada"
    assert oauth.post(THINGS).json()["code"] == "INSUFFICIENT_SCOPE"
    assert oauth.get(f"{SITE}/queue").status_code == 403
    assert Event.objects.filter(action="authorized", actor="ada").count() == 1

    stored = str([list(model.objects.values()) for model in (AccessToken, RefreshToken, Application, Event)])
    assert not any(
        secret and secret in stored for secret in (first["access_token"], first["refresh_token"], oauth.client_secret)
    )

    with pytest.raises(OAuthError, match="invalid_scope"):
        oauth.refresh_token(TOKEN, scope="plans:read plans:write")
    oauth.refresh_token(TOKEN)
    assert oauth.get(THINGS).status_code == 200
    assert bearing(first["access_token"]).get(THINGS).status_code == 401

    with pytest.raises(OAuthError, match="invalid_grant"):
        oauth.refresh_token(TOKEN, refresh_token=first["refresh_token"])
    assert oauth.get(THINGS).status_code == 401  # a refresh token used twice may be stolen, so its family ends


def test_a_code_needs_its_verifier_and_works_once(register, owner):
    oauth = register(for_people=True, public=True)
    reply = consent(owner, oauth)
    with pytest.raises(OAuthError, match="invalid_grant"):
        exchange(oauth, reply, verifier="w" * 50)
    assert exchange(oauth, reply)["scope"] == "plans:read plans:write"
    with pytest.raises(OAuthError, match="invalid_grant"):
        exchange(oauth, reply)


def test_consent_is_refused_without_s256_or_allow(register, owner):
    assert error_of(consent(owner, register(for_people=True, code_challenge_method=None))) == "invalid_request"
    oauth = register(for_people=True)
    assert error_of(consent(owner, oauth, code_challenge_method="plain")) == "invalid_request"
    assert error_of(consent(owner, oauth, allow="")) == "access_denied"
    assert consent(owner, oauth, csrfmiddlewaretoken="").status_code == 403


def test_the_browser_goes_only_to_a_registered_uri(register, owner):
    elsewhere = "http://elsewhere.test/"
    assert consent(owner, register(for_people=True, redirect_uri=elsewhere)).status_code == 400
    for changes in ({"redirect_uri": elsewhere}, {"redirect_uri": elsewhere, "allow": ""}, {"client_id": "none"}):
        assert consent(owner, register(for_people=True), **changes).status_code == 400


def test_a_stranger_must_sign_in_first(register, bearing):
    assert consent(bearing(), register(for_people=True)).headers["Location"].startswith("/admin/login/?next=")


def test_a_viewer_cannot_grant_a_write_scope(register, browser_of):
    viewer = browser_of("vi", "view_plan", "view_worktree")
    oauth = register(scopes.ALL, for_people=True)
    assert error_of(consent(viewer, oauth, scope="plans:write")) == "invalid_scope"
    assert exchange(oauth, consent(viewer, oauth))["scope"] == "plans:read worktrees:read"
    assert (oauth.get(THINGS).status_code, oauth.post(THINGS).status_code) == (200, 403)
    assert error_of(consent(viewer, register(for_people=True, scope="plans:write"))) == "access_denied"


def test_every_permission_that_a_scope_names_exists(db):
    known = {f"{app}.{name}" for app, name in Permission.objects.values_list("content_type__app_label", "codename")}
    assert {name for scope in scopes.ALL for name in scopes.PERMISSIONS[scope]} <= known


@pytest.mark.parametrize(("change", "status"), [("is_superuser", 403), ("is_staff", 403), ("is_active", 401)])
def test_a_token_loses_what_its_person_loses(register, owner, change, status):
    oauth = register(for_people=True)
    exchange(oauth, consent(owner, oauth))
    User.objects.update(**{change: False})
    assert oauth.post(THINGS).status_code == status


@pytest.mark.parametrize("method", ["client_secret_basic", "client_secret_post"])
def test_client_credentials_get_only_the_granted_scopes(register, method):
    oauth = register(["plans:read"], token_endpoint_auth_method=method)
    with pytest.raises(OAuthError, match="invalid_scope"):
        oauth.fetch_token(TOKEN, scope="plans:write")
    assert oauth.fetch_token(TOKEN)["scope"] == "plans:read"
    assert oauth.get(f"{THINGS}/x").json()["caller"] == "client:Tool"
    assert oauth.post(THINGS).status_code == 403
    for wrong in ("wrong", oauth.row.application.client_secret):
        oauth.client_secret = wrong
        with pytest.raises(OAuthError, match="invalid_client"):
            oauth.fetch_token(TOKEN)


def test_a_client_for_people_cannot_act_alone(register):
    with pytest.raises(OAuthError, match="unauthorized_client"):
        register(for_people=True).fetch_token(TOKEN, grant_type="client_credentials")


@pytest.mark.parametrize(
    ("end", "status"),
    [
        (lambda oauth: oauth.revoke_token(REVOKE, oauth.token["access_token"]), 401),
        (lambda oauth: AccessToken.objects.update(expires=timezone.now() - timedelta(seconds=1)), 401),
        (lambda oauth: oauth_clients.remove(oauth.row, actor="admin"), 401),
        (lambda oauth: oauth_clients.set_scopes(oauth.row, ["worktrees:read"], actor="admin"), 403),
    ],
    ids=["revoked", "expired", "client removed", "scope withdrawn"],
)
def test_access_ends_at_once(register, end, status):
    oauth = register()
    oauth.fetch_token(TOKEN)
    assert oauth.get(THINGS).status_code == 200
    end(oauth)
    assert oauth.get(THINGS).status_code == status


def test_the_sweep_keeps_a_token_that_can_still_be_refreshed(register, owner):
    machine, app = register(), register(for_people=True)
    machine.fetch_token(TOKEN)
    exchange(app, consent(owner, app))
    AccessToken.objects.update(expires=timezone.now() - timedelta(days=1))
    forget_expired_sign_ins()
    assert AccessToken.objects.count() == 1
    app.refresh_token(TOKEN)
    assert app.get(THINGS).status_code == 200


def test_a_token_in_the_url_is_not_accepted(register, bearing):
    assert (
        bearing().get(THINGS, params={"access_token": register().fetch_token(TOKEN)["access_token"]}).status_code == 401
    )


def test_a_new_token_does_not_start_a_new_count(register, settings):
    settings.TENDRIL_RATE_LIMIT, oauth = "2/9999d", register()
    for remaining in "10":
        oauth.fetch_token(TOKEN)
        assert oauth.get(THINGS).headers["RateLimit-Remaining"] == remaining
    refused = oauth.request("POST", TOKEN, withhold_token=True)
    assert (refused.status_code, "Retry-After" in refused.headers) == (429, True)


@pytest.mark.parametrize(
    ("request_", "status", "error"),
    [
        ({"method": "GET"}, 405, "invalid_request"),
        ({"json": {"grant_type": "client_credentials"}}, 400, "invalid_request"),
        ({"data": {"grant_type": "password", "username": "a", "password": "b"}}, 400, "unsupported_grant_type"),
        ({"data": {"grant_type": "urn:ietf:params:oauth:grant-type:device_code"}}, 400, "unsupported_grant_type"),
        ({"data": {"grant_type": "client_credentials", "client_id": "\0"}}, 400, "invalid_request"),
        ({"data": {"grant_type": "client_credentials"}, "auth": ("\0", "x")}, 401, "invalid_client"),
        ({"data": {"grant_type": "client_credentials"}, "params": {"a": "b"}}, 400, "invalid_request"),
        ({"data": {"grant_type": "client_credentials"}, "url": f"{TOKEN}?a=%zz"}, 400, "invalid_request"),
        ({"data": {"grant_type": "client_credentials"}}, 401, "invalid_client"),
        ({"url": REVOKE}, 400, "invalid_request"),
    ],
)
def test_errors_follow_rfc_6749(bearing, request_, status, error):
    reply = bearing().request(**{"method": "POST", "url": TOKEN} | request_)
    assert (reply.status_code, reply.json()["error"]) == (status, error)
    assert "RateLimit-Limit" in reply.headers


def test_clients_cannot_be_registered_over_http(owner):
    assert owner.get("/oauth/applications/register/").status_code == 404


@pytest.mark.parametrize(
    "options",
    [
        {"name": " "},
        {"scopes": []},
        {"scopes": ["x"]},
        {"public": True},
        {"redirect_uris": ["http://app.test/"]},
        {"redirect_uris": ["javascript:alert(1)"]},
    ],
)
def test_a_bad_client_is_refused(db, options):
    with pytest.raises(Invalid):
        oauth_clients.create(**{"name": "Tool", "scopes": ["plans:read"], "actor": "admin"} | options)
    assert not Application.objects.exists()


def test_the_command_prints_working_credentials(transport):
    call_command("oauth_client", "CI", "--scope=plans:read", stdout=(output := io.StringIO()))
    printed = dict(line.split("=") for line in output.getvalue().split())
    oauth = OAuth2Client(printed["CLIENT_ID"], printed["CLIENT_SECRET"], transport=transport)
    assert oauth.fetch_token(TOKEN)["scope"] == "plans:read"
    with pytest.raises(CommandError, match="redirect URI"):
        call_command("oauth_client", "App", "--scope=plans:read", "--public")
