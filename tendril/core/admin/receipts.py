"""A form that is sent twice, by a double click, a reload or a browser's retry, is acted on once."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta

from django.contrib import messages
from django.db import IntegrityError, transaction
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils import timezone
from django.utils.crypto import salted_hmac

from tendril.core.errors import Conflict
from tendril.core.models import Receipt

KEPT = timedelta(days=30)
PATIENCE_SECONDS = 20
SECRET_IS_GONE = "Its secret was shown the first time, and is kept nowhere. If you missed it, end it and make another."


@dataclass(frozen=True)
class Outcome:
    """What to tell the person, and where to take them."""

    message: str
    url: str
    warning: str = ""
    secret: dict[str, str] = field(default_factory=dict)  # shown once, and never stored

    def reply(self, request: HttpRequest) -> HttpResponse:
        messages.success(request, self.message)
        if self.warning:
            messages.warning(request, self.warning)
        return HttpResponseRedirect(self.url)


def once(request: HttpRequest, work: Callable[[], Outcome], *, atomic: bool = True, part: str = "") -> Outcome:
    """Do the work of a POST, unless the same one has been done. Work that raises leaves no receipt.

    Work that is not `atomic` runs outside any transaction, so it may wait for git or for another host.
    `part` tells apart several pieces of work in one request.
    """
    key = _key(request, part)
    if atomic:
        with transaction.atomic():
            return _keep(key, work()) if _take(key) else _await(key)
    if not _take(key):
        return _await(key)
    try:
        return _keep(key, work())
    except BaseException:
        Receipt.objects.filter(pk=key).delete()
        raise


def earlier(request: HttpRequest) -> Outcome | None:
    """What came of this POST, if it has been done."""
    stored = Receipt.objects.filter(pk=_key(request)).values_list("outcome", flat=True).first()
    return _repeated(stored) if stored else None


def prune() -> None:
    Receipt.objects.filter(created_at__lt=timezone.now() - KEPT).delete()


def _key(request: HttpRequest, part: str = "") -> str:
    """Each form that is drawn has its own `once`. What was typed counts too: a corrected form is a new request."""
    if not request.POST.get("once"):
        return ""
    sent = sorted(item for item in request.POST.lists() if item[0] != "csrfmiddlewaretoken")
    text = json.dumps([request.user.pk, request.path, part, sent])
    return salted_hmac(__name__, text, algorithm="sha256").hexdigest()  # keyed, as it may cover a password


def _take(key: str) -> bool:
    """A twin that arrives at the same moment waits here until the first has committed or failed."""
    if not key:
        return True
    try:
        with transaction.atomic():
            Receipt.objects.create(key=key)
    except IntegrityError:
        return False
    return True


def _keep(key: str, outcome: Outcome) -> Outcome:
    warning = SECRET_IS_GONE if outcome.secret else outcome.warning
    Receipt.objects.filter(pk=key).update(outcome={"message": outcome.message, "url": outcome.url, "warning": warning})
    return outcome


def _await(key: str) -> Outcome:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while receipt := Receipt.objects.filter(pk=key).first():
        if receipt.outcome:
            return _repeated(receipt.outcome)
        if time.monotonic() > deadline:
            raise Conflict("SENT_TWICE", "This was sent twice, and the first has not finished.", "Look again soon.")
        time.sleep(0.1)
    raise Conflict("SENT_TWICE", "This was sent twice, and the first was refused.", "Send it again to see why.")


def _repeated(stored: dict[str, str]) -> Outcome:
    return Outcome(
        f"{stored['message'].rstrip('.')}. It was sent twice, and done once.", stored["url"], stored["warning"]
    )
