"""A new password, or a disabled or deleted account, ends what the person was given before."""

from urllib.parse import parse_qs, urlsplit

import pytest
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from django.contrib.auth.management.commands import changepassword
from django.contrib.auth.models import Group, User
from django.core.management import call_command
from django.test import Client
from oauthlib.oauth2.rfc6749.grant_types import AuthorizationCodeGrant, RefreshTokenGrant

from tendril.core.auth import bootstrap, oauth_clients

CALLBACK, OLD, NEW = "http://127.0.0.1:9/callback", "the old password", "the new password"
VERIFIER = "v" * 50
CHALLENGE = create_s256_code_challenge(VERIFIER)
EVERYTHING = {"session", "access token", "refresh token", "code"}


class Holder:
    """A person with a session, a pair of OAuth tokens, and a code that is not exchanged yet."""

    def __init__(self, name, client_id):
        self.user = User.objects.create_user(name, password=OLD, is_staff=True)
        self.user.groups.add(Group.objects.get(name="operator"))
        self.client_id, self.browser = client_id, self.sign_in()
        self.tokens = self.exchange(self.consent()).json()
        self.code = self.consent()

    def sign_in(self):
        browser = Client()
        browser.force_login(self.user)
        return browser

    def consent(self):
        form = {"client_id": self.client_id, "redirect_uri": CALLBACK, "response_type": "code", "scope": "plans:read"}
        form |= {"code_challenge": CHALLENGE, "code_challenge_method": "S256", "allow": "true"}
        return parse_qs(urlsplit(self.browser.post("/oauth/authorize", form)["Location"]).query)["code"][0]

    def exchange(self, code):
        return self._grant("authorization_code", code=code, code_verifier=VERIFIER, redirect_uri=CALLBACK)

    def refresh(self):
        return self._grant("refresh_token", refresh_token=self.tokens["refresh_token"])

    def _grant(self, kind, **fields):
        return Client().post("/oauth/token", {"grant_type": kind, "client_id": self.client_id, **fields})

    def working(self):
        bearer = {"Authorization": f"Bearer {self.tokens['access_token']}"}
        replies = {
            "session": self.browser.get("/admin/password_change/"),
            "access token": Client().get("/api/v1/plans", headers=bearer),
            "refresh token": self.refresh(),
            "code": self.exchange(self.code),
        }
        assert all(reply.status_code < 500 for reply in replies.values())
        return {name for name, reply in replies.items() if reply.status_code == 200}


@pytest.fixture
def holder(db, settings):
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]  # quick
    client, _ = oauth_clients.create(
        "Editor", scopes=["plans:read"], redirect_uris=[CALLBACK], public=True, actor="test"
    )
    return lambda name: Holder(name, client.application.client_id)


@pytest.fixture
def administrator(signed_in):
    return signed_in("administrator")


def test_enabling_revives_nothing_and_others_lose_nothing(holder, administrator):
    ada, bob = holder("ada"), holder("bob")
    administrator.do(ada.user, "disable")
    administrator.do(ada.user, "enable")
    assert (ada.working(), bob.working()) == (set(), EVERYTHING)

    ada.browser = ada.sign_in()
    assert ada.exchange(ada.consent()).status_code == 200


def test_nothing_works_while_a_person_is_disabled(holder, administrator):
    ada = holder("ada")
    administrator.do(ada.user, "disable")
    assert ada.working() == set()


def test_an_account_that_was_disabled_with_its_tokens_left_in_place_gets_none_back(holder, administrator):
    ada = holder("ada")
    User.objects.filter(pk=ada.user.pk).update(is_active=False)  # as version 0.1.0 left it
    assert ada.refresh().json()["error"] == ada.exchange(ada.code).json()["error"] == "invalid_grant"
    administrator.do(ada.user, "enable")
    assert User.objects.get(pk=ada.user.pk).is_active
    assert ada.working() == set()


def test_changing_ones_own_password_keeps_only_that_session(holder):
    ada = holder("ada")
    here = ada.sign_in()
    here.post("/admin/password_change/", {"old_password": OLD, "new_password1": NEW, "new_password2": NEW})
    assert ada.working() == set()
    assert here.get("/admin/password_change/").status_code == 200


def test_a_password_set_by_an_administrator(holder, administrator):
    ada = holder("ada")
    administrator.do(ada.user, "password", password=NEW)
    assert ada.working() == set()


def test_a_password_set_by_djangos_command(holder, monkeypatch):
    ada = holder("ada")
    monkeypatch.setattr(changepassword.getpass, "getpass", lambda prompt: NEW)
    call_command("changepassword", "ada")
    assert ada.working() == set()


@pytest.mark.parametrize(("password", "left"), [(NEW, set()), (OLD, EVERYTHING)])
def test_admins_password_at_a_start(holder, monkeypatch, password, left):
    admin = holder("admin")
    monkeypatch.setenv("TENDRIL_ADMIN_PASSWORD", password)
    bootstrap.prepare()
    assert admin.working() == left


def test_a_deleted_account(holder):
    ada = holder("ada")
    ada.user.delete()
    assert ada.working() == set()


def test_a_sign_in_a_refused_password_and_other_edits_end_nothing(holder):
    ada = holder("ada")
    ada.sign_in().post("/admin/password_change/", {"old_password": "?", "new_password1": NEW, "new_password2": NEW})
    ada.user.email = "ada@example.com"
    ada.user.save()
    assert ada.working() == EVERYTHING


@pytest.mark.parametrize("grant", [AuthorizationCodeGrant, RefreshTokenGrant])
def test_a_password_that_changes_while_a_grant_is_checked_yields_no_token(holder, monkeypatch, grant):
    ada, validate = holder("ada"), grant.validate_token_request

    def validate_and_change(self, request):
        validate(self, request)
        ada.user.set_password(NEW)
        ada.user.save()

    monkeypatch.setattr(grant, "validate_token_request", validate_and_change)
    reply = ada.refresh() if grant is RefreshTokenGrant else ada.exchange(ada.code)
    assert reply.json()["error"] == "invalid_grant"
    assert not ada.user.oauth2_provider_accesstoken.exists()
