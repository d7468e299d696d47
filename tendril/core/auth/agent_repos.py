"""The repos of an agent whose token has no list of its own, from Shipwright's agents service."""

import logging
import time
from dataclasses import replace
from urllib.parse import quote

from django.conf import settings
from pydantic import BaseModel, ValidationError

from tendril.core.auth.callers import Caller

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 5
REUSE_SECONDS = 3
_recent: dict[str, tuple[float, tuple[str, ...]]] = {}


class _Agent(BaseModel):
    repos: tuple[str, ...]


def resolve(caller: Caller) -> tuple[Caller, bool]:
    """Return the caller with its repos, and whether they are missing because the look-up failed."""
    service, key = settings.SHIPWRIGHT_TASK_STORE_AGENTS_URL, settings.SHIPWRIGHT_TASK_STORE_AGENTS_API_KEY
    if caller.agent_id is None or caller.repos is not None or not (service and key):
        return caller, False
    repos = _look_up(f"{service.rstrip('/')}/agents/{quote(caller.agent_id, safe='')}", key)
    return replace(caller, repos=repos or ()), repos is None


def _look_up(url: str, key: str) -> tuple[str, ...] | None:
    import httpx  # most deployments never need it in the web process

    good_until, repos = _recent.get(url, (0, ()))
    if time.monotonic() < good_until:
        return repos
    try:
        reply = httpx.get(url, headers={"Authorization": f"Bearer {key}"}, timeout=TIMEOUT_SECONDS)
        repos = _Agent.model_validate_json(reply.raise_for_status().content).repos
    except (httpx.HTTPError, httpx.InvalidURL, ValidationError) as error:
        logger.warning("Could not look up an agent's repos at %s: %s", url, type(error).__name__)
        return None
    _recent[url] = time.monotonic() + REUSE_SECONDS, repos
    return repos
