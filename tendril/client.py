"""The REST client of the terminal and of MCP. It imports no Django, so that both start quickly."""

import json
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, Literal
from urllib.parse import quote

import httpx

from tendril.core import home
from tendril.core.errors import GENERAL_HINT, DomainError, Invalid, NotFound, Unavailable

Json = dict[str, Any]
Priority = Literal["critical", "high", "medium", "low", "lowest"]

PLANS = "/api/v1/plans"
DIGEST = "/api/v1/digest"
TENDRIL = "tendril"  # the assignee of the tasks that Tendril works itself
PAGE = 200
LOOPBACK = ("127.0.0.1", "localhost", "::1")
RATE_LIMIT_PATIENCE = 130  # seconds; two windows of a limit per minute
START_ONE = "Start one with `tendril up` in your repository, or set TENDRIL_URL and TENDRIL_TOKEN to reach another."
NO_SERVER = "NO_SERVER"
OUTAGES = (NO_SERVER, "DATABASE_UNAVAILABLE")


class Refused(DomainError):
    """An error that the server answered with."""

    def __init__(self, reply: httpx.Response, problem: Json) -> None:
        hint = problem.get("hint", "")
        super().__init__(problem["code"], problem["detail"], "" if hint == GENERAL_HINT else hint)
        self.status = reply.status_code
        wait = reply.headers.get("Retry-After", "")
        self.retry_after = max(int(wait), 1) if wait.isdecimal() else 1


class Client:
    """`on_wait` hears why a call is being held up. With `outage_patience`, reads outlast a restart of that length."""

    def __init__(self, url: str, token: str, on_wait: Callable[[str], None] = lambda reason: None) -> None:
        address = _address(url)
        if not (token.isascii() and token.isprintable()):
            raise Invalid("BAD_SETTING", "The token holds characters that no token has.", "Check TENDRIL_TOKEN.")
        self.url = str(address.copy_with(userinfo=b"")).rstrip("/")
        self.outage_patience: float = 0
        self._on_wait = on_wait
        self._http = httpx.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {token}"},
            timeout=httpx.Timeout(120, connect=10),
            trust_env=address.host not in LOOPBACK,  # a proxy cannot reach this machine's own server
            verify=address.scheme == "https",  # loading certificates is slow, and redirects are not followed
        )

    def get(self, path: str, /, **params: Any) -> Any:
        return self.call("GET", path, params=_given(params))

    def post(self, path: str, /, **body: Any) -> Any:
        return self.call("POST", path, _given(body))

    def call(self, method: str, path: str, body: Any = None, **options: Any) -> Any:
        """Return the reply's JSON or text, or None if it is empty."""
        content = None if body is None else json.dumps(body)
        started = time.monotonic()
        while True:
            try:
                with self.stream(method, path, content, **options) as reply:
                    return self._content(reply)
            except DomainError as error:
                # A throttled call was not carried out. A write that met an outage may have been, so it is not repeated.
                if isinstance(error, Refused) and error.status == httpx.codes.TOO_MANY_REQUESTS:
                    pause, patience = error.retry_after, max(RATE_LIMIT_PATIENCE, self.outage_patience)
                else:
                    pause, patience = 1, self.outage_patience if method == "GET" and error.code in OUTAGES else 0
                if time.monotonic() - started + pause > patience:
                    raise
                self._on_wait(error.detail)
                time.sleep(pause)

    def upload(self, path: str, chunks: Iterable[bytes]) -> Any:
        with self.stream("POST", path, chunks, timeout=httpx.Timeout(None, connect=10)) as reply:
            return self._content(reply)

    @contextmanager
    def stream(self, method: str, path: str, content: Any = None, **options: Any) -> Iterator[httpx.Response]:
        try:
            with self._http.stream(method, path, content=content, **options) as reply:
                if not reply.is_success:
                    raise self._refusal(reply)
                yield reply
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise Unavailable(NO_SERVER, f"No server answers at {self.url} ({error}).", START_ONE) from None
        except httpx.RequestError as error:
            detail = f"The connection to {self.url} broke ({str(error) or type(error).__name__})."
            raise Unavailable(NO_SERVER, detail, "Look at what was done before you try again.") from None

    def plans(self, limit: int, offset: int = 0, **filters: Any) -> list[Json]:
        found: list[Json] = []
        while wanted := min(PAGE, limit - len(found)):
            found += (page := self.get(PLANS, limit=wanted, offset=offset + len(found), **filters))
            if len(page) < wanted:
                break
        return found

    def tasks(self, limit: int, offset: int = 0, **filters: Any) -> tuple[list[Json], int]:
        """A page of tasks, newest first, and how many match."""
        reply = self.get("/tasks", sort="desc", limit=limit, offset=offset, **filters)
        found = reply["tasks"]
        is_unpaged = filters.get("state") == "blocked" and not filters.get("status")
        return found[offset : offset + limit] if is_unpaged else found, reply["total"]

    def why_task_waits(self, task_id: str) -> list[str]:
        return self.get(task_path(task_id, "why"))["reasons"]

    def _content(self, reply: httpx.Response) -> Any:
        kind = reply.headers.get("Content-Type", "")
        reply.read()
        if kind.startswith("text/plain"):
            return reply.text
        try:
            return reply.json() if reply.content else None
        except ValueError:
            raise self._stranger(reply) from None

    def _refusal(self, reply: httpx.Response) -> DomainError:
        reply.read()
        try:
            return Refused(reply, reply.json())
        except (ValueError, KeyError, TypeError):
            if reply.status_code == httpx.codes.TOO_MANY_REQUESTS:
                return Refused(reply, {"code": "RATE_LIMITED", "detail": f"{self.url} asks for fewer requests."})
            return self._stranger(reply)

    def _stranger(self, reply: httpx.Response) -> DomainError:
        """A proxy whose Tendril is down, or another program."""
        detail = f"{self.url} answered {reply.status_code} {reply.reason_phrase}, and not as Tendril does."
        return Unavailable(NO_SERVER, detail, "Check TENDRIL_URL, and that the server is running.")


def connect(on_wait: Callable[[str], None] = lambda reason: None) -> Client:
    """A client of TENDRIL_URL, or else of the local instance, whose admin token goes to no other address."""
    url, token = (os.environ.get(name, "").strip() for name in ("TENDRIL_URL", "TENDRIL_TOKEN"))
    local_url, local_token = home.local_instance() or ("", "")
    if not (url := url or local_url):
        raise Unavailable(NO_SERVER, "No Tendril server is running.", START_ONE)
    is_local = url.rstrip("/").replace("//localhost:", "//127.0.0.1:") == local_url or url == local_url
    if not (token := token or (local_token if is_local else os.environ.get("TENDRIL_ADMIN_TOKEN", "")).strip()):
        hint = "Set TENDRIL_TOKEN; `tendril token create` on the server's machine makes one."
        raise Invalid("NO_TOKEN", "There is no token for this server.", hint)
    return _client(url, token, on_wait)


_client = lru_cache(maxsize=4)(Client)  # so that a long-lived caller reuses its connections


@contextmanager
def expecting(*refusals: int | str) -> Iterator[None]:
    """Go on after a refusal with one of these statuses or codes."""
    try:
        yield
    except Refused as refusal:
        if refusal.status not in refusals and refusal.code not in refusals:
            raise


def plan_path(reference: str, part: str = "") -> str:
    return item_path(PLANS, reference, part)


def task_path(task_id: str, part: str = "") -> str:
    return item_path("/tasks", task_id, part)


def item_path(collection: str, name: str, part: str = "") -> str:
    if name in ("", ".", "..") or "/" in name:  # it would name another route
        raise NotFound("NOT_FOUND", f"{name!r} is not an id.")
    return f"{collection}/{quote(name, safe='', errors='replace')}/{part}".removesuffix("/")


def _address(url: str) -> httpx.URL:
    try:
        address = httpx.URL(url)
        if address.scheme in ("http", "https") and address.host and (address.port or 0) < 2**16:
            return address
    except (httpx.InvalidURL, UnicodeError):
        pass
    raise Invalid("BAD_SETTING", "TENDRIL_URL must be a URL that starts with http:// or https://.")


def _given(values: Json) -> Json:
    return {name: value for name, value in values.items() if value is not None}
