"""When a provider's limit ends, in each of the ways that the CLIs say it."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from django.utils import timezone

LONGEST_WAIT = timedelta(days=32)  # a monthly cap; anything later was misread
SECONDS_IN = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
AMOUNT = r"(\d{1,7}(?:\.\d+)?) ?(ms|s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:ours?)?|d(?:ays?)?)(?![a-z])"
DELAY = re.compile(rf"(?:try again|retry(?:ing)?|resets?) (?:in|after) ((?:{AMOUNT}(?:,? and |,? )?)+)", re.IGNORECASE)
# Codex writes the worker's local time, and leaves out the date if it is today's.
LOCAL_TIME = re.compile(r"try again at (?:(\w{3} \d\d?)\w\w, (\d{4}) )?(\d\d?:\d\d [AP]M)", re.IGNORECASE)
UTC_TIME = re.compile(r"regain access on (\d{4}-\d\d-\d\d at \d\d:\d\d) UTC")


def named_in(message: str) -> datetime | None:
    if found := DELAY.search(message):
        parts = re.findall(AMOUNT, found[1].lower())
        return after(sum(float(number) * SECONDS_IN.get(unit, SECONDS_IN[unit[0]]) for number, unit in parts))
    with suppress(ValueError, OverflowError):
        if found := UTC_TIME.search(message):
            return at(datetime.strptime(f"{found[1]} +0000", "%Y-%m-%d at %H:%M %z").timestamp())
        if found := LOCAL_TIME.search(message):
            day = f"{found[1]} {found[2]}" if found[1] else f"{timezone.now().astimezone():%b %d %Y}"
            minute = datetime.strptime(f"{day} {found[3]}", "%b %d %Y %I:%M %p").astimezone()
            return at(minute.timestamp() + 60)  # the seconds were cut off
    return None


def after(seconds: float | None) -> datetime | None:
    return at(timezone.now().timestamp() + seconds) if seconds else None


def at(timestamp: float | None) -> datetime | None:
    """Nothing for a time that has passed, or that is too far off to believe."""
    if timestamp and 0 < timestamp - timezone.now().timestamp() <= LONGEST_WAIT.total_seconds():
        return datetime.fromtimestamp(timestamp, UTC)
    return None
