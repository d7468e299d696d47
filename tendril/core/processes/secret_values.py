"""The secret values that a command is given without being told them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from tendril.core.masking import own_secrets, secrets_among
from tendril.core.processes import environment, homes, logins


def known_secrets(home_links: Sequence[str | Path] = ()) -> list[str]:
    """What would be masked for a command with these `home_links`, apart from its own `secrets` and `env`."""
    return secrets_with(environment.inherited(), logins.secrets_under(home_links))


def secrets_with(env: Mapping[str, str], given: Sequence[str]) -> list[str]:
    """`given`, and the secrets in `env`, in the package settings and of Tendril itself."""
    found = (*given, *secrets_among(env.items()), *homes.secrets(), *own_secrets())
    return list(dict.fromkeys(secret.strip() for secret in found if secret.strip()))
