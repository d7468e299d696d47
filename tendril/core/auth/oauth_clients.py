"""Registering, changing and removing OAuth clients."""

import secrets
from collections.abc import Iterable
from urllib.parse import urlsplit

from django.core.exceptions import ValidationError
from django.db import transaction
from oauth2_provider.models import Application

from tendril.core import events
from tendril.core.auth import scopes as known_scopes
from tendril.core.auth.tokens import digest
from tendril.core.errors import Invalid
from tendril.core.models import OAuthClient

LOOPBACK = ("127.0.0.1", "::1", "localhost")


@transaction.atomic
def create(
    name: str, *, scopes: Iterable[str], redirect_uris: Iterable[str] = (), public: bool = False, actor: str
) -> tuple[OAuthClient, str | None]:
    """Return a new client and its secret, which a public client does not have.

    With redirect URIs it acts for people, by authorization code. Without, it is a machine with client credentials.
    """
    granted, redirects = _checked(scopes), " ".join(redirect_uris)
    if not name.strip():
        raise Invalid("INVALID_CLIENT", "name: a client needs one.", "People see it when they are asked to consent.")
    if public and not redirects:
        raise Invalid("INVALID_CLIENT", "A public client needs a redirect URI.", "A machine's client has a secret.")
    secret = secrets.token_hex(32)
    application = Application(
        name=name,
        redirect_uris=redirects,
        client_type=Application.CLIENT_PUBLIC if public else Application.CLIENT_CONFIDENTIAL,
        authorization_grant_type=(
            Application.GRANT_AUTHORIZATION_CODE if redirects else Application.GRANT_CLIENT_CREDENTIALS
        ),
        client_secret=digest(secret),
        hash_client_secret=False,  # it is hashed already, in the way that `views.Validator` checks
    )
    try:
        application.full_clean()
    except ValidationError as error:
        faults = " ".join(f"{field}: {' '.join(messages)}" for field, messages in error.message_dict.items())
        raise Invalid("INVALID_CLIENT", faults, "A redirect URI is a whole http or https URL.") from error
    for uri in map(urlsplit, redirects.split()):
        if uri.scheme != "https" and uri.hostname not in LOOPBACK:
            detail = f"redirect_uris: {uri.geturl()} would carry codes in the clear."
            raise Invalid("INVALID_CLIENT", detail, "Use https, or http to 127.0.0.1.")
    application.save()
    client = OAuthClient.objects.create(application=application, scopes=granted)
    events.record("client", application.client_id, "created", actor, name=name, scopes=granted)
    return client, None if public else secret


@transaction.atomic
def set_scopes(client: OAuthClient, scopes: Iterable[str], *, actor: str) -> None:
    """A scope that is taken away leaves the client's live tokens at once."""
    client.scopes = _checked(scopes)
    client.save(update_fields=["scopes"])
    events.record("client", client.application.client_id, "edited", actor, scopes=client.scopes)


@transaction.atomic
def remove(client: OAuthClient, *, actor: str) -> None:
    """Delete a client, and every token of it."""
    events.record("client", client.application.client_id, "removed", actor, name=str(client))
    client.application.delete()


def _checked(scopes: Iterable[str]) -> list[str]:
    if granted := known_scopes.checked(scopes):
        return granted
    raise Invalid("INVALID_CLIENT", "scopes: a client needs one.", f"Use {', '.join(known_scopes.DESCRIPTIONS)}.")
