"""Middleware for the console's pages."""

import threading
import unicodedata
from collections.abc import Callable

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from tendril.core.errors import Invalid
from tendril.core.http import limits

View = Callable[[HttpRequest], HttpResponse]

MAX_SEARCH_CHARS = 500  # each word adds a condition, and SQLite takes no more than 1,000

# Unfold needs both exceptions: Alpine evaluates its attributes, and the theme is an inline style.
POLICY = (
    "default-src 'self'; script-src 'self' 'unsafe-eval'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "object-src 'none'; base-uri 'none'; frame-ancestors 'none'"
)


def guard_pages(view: View) -> View:
    def guarded(request: HttpRequest) -> HttpResponse:
        if not request.path.startswith("/admin/"):
            return view(request)
        if fault := _fault_in_address(request):
            return render(request, "core/problem.html", {"error": fault}, status=fault.status)
        response = view(request)
        # A browser holds redirects to `form-action` too, and signing in may end at an OAuth client.
        forms = "" if request.path == settings.LOGIN_URL else "; form-action 'self'"
        response.headers["Content-Security-Policy"] = POLICY + forms
        return response

    return guarded


def _fault_in_address(request: HttpRequest) -> Invalid | None:
    if "\0" in request.path or "%00" in request.META.get("QUERY_STRING", ""):
        return Invalid("INVALID_TEXT", "The address holds a NUL character.", "Remove it.")
    if len(request.GET.get("q", "")) > MAX_SEARCH_CHARS:
        return Invalid("INVALID_TEXT", f"A search takes at most {MAX_SEARCH_CHARS} characters.", "Try a few words.")
    return None


def throttle_sign_in(view: View) -> View:
    one_at_a_time = threading.Lock()  # or guesses sent together would all be let in before the first is counted

    def throttled(request: HttpRequest) -> HttpResponse:
        if request.method != "POST" or request.path != settings.LOGIN_URL:
            return view(request)
        allowances = _allowances(request)
        with one_at_a_time:
            used = [limits.count(*allowance, increment=False) for allowance in allowances]
            if wait := max((usage.reset for usage in used if not usage.remaining), default=0):
                refusal = render(request, "console/throttled.html", {"seconds": wait}, status=429)
                refusal.headers["Retry-After"] = str(wait)
                return refusal
            response = view(request)
            if response.status_code == 200:  # the form again, where a success redirects
                for allowance in allowances:
                    limits.count(*allowance)
        return response

    return throttled


def _allowances(request: HttpRequest) -> list[tuple[str, str, str]]:
    """Failures that are allowed. One address runs out long before it can lock a person out everywhere."""
    name = unicodedata.normalize("NFKC", request.POST.get("username", "").strip()[:200])
    address = limits.address(request)
    return [
        ("sign-in", f"{address} {name}", "10/5m"),
        ("sign-in from", address, "40/5m"),
        ("sign-in as", name, "100/5m"),
    ]
