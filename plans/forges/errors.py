"""The ways in which a call to a forge fails."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from tendril.core.errors import Unavailable
from tendril.core.masking import mask
from worktrees.git.forge_sites import Site


class Refused(Unavailable):
    def __init__(self, site: Site, http_status: int, detail: str) -> None:
        self.http_status, token = http_status, site.token_variable
        hints = {
            401: f"Set {token} to a valid token, and restart the workers.",
            403: f"Give {token} the permissions that docs/forges.md lists.",
            404: f"Check the repository's name, {site.url_variable}, and that {token} may see the repository.",
        }
        super().__init__("FORGE_REFUSED", detail, hints.get(http_status, ""))


class Outage(Unavailable):
    def __init__(self, site: Site, problem: str) -> None:
        super().__init__("FORGE_UNREACHABLE", mask(f"{site.api} {problem}"), "Tendril keeps trying.")


class RateLimited(Unavailable):
    def __init__(self, site: Site, until: datetime) -> None:
        self.until = until
        detail = f"{site.title}'s rate limit is reached. Tendril goes on at {until.astimezone(UTC):%H:%M:%S} UTC."
        super().__init__("FORGE_RATE_LIMITED", detail)


@contextmanager
def unless_refused(*http_statuses: int) -> Iterator[None]:
    """Go on after the block if the forge answers with one of these."""
    try:
        yield
    except Refused as error:
        if error.http_status not in http_statuses:
            raise
