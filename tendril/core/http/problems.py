"""Every failure as an RFC 9457 problem, with a code and a hint."""

import logging
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any

from django import db
from django.core import exceptions as django_errors
from django.http import Http404
from rest_framework import exceptions as drf_errors

from tendril.core import disk_space
from tendril.core.db import connections
from tendril.core.errors import GENERAL_HINT, DomainError, Forbidden, Invalid, NotFound, TooLarge, Unavailable
from tendril.core.http.replies import Reply
from tendril.core.http.requests import AnyRequest
from tendril.plain import printable

logger = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
CHALLENGE = 'Bearer realm="tendril"'
MAX_FIELDS_NAMED = 10


class Unauthorized(DomainError):
    status = 401


class WrongMethod(DomainError):
    status = 405


class RateLimited(DomainError):
    status = 429


class Unexpected(DomainError):
    status = 500

    def __init__(self) -> None:
        super().__init__("INTERNAL_ERROR", "Tendril failed unexpectedly.", "The server's log has the cause.")


def reply(request: AnyRequest, error: DomainError, *, task_store: bool = False) -> Reply:
    detail, hint = printable(error.detail), printable(error.hint or GENERAL_HINT)  # either may quote a file name
    short = {"code": error.code, "message": detail, "hint": hint}
    problem = {
        "type": "about:blank",
        "title": HTTPStatus(error.status).phrase,
        "status": error.status,
        "detail": detail,
        "code": error.code,
        "hint": hint,
    }
    plain = request.META.get("HTTP_ACCEPT") == "application/json"
    body: dict[str, Any] = short if plain else problem
    if task_store:
        body = problem | body | {"error": detail}
    headers = {"Content-Type": "application/json" if plain else MEDIA_TYPE, "Vary": "Accept"}
    if error.status == HTTPStatus.UNAUTHORIZED:
        refused = ', error="invalid_token"' if error.code == "INVALID_TOKEN" else ""
        headers["WWW-Authenticate"] = CHALLENGE + refused
    return Reply(body, error.status, headers)


def no_route(request: AnyRequest) -> NotFound:
    hint = "Leave out the trailing slash." if request.path.endswith("/") else GENERAL_HINT
    return NotFound("NOT_FOUND", f"Nothing is at {request.path!r:.200}.", hint)


def wrong_method(request: AnyRequest, allowed: str) -> WrongMethod:
    return WrongMethod("METHOD_NOT_ALLOWED", f"This path does not take {request.method}.", f"Use {allowed}.")


def explain_and_log(request: AnyRequest, exception: Exception) -> DomainError:
    error = explain(request, exception)
    if error is not exception and error.status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        trace = exception if isinstance(error, Unexpected) else None  # an outage would fill the log with them
        logger.error("%s %r failed: %s", request.method, request.path, exception, exc_info=trace)
    return error


def explain(request: AnyRequest, error: BaseException | None) -> DomainError:
    """Say what any exception means to the caller, without telling of the server's insides."""
    match error:
        case DomainError():
            return error
        case drf_errors.ValidationError():
            faults = list(_field_faults(error.detail))[:MAX_FIELDS_NAMED]
            return Invalid("VALIDATION_ERROR", " ".join(faults), f"Correct the request. {GENERAL_HINT}")
        case drf_errors.APIException():
            refusal = DomainError(error.default_code.upper(), str(error.detail))
            refusal.status = error.status_code
            return refusal
        case Http404():
            return no_route(request)
        case django_errors.PermissionDenied():
            return Forbidden("FORBIDDEN", "You may not do this.", "Ask an administrator for the permission.")
        case django_errors.DisallowedHost():
            detail = f"{request.META.get('HTTP_HOST', '')!r:.200} is not one of this server's names."
            return Invalid("BAD_HOST", detail, "Its operator can add the name to TENDRIL_ALLOWED_HOSTS.")
        case django_errors.TooManyFieldsSent():
            return Invalid("BAD_REQUEST", "The request has over 1,000 parameters.", "Send fewer.")
        case django_errors.RequestDataTooBig():
            return TooLarge("BODY_TOO_LARGE", "The form is too large.", "Send less in one request.")
        case django_errors.SuspiciousOperation() | django_errors.BadRequest():
            return Invalid("BAD_REQUEST", str(error))
        case db.OperationalError() if str(error) == "database is locked":
            hint = "Look on the server for a frozen Tendril process, or another program in its database file."
            return Unavailable("DATABASE_UNAVAILABLE", "Another process keeps the database's write lock.", hint)
        case db.OperationalError() if db.connection.vendor == "sqlite" and disk_space.problem():
            return Unavailable("DISK_FULL", "The server's disk is full.", "Free some space there.")
        case db.Error() if connections.is_outage(error):
            return Unavailable("DATABASE_UNAVAILABLE", "The database is not answering.", "Try again shortly.")
    return Unexpected()


def _field_faults(detail: Any, field: str = "") -> Iterator[str]:
    """Flatten a serializer's nested errors to sentences that each name their field."""
    if isinstance(detail, dict):
        for key, inner in detail.items():
            step = f"[{key}]" if isinstance(key, int) else "" if key == "non_field_errors" else f".{key}"
            yield from _field_faults(inner, field + step)
    elif isinstance(detail, list):
        for inner in detail:
            yield from _field_faults(inner, field)
    else:
        yield f"{field.removeprefix('.') or 'body'}: {detail}"
