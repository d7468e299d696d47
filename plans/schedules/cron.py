"""When a cron line is next due, whatever the clocks of its time zone do."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from difflib import get_close_matches
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from tendril.core.errors import Invalid
from tendril.plain import shorten

FIELDS = ("minute", "hour", "day of the month", "month", "day of the week")
LONGEST_LINE = 500
NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
CRON_HINT = f'A cron line has five fields: {", ".join(FIELDS)}. "0 3 * * 1" is Monday at 03:00.'


def next_after(moment: datetime, cron: str, timezone: str) -> datetime:
    """The first due time after `moment`, in UTC. Raises Invalid for a line or a zone that gives none."""
    zone, line = zone_named(timezone), NICKNAMES.get(cron.strip().lower(), cron)
    if len(line) > LONGEST_LINE:
        raise _bad_cron(cron, f"is longer than {LONGEST_LINE} characters")
    if len(line.split()) != len(FIELDS):  # cronsim would take the first of six for seconds
        raise _bad_cron(cron, "does not have five fields")
    try:
        return next(due for due in _due_times(line, moment.astimezone(zone), zone) if due > moment)
    except CronSimError as error:
        raise _bad_cron(cron, f"cannot be read: {str(error).lower()}") from None
    except StopIteration:
        raise _bad_cron(cron, "is never due") from None


def _due_times(line: str, start: datetime, zone: ZoneInfo) -> Iterator[datetime]:
    if line.split()[1] == "*":  # every hour that passes, however the clocks name it
        return (due.astimezone(UTC) for due in CronSim(line, start))
    return (_when_clocks_reach(reading, zone) for reading in CronSim(line, start.replace(tzinfo=None, fold=0)))


def _when_clocks_reach(reading: datetime, zone: ZoneInfo) -> datetime:
    """The first time, if they show it twice, and the moment that they jump, if they jump over it."""
    while (moment := reading.replace(tzinfo=zone).astimezone(UTC)).astimezone(zone).replace(tzinfo=None) != reading:
        reading += timedelta(minutes=1)
    return moment


@cache
def _zone_names() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones() - {"localtime"}}  # that one differs between hosts


def zone_named(name: str) -> ZoneInfo:
    names, asked = _zone_names(), shorten(name.strip(), 100)
    if known := names.get(asked.lower()):
        return ZoneInfo(known)
    example = next((names[close] for close in get_close_matches(asked.lower(), names)), "Europe/Paris")
    raise Invalid("BAD_TIMEZONE", f"There is no time zone {asked!r}.", f'Use an IANA name, such as "{example}".')


def _bad_cron(cron: str, problem: str) -> Invalid:
    return Invalid("BAD_CRON", f"The cron line {shorten(cron, 100)!r} {problem}.", CRON_HINT)
