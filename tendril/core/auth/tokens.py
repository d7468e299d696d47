"""Minting, editing and revoking bearer tokens. Only a hash of each secret is kept."""

import hashlib
import secrets
from collections.abc import Iterable
from typing import Any

from django.db import transaction
from django.utils import timezone

from tendril.core import events
from tendril.core.auth import scopes as known_scopes
from tendril.core.errors import Invalid, NotFound
from tendril.core.models import Token


def digest(raw: str) -> str:
    return hashlib.sha256(raw.encode()).hexdigest()


def find(token_id: str) -> Token:
    if token := Token.objects.filter(pk=token_id).first():
        return token
    raise NotFound("TOKEN_NOT_FOUND", f"No token has the id {token_id!r}.", "GET /tokens lists them.")


@transaction.atomic
def mint(
    *,
    actor: str,
    label: str | None = None,
    agent_id: str | None = None,
    repos: Iterable[str] | None = None,
    scopes: Iterable[str] | None = None,
    team: bool = False,
    clears_hitl: bool = False,
) -> tuple[Token, str]:
    """Return a new token and its secret. Without `agent_id` and `scopes` it is an admin token."""
    raw = secrets.token_hex(32)
    token = Token(
        label=label, agent_id=agent_id, repos=repos, scopes=scopes, team=team, clears_hitl=clears_hitl, hash=digest(raw)
    )
    _normalise(token)
    token.save(force_insert=True)
    events.record("token", token.pk, "minted", actor, **_powers(token))
    return token, raw


@transaction.atomic
def edit(token_id: str, *, actor: str, **changes: Any) -> Token:
    """Change any of the fields that `mint` takes. No edit makes an admin token."""
    if "agent_id" in changes:
        changes["agent_id"] = changes["agent_id"] or ""  # null is refused as an empty id is
    if "scopes" in changes:
        changes["scopes"] = changes["scopes"] or []
    token = find(token_id)
    for field, value in changes.items():
        setattr(token, field, value)
    _normalise(token)
    changed = {field: getattr(token, field) for field in ("id", *changes)}
    if not Token.objects.filter(pk=token_id, revoked_at=None).update(**changed):
        raise Invalid("TOKEN_REVOKED", f"Token {token_id} is revoked.", "Mint a new one with POST /tokens.")
    events.record("token", token_id, "edited", actor, **_powers(token))
    return token


@transaction.atomic
def revoke(token_id: str, *, actor: str) -> Token:
    """End a token, in every process at once. Revoking it again changes nothing."""
    if Token.objects.filter(pk=token_id, revoked_at=None).update(revoked_at=timezone.now()):
        events.record("token", token_id, "revoked", actor)
    return find(token_id)


def _normalise(token: Token) -> None:
    if token.agent_id is not None and not token.agent_id.strip():
        raise Invalid("INVALID_AGENT", "agentId must not be null or empty.", "Name the agent, or leave agentId out.")
    if token.agent_id == events.SYSTEM:
        raise Invalid("INVALID_AGENT", f"agentId {events.SYSTEM!r} is Tendril's own name.", "Choose another.")
    if token.repos is not None:
        if token.agent_id is None:
            raise Invalid("INVALID_AGENT", "repos limits only an agent's token.", "Send agentId too.")
        token.repos = list(token.repos)
    if token.team and token.agent_id is None:
        raise Invalid("INVALID_AGENT", "team widens only an agent's token.", "Send agentId too.")
    if token.clears_hitl and not token.team:
        raise Invalid("INVALID_AGENT", "clearsHitl is only for a team token.", "Set team too, or leave it off.")
    if token.scopes is not None:
        token.scopes = known_scopes.checked(token.scopes)


def _powers(token: Token) -> dict[str, Any]:
    powers = {"label": token.label, "agent_id": token.agent_id, "repos": token.repos, "scopes": token.scopes}
    return powers | ({"team": True, "clears_hitl": token.clears_hitl} if token.team else {})
