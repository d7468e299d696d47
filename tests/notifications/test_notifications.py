"""Notifications through the real apprise, to a webhook on loopback."""

import io
import json
import logging
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from django.db import connection
from django.utils import timezone

from benchmarks import made_up
from plans import jobs as plan_jobs
from plans.models import Plan, Run
from tasks.models import Task
from tendril.console import jobs, notifications, queue_ends
from tendril.console.models import Notification
from tests.fixtures.factory import config_text
from tests.support.repos import make_repo
from tests.support.servers import free_port
from tests.support.waiting import wait_for

SECRET = "s3cret-in-the-url"


class Webhook(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Receiver)
        self.url = f"json://user:{SECRET}@127.0.0.1:{self.server_port}/{SECRET}"
        self.received, self.status, self.open = [], 200, threading.Event()
        self.open.set()


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.server.open.wait(200)
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def new_webhook(cleanup):
    def start():
        server = cleanup.enter_context(Webhook())
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        cleanup.callback(server.shutdown)
        cleanup.callback(server.open.set)
        return server

    return start


@pytest.fixture
def webhook(new_webhook, settings, transactional_db, monkeypatch):
    monkeypatch.setattr(notifications, "SETTLE", timedelta())
    server = new_webhook()
    settings.TENDRIL_NOTIFY, settings.TENDRIL_URL = server.url, "http://tendril.test"
    return server


@pytest.fixture
def log(caplog, cleanup):
    """All that would reach the server's log. `caplog` would also hear the loggers that are kept out of it."""
    caplog.set_level(logging.DEBUG)
    logging.root.addHandler(handler := logging.StreamHandler(io.StringIO()))
    cleanup.callback(logging.root.removeHandler, handler)
    return handler.stream


def ask(api, task_id="T-1", **fields):
    task = {"id": task_id, "title": "Pick a colour", "status": "pending", "hitl": True, **fields}
    assert api.post("/tasks", task).status_code == 201


def notify():
    jobs.looking.drain()
    jobs.sending.drain()


def make_due():
    Notification.objects.update(not_before=timezone.now() - timedelta(seconds=1))


def test_an_item_is_sent_once_with_its_link_and_again_when_it_waits_anew(webhook, api, admin_client):
    ask(api, note="Blue or green?")
    notify()
    notify()

    [message] = webhook.received
    assert message["title"] == "Needs a decision: Pick a colour"
    link, reason = message["message"].split("\n\n")
    assert reason == "Blue or green?" and link.startswith("http://tendril.test/admin/")
    assert "Pick a colour" in admin_client.get(link.removeprefix("http://tendril.test"), follow=True).text
    assert api.get("/tasks/T-1").json()["hitlNotifiedAt"]

    for hitl in (False, True):
        api.patch("/tasks/T-1", {"hitl": hitl})
    notify()
    assert len(webhook.received) == 2


def test_racing_workers_send_each_item_once(webhook, api):
    for number in range(12):
        ask(api, f"T-{number}", title=f"Task {number}")

    def work():
        notifications.collect()
        while notifications.send_next():
            pass
        connection.close()

    workers = [threading.Thread(target=work) for _ in range(4)]
    for step in (threading.Thread.start, threading.Thread.join):
        for worker in workers:
            step(worker)

    titles = [message["title"] for message in webhook.received]
    assert len(titles) == len(set(titles)) == 12


def test_only_the_failing_service_is_retried_ever_later_and_no_secret_is_logged(
    webhook, new_webhook, api, settings, log
):
    healthy, webhook.status = new_webhook(), 503
    settings.TENDRIL_NOTIFY += f", {healthy.url} odd://{SECRET} json://127.0.0.1:{free_port()}/{SECRET}"
    ask(api)
    for _ in range(2):
        make_due()
        notify()
    assert (len(webhook.received), len(healthy.received)) == (2, 1)
    assert (
        "it answered 503. The next try is in 5 s" in log.getvalue() and "503. The next try is in 10 s" in log.getvalue()
    )

    webhook.status = 200
    for _ in range(2):
        make_due()
        notify()
    assert (len(webhook.received), len(healthy.received)) == (3, 1)
    assert "URL 3 of TENDRIL_NOTIFY is not one" in log.getvalue()
    assert SECRET not in log.getvalue() + str(list(Notification.objects.values()))


def test_what_was_dealt_with_during_an_outage_is_not_sent(webhook, api):
    webhook.status = 500
    ask(api)
    notify()
    assert Task.objects.get().hitl_notified_at is None

    api.post("/tasks/T-1/clear-hitl")
    make_due()
    notify()
    assert (len(webhook.received), Notification.objects.count()) == (1, 0)


def test_a_task_that_its_old_store_announced_is_not_announced_again(webhook, api):
    ask(api, "told", title="Told", hitlNotifiedAt=(timezone.now() + timedelta(hours=1)).isoformat())
    ask(api, "odd", title="Odd", hitlNotifiedAt="yesterday")
    notify()

    assert [message["title"] for message in webhook.received] == ["Needs a decision: Odd"]


def test_an_agents_text_stays_text(webhook, api, settings):
    settings.TENDRIL_NOTIFY += "?format=html"
    ask(api, title="Two\r\nBcc: lines", note=f"<script>x</script> <!channel> @everyone \x1b[2J {settings.SECRET_KEY}")
    notify()

    [message] = webhook.received
    assert "\n" not in message["title"] and "&lt;script&gt;" in message["message"]
    assert not any(text in message["message"] for text in ("<script", ";!channel", "@everyone", "\x1b"))
    assert settings.SECRET_KEY not in message["message"]


@pytest.mark.slow
def test_a_service_that_hangs_holds_up_no_run(new_webhook, start_server, tmp_path):
    webhook = new_webhook()
    webhook.open.clear()
    repo = make_repo(tmp_path / "shop", {"answer": "0\n", ".tendril.toml": config_text("echo 42 > answer")})
    server = start_server(repo.path, env={"TENDRIL_NOTIFY": f"{webhook.url}?rto=200"})
    plan = server.client.post("/api/v1/plans", json={"title": "Find the answer"}).json()
    wait_for(lambda: webhook.received)

    for step in ("approve", "run"):
        server.client.post(f"/api/v1/plans/{plan['id']}/{step}").raise_for_status()
    wait_for(lambda: server.client.get(f"/api/v1/plans/{plan['id']}").json()["state"] == "Completed")

    webhook.open.set()
    wait_for(lambda: webhook.received[-1]["title"] == "Review: Find the answer")
    assert webhook.received[-1]["message"].startswith(f"{server.url}/admin/plans/plan/{plan['id']}/")
    assert SECRET not in server.output()


def titles(webhook):
    return [message["title"].partition(":")[0] for message in webhook.received]


def test_a_stack_is_told_of_once_however_it_grows_but_a_failure_in_it_is_news(webhook):
    made_up.fill(0, 0)
    first, second, third, top = made_up.stack(4, seed=1)
    Run.objects.all().delete()  # so that no queue has been at work

    def stand(plan, **fields):
        Plan.objects.filter(pk=plan.pk).update(**{"phase": "", "needs_person_since": timezone.now(), **fields})

    for plan in (third, top):
        stand(plan, standing="running", waiting="", phase="agent", needs_person_since=None)
    notify()
    stand(third, **made_up.REVIEW)
    notify()
    stand(first, **made_up.MERGED, landed_commit=first.commit, needs_person_since=None)
    stand(second, **made_up.MERGED, landed_commit=second.commit, needs_person_since=None)
    notify()
    assert titles(webhook) == ["Stack"]
    stand(top, **made_up.FAILED)
    notify()
    assert titles(webhook) == ["Stack", "Failed"]


def test_the_end_of_the_queues_work_is_told_once(webhook, make_factory, api, monkeypatch):
    monkeypatch.setattr(queue_ends, "QUIET", timedelta())
    make_factory("echo 42 > answer; touch $TENDRIL_PLAN_ID", top="stack = 1")
    for number in range(3):  # the last has to wait for a landing
        needs = [f"T-{number - 1}"] if number else []
        ask(api, f"T-{number}", title="@everyone", hitl=False, assignee="tendril", dependencies=needs)
    for lane in (plan_jobs.dispatch, plan_jobs.runs, plan_jobs.admissions) * 2:
        notify()
        assert not Notification.objects.filter(item__startswith=notifications.DIGEST).exists()
        lane.drain()

    seen_by_another_worker = queue_ends.unreported()
    webhook.status = 503
    notify()
    assert not queue_ends.claim(seen_by_another_worker)
    webhook.status, webhook.received = 200, []
    for _ in range(2):
        make_due()
        notify()
    [message] = webhook.received
    assert message["title"] == "The queue's work has ended: 0 landed, 1 waiting, 0 failed, no cost reported"
    assert "- Stack: @\u200beveryone, and 1 more" in message["message"]
