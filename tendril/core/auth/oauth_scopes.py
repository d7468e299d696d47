"""Which scopes an OAuth client can get."""

from typing import Any

from django.contrib.auth.models import User
from oauth2_provider.models import Application
from oauth2_provider.scopes import BaseScopes

from tendril.core.auth import scopes


def grantable(application: Application | None, user: User | None) -> frozenset[str]:
    """What the client was granted and, when it acts for a person, that person may do in the console."""
    client = getattr(application, "client", None)
    granted = scopes.ALL.intersection(client.scopes if client else ())
    if user is None:
        return granted
    return frozenset(scope for scope in granted if user.is_staff and user.has_perms(scopes.PERMISSIONS[scope]))


class GrantedScopes(BaseScopes):
    """The toolkit's own backend lets any client have any scope."""

    def get_all_scopes(self) -> dict[str, str]:
        return scopes.DESCRIPTIONS

    def get_available_scopes(
        self, application: Any = None, request: Any = None, *args: Any, **kwargs: Any
    ) -> list[str]:
        return sorted(grantable(application, getattr(request, "user", None)))

    get_default_scopes = get_available_scopes
