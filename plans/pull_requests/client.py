"""One repository's REST API, through githubkit, which is imported only once there is something to ask."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlencode

from django.conf import settings
from pydantic import BaseModel, ValidationError

from plans.pull_requests import limits
from tendril.core.errors import Unavailable
from tendril.core.masking import mask

if TYPE_CHECKING:
    import httpx
    from githubkit import GitHub

API_VERSION = "2022-11-28"  # the next one drops `merge_commit_sha`, and older Enterprise servers refuse it
TIMEOUT_SECONDS = 30
PER_PAGE, MOST_PAGES = 100, 50
LOG_BYTES, MOST_LOG_BYTES = 200_000, 100_000_000  # the end that is kept, and how far it is looked for
HINTS = {
    401: "Set TENDRIL_GITHUB_TOKEN to a valid token, and restart the workers.",
    403: "Give TENDRIL_GITHUB_TOKEN the permissions that docs/github.md lists.",
    404: "Check the repository's name, TENDRIL_GITHUB_URL, and that TENDRIL_GITHUB_TOKEN may see the repository.",
}

Shape = TypeVar("Shape", bound=BaseModel)
Pages = dict[str, dict[str, Any]]  # by URL: etag, items, next


class Refused(Unavailable):
    def __init__(self, http_status: int, detail: str) -> None:
        self.http_status = http_status
        super().__init__("GITHUB_REFUSED", detail, HINTS.get(http_status, ""))


class Outage(Unavailable):
    def __init__(self, problem: str) -> None:
        super().__init__(
            "GITHUB_UNREACHABLE", mask(f"{settings.TENDRIL_GITHUB_URL} {problem}"), "Tendril keeps trying."
        )


@contextmanager
def connect(name: str, known: Pages | None = None) -> Iterator["Client"]:
    """`known` is an earlier client's `pages`: what has not changed since then costs none of the rate limit."""
    if not (token := settings.TENDRIL_GITHUB_TOKEN):
        hint = "Set TENDRIL_GITHUB_TOKEN for Tendril's workers and restart them; this then goes on by itself."
        raise Unavailable("NO_GITHUB_TOKEN", "Pull requests need a GitHub token.", hint)
    from githubkit import GitHub

    # Its own retries would sleep through a rate limit with a lease held, and repeat a POST that may have worked.
    with GitHub(
        token, base_url=settings.TENDRIL_GITHUB_URL, timeout=TIMEOUT_SECONDS, http_cache=False, auto_retry=False
    ) as github:
        yield Client(github, name, known or {})


class Client:
    def __init__(self, github: "GitHub[Any]", name: str, known: Pages) -> None:
        self.name, self._github, self._known = name, github, known
        self._root = f"{settings.TENDRIL_GITHUB_URL}/repos/{name}"
        self.pages: Pages = {}

    def get(self, shape: type[Shape], path: str) -> Shape:
        return shape(**self._page(shape, f"{self._root}/{path}", "")["items"][0])

    def all(self, shape: type[Shape], path: str, *, inside: str = "", **query: str) -> list[Shape]:
        """Every page of a list, which some replies keep `inside` an object."""
        items: list[Shape] = []
        url = f"{self._root}/{path}?{urlencode({**query, 'per_page': PER_PAGE})}"
        for _ in range(MOST_PAGES):
            page = self._page(shape, url, inside)
            items += [shape(**item) for item in page["items"]]
            if not (url := page["next"]):
                return items
            if not url.startswith(f"{settings.TENDRIL_GITHUB_URL}/"):
                raise Outage("names a next page on another server, which must not get the token.")
        raise Refused(0, f"{self.name} has more than {PER_PAGE * MOST_PAGES} entries in {path}.")

    def write(self, shape: type[Shape], method: str, path: str, **body: str) -> Shape:
        with limits.spaced_write():
            return _parse(shape, self._request(method, f"{self._root}/{path}", json=body), "")[0]

    def end_of(self, path: str) -> str:
        """The end of a log. GitHub redirects to another host for it, and httpx leaves the token behind."""
        import httpx

        reply, end = self._request("GET", f"{self._root}/{path}", stream=True), b""
        try:
            for chunk in reply.iter_bytes(LOG_BYTES):
                end = (end + chunk)[-LOG_BYTES:]
                if reply.num_bytes_downloaded > MOST_LOG_BYTES:
                    break
        except httpx.HTTPError as error:
            raise Outage(f"broke off a log: {error!r}.") from None
        finally:
            reply.close()
        return end.decode(errors="replace").replace("\0", "")

    def _page(self, shape: type[BaseModel], url: str, inside: str) -> dict[str, Any]:
        if url in self.pages:
            return self.pages[url]
        page = self._known.get(url, {})
        may_have_grown = len(page.get("items", ())) == PER_PAGE and not page["next"]  # its ETag would not tell
        reply = self._request("GET", url, etag="" if may_have_grown else page.get("etag", ""))
        if reply.status_code != 304:
            items = [item.model_dump(mode="json") for item in _parse(shape, reply, inside)]
            page = {
                "etag": reply.headers.get("etag", ""),
                "items": items,
                "next": reply.links.get("next", {}).get("url"),
            }
        self.pages[url] = page
        return page

    def _request(self, method: str, url: str, etag: str = "", **options: Any) -> "httpx.Response":
        from githubkit.exception import RateLimitExceeded, RequestError, RequestFailed

        limits.require_allowance()
        headers = {"X-GitHub-Api-Version": API_VERSION} | ({"If-None-Match": etag} if etag else {})
        try:
            reply = self._github.request(method, url, headers=headers, **options).raw_response
        except RequestFailed as error:
            status, message = error.response.status_code, _message(error.response.raw_response)
            if isinstance(error, RateLimitExceeded) or status == 429 or (status == 403 and "rate limit" in message):
                raise limits.note_refusal(error.response.headers) from None
            if status >= 500:
                raise Outage(f"answers {status}.") from None
            raise Refused(status, f"GitHub answers {status} to {method} {error.request.url.path}: {message}.") from None
        except RequestError as error:
            raise Outage(f"cannot be reached: {error.exc!r}.") from None
        limits.note_success(reply.headers)
        return reply


def _parse(shape: type[Shape], reply: "httpx.Response", inside: str) -> list[Shape]:
    try:
        content = reply.json()[inside] if inside else reply.json()
        return [shape.model_validate(item) for item in (content if isinstance(content, list) else [content])]
    except (ValidationError, ValueError, LookupError, TypeError):
        detail = f"The reply to {reply.url.path} is not GitHub's."
        hint = "TENDRIL_GITHUB_URL must be the API's address, which on an Enterprise server ends in /api/v3."
        raise Unavailable("NOT_GITHUB", detail, hint) from None


def _message(reply: "httpx.Response") -> str:
    try:
        problem = reply.json()
        causes = [error.get("message") if isinstance(error, dict) else error for error in problem.get("errors", ())]
        return mask("; ".join(filter(None, [problem["message"], *causes])))[:500].rstrip(".")
    except (ValueError, LookupError, TypeError, AttributeError):
        return reply.reason_phrase
