"""Calls to a forge's REST API: signing in, pages, ETags, limits and errors, the same for every forge."""

import json
import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Annotated, Any, NamedTuple, TypeVar

import httpx
from pydantic import BaseModel, BeforeValidator

from plans.forges import limits
from plans.forges.errors import Outage, Refused
from tendril.core.errors import Unavailable
from tendril.core.masking import mask
from tendril.plain import line, storable
from worktrees.git.forge_sites import Site

TIMEOUT_SECONDS = 30  # for a whole reply
PER_PAGE, MOST_ENTRIES = 100, 5000
MOST_BYTES = 100_000_000  # of a reply
LOG_BYTES = 200_000  # the end that is kept
FORBIDDEN_SECONDS = 600  # a missing permission is not asked about at every look, since each refusal costs quota

Text = Annotated[str, BeforeValidator(lambda value: storable(str(value or "")))]
Shape = TypeVar("Shape", bound=BaseModel)
Page = dict[str, Any]  # etag, items and next; or forbidden and until
Pages = dict[str, Page]


class Costs(NamedTuple):
    """For how many seconds each request uses up the share of the forge's rate limits that intake may have."""

    request: float
    unchanged: float
    creation: float


class Ignored(BaseModel):
    """The shape of a reply that nobody reads."""


class Api:
    """Paths start at the API's root. `known` is an earlier one's `pages`: GitHub charges nothing for what is unchanged.

    Each page is read once, until `pages` is cleared or something is written.
    """

    def __init__(self, site: Site, http: httpx.Client, costs: Costs, known: Pages) -> None:
        self.site, self.known, self._http, self._costs = site, known, http, costs
        self.pages: Pages = {}
        self.has_news = False
        self.shares_limits = True  # with the workers, through the database
        self.spent = 0.0  # by `costs`
        self._current: set[str] = set()

    def start_afresh(self, known: Pages | None = None) -> None:
        self.known, self.pages, self._current = known or {}, {}, set()

    def get(self, shape: type[Shape], path: str, *, optional: bool = False, **query: str) -> Shape:
        """With `optional`, here and below, a 403 is remembered for a while."""
        (found,) = self.page(shape, path, optional=optional, **query) or self._not_the_forge(path)
        return found

    def page(
        self, shape: type[Shape], path: str, *, inside: str = "", optional: bool = False, **query: str
    ) -> list[Shape]:
        """A list that comes whole, or the first page of one. Some replies keep it `inside` an object."""
        return [shape(**item) for item in self._page(shape, path, query, inside, optional)["items"]]

    def all(
        self, shape: type[Shape], path: str, *, inside: str = "", optional: bool = False, **query: str
    ) -> list[Shape]:
        """Every page of a list. Of a link to the next, only the query is used, so the token goes nowhere else."""
        items: list[Shape] = []
        query = {**query, "per_page": str(PER_PAGE)}
        while query:
            page = self._page(shape, path, query, inside, optional)
            items += [shape(**item) for item in page["items"]]
            query = page["next"] if page["items"] else {}
            self.require_few(len(items), path)
        return items

    def require_few(self, entries: int, path: str) -> None:
        if entries > MOST_ENTRIES:
            raise Refused(self.site, 0, f"{self.site.title} has more than {MOST_ENTRIES:,} entries in {path}.")

    def write(self, shape: type[Shape], method: str, path: str, *, optional: bool = False, **body: Any) -> Shape:
        self._current.clear()
        with self._remembering_403(f"{method} {path}", optional), limits.spaced_write(self.site):
            self.spent += self._costs.creation if method == "POST" else 0
            _, content = self._request(method, self._url(path), json=body)
        (found,) = self._parse(shape, content, "", path) or self._not_the_forge(path)
        return found

    def ask_graphql(self, shape: type[Shape], url: str, query: str, **variables: Any) -> Shape:
        _, content = self._request("POST", httpx.URL(url), json={"query": query, "variables": variables})
        self.spent -= self._costs.request - self._costs.unchanged  # it has an hourly quota of its own
        (found,) = self._parse(shape, content, "", url) or self._not_the_forge(url)
        return found

    def end_of(self, path: str) -> str:
        """The end of a log. A forge may redirect to another host for it, and httpx leaves the token behind."""
        _, end = self._request("GET", self._url(path), keep=LOG_BYTES)
        return storable(end.decode(errors="replace"))

    def _page(self, shape: type[BaseModel], path: str, query: Mapping[str, str], inside: str, optional: bool) -> Page:
        url = self._url(path).copy_merge_params(query)
        key = f"{shape.__name__} {url}"
        if key in self._current:
            return self.pages[key]
        page = self.pages.get(key) or self.known.get(key, {})
        may_have_grown = len(page.get("items", ())) == PER_PAGE and not page["next"]  # its ETag would not tell
        headers = {"if-none-match": page["etag"]} if page.get("etag") and not may_have_grown else {}
        with self._remembering_403(key, optional):
            reply, content = self._request("GET", url, headers=headers)
        if reply.status_code != 304:
            items = [item.model_dump(mode="json") for item in self._parse(shape, content, inside, path)]
            self.has_news |= items != page.get("items")
            following = dict(httpx.URL(reply.links.get("next", {}).get("url", "")).params)
            page = {"etag": reply.headers.get("etag", ""), "items": items, "next": following}
        self.pages[key] = page
        self._current.add(key)
        return page

    @contextmanager
    def _remembering_403(self, key: str, optional: bool) -> Iterator[None]:
        page = self.pages.get(key) or self.known.get(key, {})
        if page.get("until", 0) > time.time():
            self.pages[key] = page
            raise Refused(self.site, 403, page["forbidden"])
        try:
            yield
        except Refused as error:
            if optional and error.http_status == 403:
                self.pages[key] = {"forbidden": error.detail, "until": time.time() + FORBIDDEN_SECONDS}
            raise

    def _request(self, method: str, url: httpx.URL, keep: int = 0, **options: Any) -> tuple[httpx.Response, bytes]:
        """There are no retries: they would sleep with a lease held, and repeat a POST that may have worked."""
        site, status = self.site, 0
        if self.shares_limits:
            limits.require_allowance(site)
        try:
            with self._http.stream(method, url, **options) as reply:
                status, content = reply.status_code, self._read(reply, keep)
        except httpx.TimeoutException:
            raise Outage(site, f"has not answered within {TIMEOUT_SECONDS} s.") from None
        except httpx.HTTPError as error:
            raise Outage(site, f"cannot be reached: {error!r}.") from None
        finally:
            self.spent += self._costs.unchanged if status == 304 else self._costs.request
        if status >= 500:
            raise Outage(site, f"answers {status}.")
        if status >= 400:
            message = _message(content) or reply.reason_phrase
            if self.shares_limits and limits.is_refusal(status, reply.headers, message):
                raise limits.note_refusal(site, reply.headers)
            raise Refused(site, status, f"{site.title} answers {status} to {method} {url.path}: {message}.")
        if reply.request.method != method:  # a redirect has turned it into a GET
            advice = f"Correct {site.url_variable} or the remote."
            raise Refused(site, 0, f"{site.title} has moved {url.path} to {reply.url}. {advice}")
        if self.shares_limits:
            limits.note_success(site, reply.headers)
        return reply, content

    def _read(self, reply: httpx.Response, keep: int) -> bytes:
        content, size, deadline = bytearray(), 0, time.monotonic() + TIMEOUT_SECONDS
        for chunk in reply.iter_bytes():
            content += chunk
            size += len(chunk)
            if keep:
                del content[:-keep]
            if size > MOST_BYTES:
                raise Outage(self.site, f"sends more than {MOST_BYTES:,} bytes in one reply.")
            if time.monotonic() > deadline:  # httpx times each read alone
                raise httpx.ReadTimeout("")
        return bytes(content)

    def _parse(self, shape: type[Shape], content: bytes, inside: str, path: str) -> list[Shape]:
        try:
            found = json.loads(content)[inside] if inside else json.loads(content)
            entries = [found] if isinstance(found, dict) else found or []  # Gitea sends null for an empty list
            return [shape.model_validate(entry) for entry in entries]
        except (ValueError, LookupError, TypeError, RecursionError):
            return self._not_the_forge(path)

    def _not_the_forge(self, path: str) -> Any:
        site = self.site
        wanted = "the API's address, which on an Enterprise server ends in /api/v3"
        hint = f"{site.url_variable} must be {wanted if site.kind == 'github' else 'the address of its start page'}."
        raise Unavailable("NOT_THE_FORGE", f"The reply to {path} is not {site.title}'s.", hint)

    def _url(self, path: str) -> httpx.URL:
        return httpx.URL(f"{self.site.api}/{path}")


@contextmanager
def opened(site: Site, headers: Mapping[str, str], costs: Costs, known: Pages) -> Iterator[Api]:
    if not site.token:
        hint = f"Set {site.token_variable} for Tendril's workers and restart them; this then goes on by itself."
        raise Unavailable("NO_FORGE_TOKEN", f"Tendril has no token for {site.title}.", hint)
    if not (site.token.isascii() and site.token.isprintable()):
        raise Refused(site, 401, f"{site.token_variable} holds characters that no token has.")
    headers = {"authorization": f"Bearer {site.token}", "user-agent": "tendril", **headers}
    with httpx.Client(headers=headers, timeout=TIMEOUT_SECONDS, follow_redirects=True, verify=_tls()) as http:
        yield Api(site, http, costs, known)


@cache
def _tls() -> ssl.SSLContext:
    """Loading the certificates takes longer than a poll does."""
    return httpx.create_ssl_context()


def _message(content: bytes) -> str:
    try:
        problem = json.loads(content)
        causes = [error.get("message") if isinstance(error, dict) else error for error in problem.get("errors") or ()]
        parts = [problem.get("message"), problem.get("error_description") or problem.get("error"), *causes]
    except (ValueError, TypeError, AttributeError):
        return ""
    return line(mask("; ".join(map(str, filter(None, parts))))).rstrip(".")
