import json
import logging
import sys
from datetime import timedelta

import pytest
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families
from rest_framework.test import APIClient

from tasks.models import Task
from tendril.cli import doctor_checks
from tendril.core.models import Event, Worker
from tendril.ops import jobs, logs

pytestmark = pytest.mark.django_db


def ago(**span):
    return timezone.now() - timedelta(**span)


@pytest.fixture
def three_workers():
    Worker.objects.create(name="working", host="a", slots=4)
    Worker.objects.create(name="draining", host="b", slots=8, draining=True)
    Worker.objects.create(name="dead", host="c", slots=16, seen_at=ago(hours=1))


def test_readiness_needs_no_token_and_counts_workers_that_take_work(three_workers):
    assert APIClient().get("/ready").json() == {"status": "ready", "workers": 1, "agent_slots": 4}


def test_workers_that_run_only_gates_are_not_taken_for_enough(operator):
    def said():
        finding = doctor_checks._workers(APIClient().get("/ready").json())
        return finding.status, "No worker takes agents" in operator.get("/admin/").text

    Worker.objects.create(name="gates", host="a", slots=0, gate_slots=4)
    assert said() == ("fail", True)
    Worker.objects.create(name="agents", host="a", slots=1)
    assert said() == ("ok", False)


def test_metrics_show_the_queue_and_the_workers(api, three_workers):
    for key, needs in {"A": [], "B": ["A"]}.items():
        api.post("/tasks", {"id": key, "title": key, "status": "pending", "repo": "acme/shop", "dependencies": needs})
    assert Task.objects.count() == 2
    families = text_string_to_metric_families(api.get("/metrics").content.decode())
    values = {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}
    expected = {
        ("tendril_tasks", "pending"): 2,
        ("tendril_tasks", "merged"): 0,
        ("tendril_tasks_ready",): 1,
        ("tendril_plans", "Running"): 0,
        ("tendril_workers",): 1,
        ("tendril_worker_slots",): 4,
    }
    assert expected.items() <= values.items()


def test_metrics_need_their_token_which_opens_nothing_else(api_for, settings):
    def status(token, path="/metrics"):
        return APIClient().get(path, HTTP_AUTHORIZATION=f"Bearer {token}").status_code

    assert status("") == 401
    settings.TENDRIL_METRICS_TOKEN = "scraper"
    assert [status("scraper"), status("other"), status("é"), status("scraper", "/tasks")] == [200, 401, 401, 401]
    assert api_for(agent_id="agent").get("/metrics").status_code == 403


def test_only_what_is_old_is_forgotten(settings, monkeypatch, three_workers):
    settings.TENDRIL_RETENTION_DAYS = 30
    monkeypatch.setattr(jobs, "BATCH", 2)
    for days in (400, 90, 60, 31, 29, 0):
        Event.objects.create(at=ago(days=days), subject_id=days)
    jobs.forget_old_events()
    jobs.forget_dead_workers()
    assert {event.subject_id for event in Event.objects.all()} == {"29", "0"}
    assert {worker.name for worker in Worker.objects.all()} == {"working", "draining"}


def test_a_json_log_line_is_one_line_with_its_extras_and_traceback():
    try:
        raise ValueError("broken")
    except ValueError:
        record = logging.getLogger("plans").makeRecord(
            "plans", logging.ERROR, "", 0, "two\n%s", ("lines \udcff",), sys.exc_info(), extra={"plan": "01A"}
        )
    [line] = logs.Json().format(record).encode().splitlines()
    fields = json.loads(line)
    assert (fields["level"], fields["message"], fields["plan"]) == ("error", "two\nlines \udcff", "01A")
    assert "ValueError: broken" in fields["exception"]


@pytest.mark.slow
def test_behind_a_tls_proxy_pages_redirect_and_cookies_are_secure(start_server):
    server = start_server(env={"TENDRIL_URL": "https://factory.test"})
    plain = server.client.get("/admin/login/")
    assert plain.headers["Location"] == "https://factory.test/admin/login/"
    page = server.client.get("/admin/login/", headers={"Host": "factory.test", "X-Forwarded-Proto": "https"})
    assert "Secure" in page.headers["Set-Cookie"]
    assert "max-age" in page.headers["Strict-Transport-Security"]
    assert [server.client.get(path).status_code for path in ("/health", "/ready", "/metrics")] == [200] * 3
