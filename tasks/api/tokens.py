from drf_spectacular.utils import extend_schema

from tasks import bodies
from tasks.api import schema
from tasks.api.base import TaskStoreViewSet
from tasks.models import stamp
from tasks.validation import parse
from tasks.wire import Json
from tendril.core.auth import tokens
from tendril.core.http.fast_path import FastRequest, Reply
from tendril.core.models import Token


@extend_schema(tags=["Tokens"])
class TokenViewSet(TaskStoreViewSet):
    admin_only = True

    @extend_schema(operation_id="listTokens", responses={200: schema.TOKEN_RECORDS})
    def list_all(self, request: FastRequest) -> Reply:
        """List all tokens, oldest first, revoked ones too."""
        return Reply([_record(token) for token in Token.objects.all()])

    @extend_schema(operation_id="mintToken", request=bodies.TokenFields, responses={201: schema.MintedToken})
    def create(self, request: FastRequest) -> Reply:
        """Mint a token. Its secret is shown this once."""
        token, raw = tokens.mint(actor=request.auth.name, **parse(bodies.TokenFields, request.data).sent())
        return Reply(_record(token) | {"rawToken": raw}, 201, {"Cache-Control": "no-store"})

    @extend_schema(operation_id="updateToken", request=bodies.TokenFields, responses=schema.TokenRecord)
    def partial_update(self, request: FastRequest, id: str) -> Reply:
        """Change the keys that are sent. No change makes an admin token."""
        return Reply(
            _record(tokens.edit(id, actor=request.auth.name, **parse(bodies.TokenFields, request.data).sent()))
        )

    @extend_schema(operation_id="revokeToken", responses={200: schema.TokenRecord})
    def destroy(self, request: FastRequest, id: str) -> Reply:
        """Revoke a token, in every process at once."""
        return Reply(_record(tokens.revoke(id, actor=request.auth.name)))


def _record(token: Token) -> Json:
    return {
        "id": token.id,
        "label": token.label,
        "agentId": token.agent_id,
        "repos": token.repos,
        "scopes": token.scopes,
        "team": token.team,
        "clearsHitl": token.clears_hitl,
        "createdAt": stamp(token.created_at),
        "revokedAt": stamp(token.revoked_at) if token.revoked_at else None,
    }
