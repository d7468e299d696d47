"""What the OpenAPI schema says of every operation: security, errors and rate-limit headers."""

import inspect
import re
from http import HTTPStatus
from typing import Any

from drf_spectacular.openapi import AutoSchema
from drf_spectacular.utils import OpenApiParameter

from tendril.core.auth import scopes
from tendril.core.http import deprecation

RATE_HEADERS = {
    "RateLimit-Limit": "Requests that this credential may make in one window.",
    "RateLimit-Remaining": "Requests left in this window.",
    "RateLimit-Reset": "Seconds until the next window.",
}
WAIT_HEADERS = {"Retry-After": "Seconds to wait before trying again."}
DEPRECATION_HEADERS = {"Deprecation": "When the operation was deprecated.", "Sunset": "When it will be removed."}
ERRORS = {
    400: "The input or the resource's state is wrong; `code` says which.",
    401: "The token is missing, unknown, expired or revoked.",
    403: "The token may not do this.",
    404: "No such resource.",
    409: "Someone else holds the resource, or its state has changed.",
    413: "The body is too large.",
    429: "The rate limit is used up.",
    500: "The server failed.",
    503: "The database, or something else that this needs, is unavailable.",
}


class ApiSchema(AutoSchema):
    view: Any  # a viewset with `access.Rules`

    def get_operation(self, *args: Any, **kwargs: Any) -> dict[str, Any] | None:
        operation = super().get_operation(*args, **kwargs)
        if operation is None:
            return None
        responses = operation["responses"]
        headers = _header_references(RATE_HEADERS | (DEPRECATION_HEADERS if self.is_deprecated() else {}))
        for response in responses.values():
            response["headers"] = response.get("headers", {}) | headers
        for status in ERRORS:
            if str(status) in responses or self._can_answer(status):
                responses[str(status)] = {"$ref": f"#/components/responses/{_response_name(status)}"}
        operation["responses"] = dict(sorted(responses.items()))
        return operation

    def get_auth(self) -> list[dict[str, Any]]:
        if self.view.public:
            return [{}]
        accepted = [] if self.view.needs_admin() else self.view.scopes_accepted(self.method)
        return [*({"OAuth2": [scope]} for scope in accepted), {"Bearer": []}]

    def get_description(self) -> str:  # type: ignore[override]  # as in drf-spectacular
        """Only the action's own docstring: an inherited one is about the code."""
        return inspect.cleandoc(getattr(self.view, self.view.action).__doc__ or "")

    def get_tags(self) -> list[str]:
        return [tag.capitalize() for tag in super().get_tags()]

    def get_override_parameters(self) -> list[Any]:
        """Parameters in the path are text unless the route converts them."""
        names = re.findall(r"<(?:str:)?(\w+)>", self.path_regex)
        return [OpenApiParameter(name, str, OpenApiParameter.PATH) for name in names]

    def is_deprecated(self) -> bool:
        return bool(deprecation.headers_of(getattr(self.view, self.view.action)))

    def _can_answer(self, status: int) -> bool:
        writes = self.method != "GET"
        return {
            401: not self.view.public,
            403: not self.view.public,
            404: "{" in self.path,
            409: writes,
            413: writes,
            429: self.view.action not in self.view.unthrottled,
        }.get(status, True)


def add_shared_components(result: dict[str, Any], **_: Any) -> dict[str, Any]:
    components = result.setdefault("components", {})
    components["headers"] = {
        name: {"description": meaning, "schema": {"type": "string" if name in DEPRECATION_HEADERS else "integer"}}
        for name, meaning in (RATE_HEADERS | WAIT_HEADERS | DEPRECATION_HEADERS).items()
    }
    components["responses"] = {_response_name(status): _error_response(status) for status in ERRORS}
    components.setdefault("schemas", {}).update(_error_schemas())
    flow = {"tokenUrl": "/oauth/token", "scopes": scopes.DESCRIPTIONS}
    components["securitySchemes"] = {
        "Bearer": {"type": "http", "scheme": "bearer", "description": "The admin token, or one from POST /tokens."},
        "OAuth2": {
            "type": "oauth2",
            "flows": {
                "authorizationCode": {"authorizationUrl": "/oauth/authorize", "refreshUrl": "/oauth/token", **flow},
                "clientCredentials": flow,
            },
        },
    }
    return result


def _response_name(status: int) -> str:
    return HTTPStatus(status).phrase.replace(" ", "")


def _header_references(headers: dict[str, str]) -> dict[str, Any]:
    return {name: {"$ref": f"#/components/headers/{name}"} for name in headers}


def _error_response(status: int) -> dict[str, Any]:
    return {
        "description": ERRORS[status],
        "headers": _header_references(RATE_HEADERS | (WAIT_HEADERS if status == 429 else {})),
        "content": {
            "application/problem+json": {"schema": {"$ref": "#/components/schemas/ProblemDetails"}},
            "application/json": {"schema": {"$ref": "#/components/schemas/ErrorResponse"}},
        },
    }


def _error_schemas() -> dict[str, Any]:
    def text(meaning: str) -> dict[str, str]:
        return {"type": "string", "description": meaning}

    def error(**members: dict[str, str]) -> dict[str, Any]:
        required = members | {"code": text("The kind of error, for programs."), "hint": text("The way forward.")}
        properties = required | {"error": text("The cause again, from the task store only.")}
        return {"type": "object", "required": list(required), "properties": properties}

    return {
        "ProblemDetails": error(
            type={"type": "string", "format": "uri"},
            title=text("The name of the HTTP status."),
            status={"type": "integer"},
            detail=text("The cause."),
        ),
        "ErrorResponse": error(message=text("The cause.")),
    }
