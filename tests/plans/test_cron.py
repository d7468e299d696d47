from datetime import UTC, date, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plans.schedules.cron import next_after
from tendril.core.errors import Invalid

HOUR = timedelta(hours=1)
# Days on which the clocks change: by an hour, at midnight, by half an hour and by two hours.
CHANGES = [
    (zone, date.fromisoformat(day))
    for zone, *days in [
        ("Europe/Paris", "2024-03-31", "2024-10-27"),
        ("America/New_York", "2024-03-10", "2024-11-03"),
        ("America/Havana", "2024-03-10", "2024-11-03"),
        ("America/Santiago", "2024-04-07", "2024-09-08"),
        ("Australia/Lord_Howe", "2024-04-07", "2024-10-06"),
        ("Antarctica/Troll", "2024-03-31", "2024-10-27"),
    ]
    for day in days
]
changes, minutes = st.sampled_from(CHANGES), st.integers(0, 59)


def runs_around(day, cron, zone):
    start = datetime(day.year, day.month, day.day, 12, tzinfo=ZoneInfo(zone)) - timedelta(days=2)
    moment, end, runs = start.astimezone(UTC), (start + timedelta(days=4)).astimezone(UTC), []
    while (moment := next_after(moment, cron, zone)) <= end:
        runs.append(moment)
    return runs


@pytest.mark.parametrize(("zone", "day"), CHANGES)
@given(hour=st.sampled_from([0, 1, 2, 3, 23]), minute=minutes)
def test_a_daily_run_is_neither_skipped_nor_doubled(zone, day, hour, minute):
    runs = runs_around(day, f"{minute} {hour} * * *", zone)
    assert len(runs) == 4
    readings = [run.astimezone(ZoneInfo(zone)) for run in runs]
    assert sum((reading.hour, reading.minute) == (hour, minute) for reading in readings) >= 3
    assert all(22 * HOUR <= later - earlier <= 26 * HOUR for earlier, later in pairwise(runs))


@given(changes, minutes, st.sampled_from([3, 4, 6, 8, 12]))
def test_nor_is_one_every_few_hours(change, minute, step):
    zone, day = change
    assert len(runs_around(day, f"{minute} */{step} * * *", zone)) == 4 * 24 // step


@given(st.sampled_from([change for change in CHANGES if change[0] != "Australia/Lord_Howe"]), minutes)
def test_an_hourly_run_stays_an_hour_apart(change, minute):
    zone, day = change
    assert {later - earlier for earlier, later in pairwise(runs_around(day, f"{minute} * * * *", zone))} == {HOUR}


@given(changes, st.sampled_from(["30 2 * * *", "*/20 0-3 * * *", "15 */2 * * *", "*/30 * * * *"]), st.floats(0, 1))
def test_the_next_run_is_the_same_whenever_a_worker_asks(change, cron, share):
    zone, day = change
    for earlier, later in pairwise(runs_around(day, cron, zone)):
        assert next_after(earlier + (later - earlier - timedelta(seconds=1)) * share, cron, zone) == later


def test_a_time_that_the_clocks_jump_over_runs_as_they_jump():
    assert next_after(datetime(2024, 3, 31, tzinfo=UTC), "30 2 * * *", "Europe/Paris").isoformat() == (
        "2024-03-31T01:00:00+00:00"
    )


@pytest.mark.parametrize("cron", ["@weekly", " 0  0 * * sun\r\n", "0\t0 * * 7"])
def test_lines_as_people_write_them(cron):
    assert next_after(datetime(2024, 1, 1, tzinfo=UTC), cron, "utc") == datetime(2024, 1, 7, tzinfo=UTC)


@pytest.mark.parametrize(
    ("cron", "zone", "said"),
    [
        ("0 3 * *", "UTC", "does not have five fields"),
        ("0 0 3 * * 1", "UTC", "does not have five fields"),
        ("60 3 * * *", "UTC", "bad minute"),
        ("0 0 31 2 *", "UTC", "bad day-of-month"),
        ("0 0 */40 2 1#5", "UTC", "is never due"),
        ("1," * 300 + "1 * * * *", "UTC", "longer than 500"),
        ("0 3 * * *", "America/New York", 'such as "America/New_York"'),
        ("0 3 * * *", "../../etc/passwd", "There is no time zone"),
        ("0 3 * * *", "", "There is no time zone"),
    ],
)
def test_a_mistake_is_named(cron, zone, said):
    with pytest.raises(Invalid) as refusal:
        next_after(datetime(2024, 1, 1, tzinfo=UTC), cron, zone)
    assert said in str(refusal.value)


@given(st.text("0123*/,-#LW²٣", min_size=1, max_size=4), st.integers(0, 4))
def test_any_line_gives_a_later_time_or_a_refusal(field, at):
    now, fields = datetime(2024, 1, 1, tzinfo=UTC), ["*"] * 5
    fields[at] = field
    try:
        due = next_after(now, " ".join(fields), "Europe/Paris")
    except Invalid as refusal:
        code, due = refusal.code, None
    assert due > now if due else code == "BAD_CRON"
