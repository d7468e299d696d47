import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from plans.schedules import queueing
from plans.schedules.models import Schedule
from tasks.models import Task
from tendril.console import inbox
from tendril.core.admin.display import url_for, url_of
from tendril.core.models import Event
from tests.support.landing import script

DAY = timedelta(days=1)


def table(*lines, name="nightly", **keys):
    keys = {"cron": "0 3 * * *", "title": "Tidy up", "description": script(*lines or ["date +%N >> log"])} | keys
    return f"[schedules.{json.dumps(name)}]\n" + "".join(f"{key} = {json.dumps(keys[key])}\n" for key in keys)


def listed(shop):
    return {schedule["name"]: schedule for schedule in shop.api.get("/api/v1/schedules").json()}


def run_now(shop, name="nightly", **body):
    return shop.api.post(f"/api/v1/schedules/{listed(shop)[name]['id']}/run", body)


def when_due(later=timedelta(0)):
    queueing.queue_due(moment := Schedule.objects.get(name="nightly").next_at + later)
    return moment


@pytest.fixture
def nightly(make_shop):
    shop = make_shop(more=table())
    queueing.queue_due(timezone.now())
    return shop


@pytest.mark.slow
def test_a_task_is_queued_at_each_due_time_and_lands(make_shop):
    shop = make_shop('land = "merge"', more=table(timezone="Asia/Kolkata"))
    assert listed(shop)["nightly"]["next_at"].endswith("T21:30:00Z")
    when_due(-timedelta(seconds=1))
    assert not Task.objects.exists()
    for _ in range(2):
        when_due()
        shop.settle()
    assert list(Task.objects.values_list("title", "status", "source")) == [("Tidy up", "merged", "schedule")] * 2
    assert len((shop.repo.path / "log").read_text().split()) == 2
    assert listed(shop)["nightly"]["last_status"] == "merged"


def test_many_workers_queue_it_once(make_shop):
    make_shop(more=table())

    def look(moment):
        try:
            queueing.queue_due(moment)
        finally:
            connection.close()

    with ThreadPoolExecutor(6) as workers:
        list(workers.map(look, [timezone.now()] * 6))
        list(workers.map(look, [Schedule.objects.get().next_at] * 6))
    assert Task.objects.count() == 1
    assert list(Event.objects.filter(subject_type="schedule").values_list("action", flat=True)) == ["queued"]


def test_after_downtime_it_runs_once(nightly):
    now = when_due(40 * DAY + timedelta(hours=1))
    nightly.change(Task.objects.get().pk, status="cancelled")
    queueing.queue_due(now)
    assert Task.objects.count() == 1
    assert Schedule.objects.get().next_at == now + timedelta(hours=23)


@pytest.mark.parametrize("status", ["pending", "blocked", "pr_open"])
def test_it_is_skipped_while_its_last_task_is_open(nightly, status):
    when_due()
    first = Task.objects.get().pk
    Task.objects.update(status=status)
    skipped = when_due()
    assert (Task.objects.count(), Schedule.objects.get().skipped_at) == (1, skipped)
    refusal = run_now(nightly)
    assert (refusal.status_code, refusal.json()["code"]) == (409, "SCHEDULE_BUSY")
    assert first in refusal.json()["detail"]

    nightly.change(first, status="cancelled")
    queueing.queue_due(skipped + timedelta(minutes=1))
    assert Task.objects.count() == 1
    when_due()
    assert (Task.objects.count(), Schedule.objects.get().skipped_at) == (2, None)


def test_a_run_that_finds_nothing_ends_quietly(make_shop, operator):
    shop = make_shop(more=table("echo All is up to date."))
    task = run_now(shop).json()["last_task"]
    shop.settle()
    plan = shop.plan_of(task)
    assert (shop.task(task)["status"], plan["state"], plan["failure"]) == ("done", "Icebox", None)
    assert list(inbox.items()) == []
    assert shop.repo.git("branch", "--list", "tendril/*") == ""
    assert listed(shop)["nightly"]["found_nothing"]
    page = operator.get(url_of(Schedule.objects.get())).text
    assert "Nothing to change" in page
    assert "<p>All is up to date." in page
    assert run_now(shop).json()["found_nothing"] is False


@pytest.mark.slow
def test_a_failure_is_not_quiet_nor_is_another_task_without_changes(make_shop):
    shop = make_shop(more=table("exit 1"))
    run_now(shop)
    shop.add("idle", "true")
    shop.settle()
    assert [item.kind for item in inbox.items()] == [inbox.Kind.FAILURE] * 2


def test_edits_take_effect_and_only_new_times_move_the_next_run(nightly):
    Schedule.objects.update(next_at=(missed := timezone.now() - DAY))
    nightly.reconfigure(more=table(title="Tidy more"))
    assert listed(nightly)["nightly"]["title"] == "Tidy more"
    assert Schedule.objects.get().next_at == missed
    nightly.reconfigure(more=table(cron="7 4 * * *"))
    assert listed(nightly)["nightly"]["next_at"].endswith("T04:07:00Z")


def test_a_removed_schedule_stops_and_remembers_its_open_task(nightly):
    schedule_id = run_now(nightly).json()["id"]
    nightly.reconfigure()
    assert listed(nightly) == {}
    assert nightly.api.post(f"/api/v1/schedules/{schedule_id}/run").status_code == 404
    nightly.reconfigure(more=table())
    assert run_now(nightly).status_code == 409
    assert listed(nightly)["nightly"]["next_at"]


@pytest.mark.parametrize(
    ("keys", "named"),
    [({"cron": "0 25 * * *"}, "'0 25 * * *' cannot be read: bad hour"), ({"timezone": "Europe/Pariss"}, "Pariss")],
)
def test_a_mistake_is_named_until_it_is_mended_and_stops_nothing_else(make_shop, operator, keys, named):
    shop = make_shop(more=table() + table(name="odd one", **keys))
    assert named in listed(shop)["odd one"]["error"]
    (item,), (trouble,) = inbox.items(), shop.api.get("/api/v1/troubles").json()
    assert named in item.reason
    assert named in trouble["detail"]
    assert item.title == trouble["title"] == "The schedule odd one of local/shop cannot run"
    for page in ("/admin/", item.url):
        assert item.title in operator.get(page).text
    assert "Cannot run" in operator.get(url_for(Schedule, "changelist")).text
    when_due()
    assert Task.objects.count() == 1

    shop.reconfigure(more=table() + table(name="odd one"))
    assert listed(shop)["odd one"]["next_at"]
    assert list(inbox.items()) == []


def test_run_now_is_for_what_was_shown_and_acts_once(nightly, operator, signed_in):
    schedule = Schedule.objects.get()
    stale, version = operator.see(schedule, "run"), listed(nightly)["nightly"]["version"]
    nightly.reconfigure(more=table(title="Delete everything"))
    assert run_now(nightly, version=version).json()["code"] == "VERSION_CHANGED"
    assert "Its title has changed" in operator.do(schedule, "run", **stale)
    assert signed_in("viewer").post(url_for(Schedule, "action", schedule.pk, "run")).status_code == 403
    assert not Task.objects.exists()

    form = operator.see(schedule, "run")
    assert "is queued" in operator.do(schedule, "run", **form)
    nightly.change(Task.objects.get().pk, status="cancelled")
    operator.do(schedule, "run", **form)
    assert Task.objects.count() == 1
    assert Schedule.objects.get().next_at == schedule.next_at
    assert run_now(nightly).status_code == 201  # within the same minute, so its id needs a number


def test_a_look_that_finds_nothing_due_costs_three_reads(nightly, django_assert_num_queries):
    with django_assert_num_queries(3):
        queueing.queue_due(timezone.now())
