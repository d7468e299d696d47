"""A stopwatch for REST, the console, the terminal and MCP, and the same work at two sizes."""

import html
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import median

import httpx
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from benchmarks.figures import Figure, sooner, timed
from benchmarks.stage import Json, Stage, fail, run, until
from tests.support.servers import TENDRIL, Server

ROUNDS, TERMINAL_ROUNDS, POLL_SECONDS = 5, 2, 0.05
HIDDEN_FIELD = re.compile(r'<input type="hidden" name="([^"]+)" value="([^"]*)"')

Seconds = dict[str, float]


def small_and_large(
    stage: Stage, work: Callable[[Stage, int], Seconds], unit: str, small: int, large: int
) -> Iterator[Figure]:
    few, many = work(stage, small), work(stage, large)
    for name, seconds in many.items():
        yield sooner(name, seconds, f"{small:,} {unit} in place of {large:,}", few[name])


class Person:
    """An admin who is signed in everywhere. A call's `{names}` are filled in from `ids`."""

    def __init__(self, stage: Stage, server: Server) -> None:
        self.server, self.api = server, server.client
        self.seconds: Seconds = {}
        self.ids: dict[str, object] = {}
        hooks = {"response": [lambda reply: reply.is_error and fail(reply)]}
        browser = httpx.Client(base_url=server.url, timeout=120, trust_env=False, event_hooks=hooks)
        self._browser = stage.enter_context(browser)
        self._send("/admin/login/", self._form("/admin/login/") | {"username": "admin", "password": server.password})
        self._portal = stage.enter_context(start_blocking_portal())
        mcp = Client(StdioServerParameters(command=str(TENDRIL), args=["mcp"], env=server.env))
        self._mcp = stage.enter_context(self._portal.wrap_async_context_manager(mcp))

    def repeats(self, *calls: str, note: str = "") -> None:
        """Time calls that can be made again and again."""
        for call in calls:
            if call.startswith("tendril"):
                seconds = min(timed(self.call, call) for _ in range(TERMINAL_ROUNDS))
            else:
                seconds = median(timed(self.call, call) for _ in range(ROUNDS))
            self.seconds[f"`{call}`{note}"] = seconds

    def once(self, call: str, **body: object) -> Json:
        with self.timing(f"`{call}`"):
            return self.call(call, **body)

    def submits(self, name: str, page: str, **fields: str) -> None:
        """Load a page of the console, and time the sending of its form."""
        page = page.format(**self.ids)
        form = self._form(page) | fields
        with self.timing(f"{name}, in the console"):
            self._send(page, form)

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds[name] = time.perf_counter() - started

    def call(self, call: str, **body: object) -> Json:
        """`GET /path`, `/admin/page`, `tendril WORDS` or `MCP TOOL key=value`. Only REST's reply is returned."""
        first, *words = call.format(**self.ids).split()
        if first == "tendril":
            run([TENDRIL, *words], self.server)
        elif first == "MCP":
            result = self._portal.call(self._mcp.call_tool, words[0], dict(word.split("=") for word in words[1:]))
            assert not result.is_error, result.content
        elif first.startswith("/admin"):
            assert self._browser.get(first).status_code == 200, first
        else:
            reply = self.api.request(first, words[0], json=body or None)
            return reply.json() if reply.content and "json" in reply.headers["Content-Type"] else {}
        return {}

    def waits_for(self, plan: object, *standings: str) -> Json:
        until(lambda: self.call(f"GET /api/v1/plans/{plan}")["standing"] in (*standings, "failed"), POLL_SECONDS)
        found = self.call(f"GET /api/v1/plans/{plan}")
        assert found["standing"] in standings, found["failure"]
        return found

    def _form(self, page: str) -> dict[str, str]:
        """The hidden fields of its first form."""
        return {name: html.unescape(value) for name, value in HIDDEN_FIELD.findall(self._browser.get(page).text)[::-1]}

    def _send(self, page: str, form: dict[str, str]) -> None:
        assert self._browser.post(page, data=form).is_redirect, f"{page} refused its form"
