"""Who is calling: one answer for the admin token, minted tokens and OAuth tokens, on both APIs."""

import hmac
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import TypeVar

import orjson
from django.db.models import QuerySet
from django.utils import timezone
from oauth2_provider.models import AccessToken

from tendril.core import home
from tendril.core.auth import scopes
from tendril.core.auth.oauth_scopes import grantable
from tendril.core.auth.tokens import digest
from tendril.core.db.sql import Param, Query, build
from tendril.core.models import Token

Rows = TypeVar("Rows", bound=QuerySet)


@dataclass(frozen=True, slots=True)
class Caller:
    name: str  # the actor in the audit trail
    is_admin: bool = False
    agent_id: str | None = None
    scopes: frozenset[str] = frozenset()
    repos: tuple[str, ...] | None = None  # None: the token has no list of its own
    credential: str = ""  # what the rate limit counts by
    team: bool = False  # an agent that reaches every task of its repos
    clears_hitl: bool = False

    # The rule of /api/v1, for a row in hand and for a list: without `repos`, scopes hold for every repository.
    def reaches(self, repository_name: str) -> bool:
        return self.repos is None or repository_name in self.repos

    def within_reach(self, rows: Rows, name_field: str = "repository__name") -> Rows:
        return rows if self.repos is None else rows.filter(**{f"{name_field}__in": self.repos})


ADMIN = Caller("admin", is_admin=True, scopes=scopes.ALL, credential="admin")

_minted = Query(
    Token.objects.filter(hash=Param("hash"), revoked_at=None)
    .order_by()
    .values_list("id", "label", "agent_id", "repos", "scopes", "team", "clears_hitl")
)


def identify(raw: str) -> Caller | None:
    """Return who holds a bearer token. Rows are read on every call, so that a revocation holds at once."""
    hashed = digest(raw)
    if hmac.compare_digest(hashed, _admin_digest()):
        return ADMIN
    row = _minted.first(hash=hashed)
    return _holder(*row) if row else _oauth_holder(hashed)


@cache
def _admin_digest() -> str:
    return digest(home.secret("TENDRIL_ADMIN_TOKEN"))


@lru_cache(maxsize=4096)
def _holder(
    token_id: str,
    label: str | None,
    agent_id: str | None,
    repos: str | None,
    granted: str | None,
    team: bool,
    clears_hitl: bool,
) -> Caller:
    """Remembered by the whole row, so an edited token is simply another key."""
    token = build(Token, id=token_id, label=label, agent_id=agent_id, scopes=granted and orjson.loads(granted))
    return Caller(
        name=agent_id or f"token:{token}",
        is_admin=token.is_admin,
        agent_id=agent_id,
        scopes=scopes.ALL if token.is_admin else frozenset(token.scopes or ()),
        repos=None if repos is None else tuple(orjson.loads(repos)),
        credential=token_id,
        team=bool(team),  # SQLite gives 0 or 1
        clears_hitl=bool(clears_hitl),
    )


def _oauth_holder(hashed: str) -> Caller | None:
    live = AccessToken.objects.filter(token_checksum=hashed, expires__gt=timezone.now())
    token = live.select_related("user", "application__client").first()
    if token is None or (token.user and not token.user.is_active):
        return None
    return Caller(
        name=token.user.get_username() if token.user else f"client:{token.application}",
        # A client or a person who has since lost a permission loses it here too.
        scopes=grantable(token.application, token.user).intersection(token.scope.split()),
        credential=f"oauth:{token.application_id}:{token.user_id}",  # a new token does not start a new count
    )
