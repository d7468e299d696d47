"""One row that keeps raising says so, and stops no other."""

import pytest

from plans import choosing, jobs
from plans.dispatch import task_plans, task_sync
from plans.merge_queue import admission
from tasks.models import Task
from tendril.core.models import Event


@pytest.fixture
def spoil(monkeypatch):
    """Make a function raise for some arguments. Return what mends it."""

    def spoil(module, name, applies):
        real = getattr(module, name)

        def spoilt(*args):
            if applies(*args):
                raise ValueError("a bad row")
            return real(*args)

        monkeypatch.setattr(module, name, spoilt)
        return lambda: monkeypatch.setattr(module, name, real)

    return spoil


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "name", "applies"),
    [
        (task_plans, "start", lambda task, *_: task.pk == "BAD"),
        (choosing, "agents_for", lambda hint, _: hint == "scripted"),
    ],
    ids=["starting", "explaining"],
)
def test_a_task_that_cannot_start_waits_with_the_reason_until_it_can(auto_shop, spoil, module, name, applies):
    shop = auto_shop
    shop.add("BAD", priority="high", agentHint="scripted")
    shop.add("GOOD")
    mend = spoil(module, name, applies)
    shop.settle()
    jobs.explain_waits()
    assert shop.task("GOOD")["status"] == "merged"
    assert "a bad row" in shop.task("BAD")["blockedReason"]
    assert Event.objects.filter(action="faulted").count() <= 1
    mend()
    shop.settle()
    assert (shop.task("BAD")["status"], shop.task("BAD")["blockedReason"]) == ("merged", None)


def test_a_task_that_cannot_follow_its_plan_stops_no_other(shop, spoil):
    shop.add("BAD")
    jobs.dispatch.drain()
    mend = spoil(task_sync, "_compare", lambda _, task, plan: task.pk == "BAD")
    shop.add("GOOD")
    shop.settle()
    assert "a bad row" in shop.task("BAD")["blockedReason"]
    bad, good = shop.merge(shop.plan_of("BAD"), shop.plan_of("GOOD"))
    shop.look()
    assert [shop.get(plan)["landing"] for plan in (bad, good)] == ["queued", "merged"]
    mend()
    shop.settle()
    assert shop.task("BAD")["status"] == "merged"


def test_a_task_that_cannot_be_released_stops_no_other(auto_shop, spoil):
    shop = auto_shop
    shop.add("BAD")
    Task.objects.update(status="in_progress", claimed_by="tendril")
    spoil(task_sync, "_show", lambda task, _: task.pk == "BAD")
    shop.add("GOOD")
    shop.settle()
    assert shop.task("GOOD")["status"] == "merged"
    assert "a bad row" in shop.task("BAD")["blockedReason"]


def test_a_plan_that_cannot_be_decided_waits_for_a_person(auto_shop, spoil):
    shop = auto_shop
    spoil(admission, "_decide", lambda plan: plan.task == "BAD")
    shop.add("BAD")
    shop.add("GOOD")
    shop.settle()
    assert [shop.task(name)["status"] for name in ("BAD", "GOOD")] == ["blocked", "merged"]
    assert "a bad row" in shop.task("BAD")["blockedReason"]
