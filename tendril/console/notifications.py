"""Telling people what has entered the inbox, and when the queue's work has ended.

One step notes each message and another sends it, so no run waits on either.
"""

import hashlib
import logging
import re
from collections.abc import Iterator
from datetime import timedelta
from functools import cache

from django.conf import settings
from django.db import transaction
from django.db.models import Q
from django.db.models.functions import Now
from django.urls import reverse
from django.utils import timezone

from tasks import rows
from tasks.models import Status, Task, stamp
from tasks.validation import read_time
from tendril import plain, wording
from tendril.console import digest, inbox, queue_ends, services
from tendril.console.models import Notification, NotificationQuerySet
from tendril.console.services import Service
from tendril.core import masking
from tendril.core.auth.callers import ADMIN
from tendril.core.back_off import BackOff
from tendril.core.db import leases
from tendril.core.db.leases import FREE, Lease

logger = logging.getLogger(__name__)

SETTLE = timedelta(seconds=3)  # a plan is a Draft for an instant on its way to running
RETRY = BackOff(timedelta(seconds=5), timedelta(minutes=30))
REMEMBERED = timedelta(days=30)
TITLE_CHARS, REASON_CHARS = 150, 1000
BATCH = 500
DIGEST = "digest-"  # how the `item` of one begins
DIGEST_LINES, DIGEST_LINE_CHARS = 10, 120  # of each of its lists
MENTION = re.compile(r"(?<=<)(?=[!@#])|(?<=@)(?=(?:everyone|here|channel|all|room)\b)", re.IGNORECASE)


def collect() -> None:
    """Note the new items, and drop the unsent notes of those that a person has dealt with."""
    usable = _usable(services.configured())
    # Read before the inbox is, so that what another worker notes meanwhile is not taken for dealt with.
    noted = {(item, service): pk for pk, item, service in Notification.objects.values_list("pk", "item", "service")}
    waiting, new = set(), []
    for item, needs in _news():
        keys = [hashlib.sha256(need.key.encode()).hexdigest() for need in needs]
        waiting.update(keys)
        if needs[0].since > timezone.now() - SETTLE or _told_already(item):
            continue
        for service in usable:
            missing = [key for key in keys if (key, service) not in noted]
            if missing == keys:
                new.append(Notification(item=missing.pop(0), service=service, task=needs[0].task_id, **_message(item)))
            # A stack that has been told of stays so while it grows, and when its first plans have landed.
            new += [Notification(item=key, service=service, sent_at=timezone.now()) for key in missing]
    for start in range(0, len(new), BATCH):
        Notification.objects.bulk_create(new[start : start + BATCH], ignore_conflicts=True)

    # A sent one is kept for a while: another worker may still hold an inbox that has its item.
    unsent_item = Q(sent_at=None) & ~Q(item__startswith=DIGEST)
    needless = Notification.objects.filter(FREE, unsent_item | Q(sent_at__lt=timezone.now() - REMEMBERED))
    gone = {pk for (key, _), pk in noted.items() if key not in waiting}
    stale = list(gone.intersection(needless.values_list("pk", flat=True))) if gone else []
    for start in range(0, len(stale), BATCH):
        needless.filter(pk__in=stale[start : start + BATCH]).delete()


def collect_digest() -> None:
    """Note one message when the queue's work has ended."""
    if not (end := queue_ends.unreported()):
        return
    message = _digest_message(digest.of(end.since, ADMIN))
    with transaction.atomic():
        if queue_ends.claim(end):
            for service in _usable(services.configured()):
                Notification.objects.create(item=f"{DIGEST}{end.number}", service=service, **message)


def due() -> NotificationQuerySet:
    return Notification.objects.due(_usable(services.configured()))


def send_next() -> bool:
    if not (lease := leases.take(due())):
        return False
    with lease:
        notification = lease.row
        service = _usable(services.configured())[notification.service]
        if problem := service.send(notification.title, notification.body):
            _try_later(lease, service, problem)
        else:
            with lease.guard():
                lease.write(sent_at=timezone.now())
                _mark_task(notification.task)
    return True


@cache
def _usable(configured: tuple[Service, ...]) -> dict[str, Service]:
    for service in configured:
        if service.plugin is None:
            logger.error("%s is not one that apprise can use, so nothing is sent to it", service)
    return {service.digest: service for service in configured if service.plugin is not None}


def _news() -> Iterator[tuple[inbox.Item, list[inbox.Item]]]:
    """What each message is about, and the needs that it stands for, oldest first."""
    for item in inbox.items():
        for single in item.urgent_parts if item.parts else [item]:
            yield single, [single]
        if reviews := [part for part in item.parts if part.kind in inbox.TO_REVIEW]:
            yield item, sorted(reviews, key=lambda part: part.since)


def _told_already(item: inbox.Item) -> bool:
    """An imported task may have been announced by the store that it came from."""
    if item.kind != inbox.Kind.HITL or not isinstance(task := item.subject, Task) or not task.hitl_notified_at:
        return False
    try:
        return read_time(task.hitl_notified_at) >= item.since
    except ValueError:  # the field takes any text
        return False


def _message(item: inbox.Item) -> dict[str, str]:
    title = plain.line(masking.mask(f"{item.kind.label}: {item.title}"), TITLE_CHARS)
    reason = plain.shorten(plain.text(masking.mask(item.reason)).strip(), REASON_CHARS)
    # The link comes first, since some services cut a message short.
    return {"title": _unmentioning(title), "body": f"{settings.TENDRIL_URL}{item.url}\n\n{_unmentioning(reason)}"}


def _digest_message(found: digest.Json) -> dict[str, str]:
    body = [f"{settings.TENDRIL_URL}{reverse('admin:index')}"]
    for name, heading in wording.DIGEST_HEADINGS.items():
        titles = [f"- {_title_in_digest(row)}" for row in found[name][:DIGEST_LINES]]
        if left := found["counts"][name] - len(titles):
            titles.append(f"- and {left:,} more")
        if titles:
            body.append(_unmentioning("\n".join([heading, *titles])))
    return {"title": f"The queue's work has ended: {found['headline']}", "body": "\n\n".join(body)}


def _title_in_digest(row: digest.Json) -> str:
    title = f"{row['label']}: {row['title']}" if "label" in row else row["title"]
    return plain.line(masking.mask(title), DIGEST_LINE_CHARS)


def _unmentioning(text: str) -> str:
    """Chat services alert everybody on such words even in plain text. An invisible space breaks them."""
    return MENTION.sub("\u200b", text)


def _try_later(lease: Lease[Notification], service: Service, problem: str) -> None:
    failures = lease.row.failures + 1
    wait = RETRY.after(failures - 1)
    logger.warning("A notification to %s failed: %s. The next try is in %d s", service, problem, wait.total_seconds())
    lease.write(failures=failures, not_before=Now() + wait)
    # The rest of its queue rests too, or a service that hangs would keep the others waiting.
    Notification.objects.due([service.digest]).update(not_before=Now() + wait)


def _mark_task(task_id: str) -> None:
    still_waiting = Task.objects.select_for_update().filter(Q(hitl=True) | Q(status=Status.BLOCKED), pk=task_id)
    if task := still_waiting.first():
        rows.save(task, hitl_notified_at=stamp())
