"""Who is calling: one answer for the admin token, minted tokens and OAuth tokens, on both APIs."""

import hmac
from dataclasses import dataclass
from functools import cache

from tendril import home
from tendril.core import scopes
from tendril.core.models import Token
from tendril.core.tokens import digest


@dataclass(frozen=True, slots=True)
class Caller:
    name: str  # the actor in the audit trail
    is_admin: bool = False
    agent_id: str | None = None
    scopes: frozenset[str] = frozenset()
    repos: tuple[str, ...] | None = None  # None: the token has no list of its own
    credential: str = ""  # what the rate limit counts by


ADMIN = Caller("admin", is_admin=True, scopes=scopes.ALL, credential="admin")


def identify(raw: str) -> Caller | None:
    """Return who holds a bearer token. Rows are read on every call, so that a revocation holds at once."""
    hashed = digest(raw)
    if hmac.compare_digest(hashed, _admin_digest()):
        return ADMIN
    return _minted(hashed)


@cache
def _admin_digest() -> str:
    return digest(home.secret("TENDRIL_ADMIN_TOKEN"))


def _minted(hashed: str) -> Caller | None:
    token = Token.objects.filter(hash=hashed, revoked_at=None).first()
    if token is None:
        return None
    return Caller(
        name=token.agent_id or f"token:{token}",
        is_admin=token.is_admin,
        agent_id=token.agent_id,
        scopes=scopes.ALL if token.is_admin else frozenset(token.scopes or ()),
        repos=None if token.repos is None else tuple(token.repos),
        credential=token.pk,
    )
