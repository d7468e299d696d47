"""The three OAuth endpoints. Their errors follow RFC 6749."""

from typing import Any

from django.conf import settings
from django.db import DataError, transaction
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils.crypto import constant_time_compare
from django.utils.decorators import method_decorator
from django.views import View
from django.views.decorators.csrf import csrf_exempt
from oauth2_provider.exceptions import OAuthToolkitError
from oauth2_provider.models import Application, Grant, RefreshToken
from oauth2_provider.oauth2_validators import OAuth2Validator
from oauth2_provider.views import AuthorizationView, RevokeTokenView, TokenView
from oauthlib.common import urldecode
from oauthlib.oauth2 import AccessDeniedError, InvalidGrantError, UnsupportedGrantTypeError

from tendril.core import events
from tendril.core.auth import accounts
from tendril.core.auth.oauth_scopes import grantable
from tendril.core.auth.tokens import digest
from tendril.core.errors import DomainError, Invalid
from tendril.core.http import limits, problems
from tendril.core.http.requests import refuse_nul

GRANT_TYPES = ("authorization_code", "refresh_token", "client_credentials")
ERROR_BY_STATUS = {429: "temporarily_unavailable", 500: "server_error", 503: "temporarily_unavailable"}


class Validator(OAuth2Validator):
    def _check_secret(self, provided_secret: str, stored_secret: str) -> bool:
        # The secrets are random, so a slow password hash would add nothing but a way to keep the server busy.
        return constant_time_compare(digest(provided_secret or ""), stored_secret)

    def authenticate_client(self, request: Any, *args: Any, **kwargs: Any) -> bool:
        try:
            return super().authenticate_client(request, *args, **kwargs)
        except DataError:  # a Basic header can smuggle in a NUL, which PostgreSQL refuses to look for
            return False

    @transaction.atomic
    def save_bearer_token(self, token: dict[str, Any], request: Any, *args: Any, **kwargs: Any) -> None:
        if request.grant_type != "client_credentials" and not _still_granted(request):
            raise InvalidGrantError(request=request)
        super().save_bearer_token(token, request, *args, **kwargs)


class Endpoint(View):
    """Counts requests by address, and refuses input that the toolkit would fail on."""

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        usage = limits.count("oauth", limits.address(request), settings.TENDRIL_RATE_LIMIT)
        try:
            if usage.exceeded:
                raise limits.refusal(usage)
            _check_parameters(request)
            response = super().dispatch(request, *args, **kwargs)
        except Exception as error:
            response = _error_reply(problems.explain_and_log(request, error))
        for name, value in usage.headers(refused=usage.exceeded).items():
            response[name] = value
        return response

    def http_method_not_allowed(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        allowed = super().http_method_not_allowed(request)["Allow"]
        response = _error_reply(problems.wrong_method(request, allowed))
        response["Allow"] = allowed
        return response


class Authorize(Endpoint, AuthorizationView):
    template_name = "core/authorize.html"

    def validate_authorization_request(self, request: Any) -> tuple[list[str], dict[str, Any]]:
        """Offer only those of the requested scopes that this person could use."""
        requested, credentials = super().validate_authorization_request(request)
        if not request.user.is_authenticated:
            return requested, credentials
        allowed = grantable(credentials["request"].client, request.user)
        if offered := [scope for scope in requested if scope in allowed]:
            return offered, credentials
        refusal = AccessDeniedError("Your account has none of the requested permissions.", state=credentials["state"])
        raise OAuthToolkitError(refusal, redirect_uri=credentials["redirect_uri"])

    def form_valid(self, form: Any) -> HttpResponse:
        # The toolkit sends a refusal to whatever redirect URI the form names, without checking it.
        application = Application.objects.filter(client_id=form.cleaned_data["client_id"]).first()
        if not (application and application.redirect_uri_allowed(form.cleaned_data["redirect_uri"])):
            raise Invalid("INVALID_CLIENT", "The client or its redirect URI is not registered.", "Start again.")
        return super().form_valid(form)

    def create_authorization_response(self, request: Any, scopes: str, credentials: dict[str, Any], allow: bool) -> Any:
        response = super().create_authorization_response(request, scopes, credentials, allow)
        events.record("client", credentials["client_id"], "authorized", request.user.username, scopes=scopes.split())
        return response


@method_decorator(csrf_exempt, name="dispatch")
class IssueToken(Endpoint, TokenView):
    def post(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if "grant_type" not in request.POST:
            raise Invalid("INVALID_PARAMETER", "grant_type is missing.", "Send the parameters as a form.")
        if request.POST["grant_type"] not in GRANT_TYPES:
            refusal = UnsupportedGrantTypeError(f"Use {', '.join(GRANT_TYPES)}.")
            return JsonResponse(dict(refusal.twotuples), status=refusal.status_code)
        response = super().post(request, *args, **kwargs)
        response["Content-Type"] = "application/json"  # the toolkit leaves it off a refusal that comes while saving
        return response


@method_decorator(csrf_exempt, name="dispatch")
class RevokeToken(Endpoint, RevokeTokenView):
    pass


def _still_granted(request: Any) -> bool:
    """The toolkit never asks whether the person is disabled, and their code or token may have ended since it looked."""
    person = accounts.lock(request.user)
    if person is None or not person.is_active:
        return False
    if request.grant_type == "refresh_token":
        return RefreshToken.objects.filter(pk=request.refresh_token_instance.pk).exists()
    return Grant.objects.filter(code=request.code).exists()


def _check_parameters(request: HttpRequest) -> None:
    try:
        urldecode(request.META.get("QUERY_STRING", ""))
    except ValueError:
        raise Invalid("INVALID_PARAMETER", "The query string is malformed.", "Percent-encode it.") from None
    refuse_nul(request.GET)
    refuse_nul(request.POST)


def _error_reply(error: DomainError) -> HttpResponse:
    body = {"error": ERROR_BY_STATUS.get(error.status, "invalid_request"), "error_description": str(error)}
    return JsonResponse(body, status=error.status)
