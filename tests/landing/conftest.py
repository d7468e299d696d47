from dataclasses import dataclass

import pytest
from django.utils import timezone

from plans import jobs
from plans.merge_queue import queue
from plans.merge_queue.models import Entry, MergeQueue
from plans.models import Plan, Run
from tests.fixtures.factory import Factory
from tests.support.landing import AGENT, GATE, script
from verification import verify
from verification.models import Report


def stuck():
    return Plan.objects.filter(standing="queued", needs_person_since__isnull=False)


@dataclass
class Shop(Factory):
    """Works every lane in this process, one after the other."""

    def reconfigure(self, top="", gate=GATE, more=""):
        return self.configure(AGENT, gate=gate, top=top, more=more)

    def completed(self, *lines, title="Change", **fields):
        plan = self.run(title=title, description=script(*lines), **fields)
        assert plan["state"] == "Completed", plan["logs"]
        return plan

    def merge(self, *plans):
        for plan in plans:
            self.post(plan, "merge")
        self.look()
        return [self.get(plan) for plan in plans]

    def look(self):
        """Let the merge queue look now, rather than after its rest."""
        Entry.objects.update(not_before=None)
        MergeQueue.objects.update(not_before=timezone.now(), nudged=True)
        jobs.merges.drain()

    def settle(self):
        while True:
            jobs.dispatch.drain()
            jobs.admissions.drain()
            self.look()
            jobs.dispatch.drain()
            if not Run.objects.due().exists():
                return
            jobs.runs.drain()

    def add(self, task_id, *lines, **fields):
        description = script(*lines or [f"touch {task_id}"])
        body = {"id": task_id, "title": f"Do {task_id}", "status": "pending", "assignee": "tendril"}
        reply = self.api.post("/tasks", body | {"description": description} | fields)
        assert reply.status_code == 201, reply.content

    def task(self, task_id):
        return self.api.get(f"/tasks/{task_id}").json()

    def change(self, task_id, **fields):
        assert self.api.patch(f"/tasks/{task_id}", fields).status_code == 200

    def tell(self, task_id, action, body=None):
        reply = self.api.post(f"/tasks/{task_id}/{action}", body or {})
        assert reply.status_code == 200, reply.content

    def plan_of(self, task_id):
        plans = self.api.get("/api/v1/plans", {"task": task_id}).json()
        return self.get(plans[0]) if plans else None

    def revise(self, task_id, line):
        """The scripted agent runs a comment's `$` line after those of its task."""
        plan = self.plan_of(task_id)
        self.post(plan, "annotations", {"text": f"Please:\n$ {line}"}, status=201)
        self.post(plan, "revise")
        self.settle()

    def batches(self):
        """The size and the verdict of each batch that the merge queue has tested."""
        return [
            (len(report.carries), report.success)
            for report in Report.objects.filter(trigger="merge").order_by("created_at")
        ]


@pytest.fixture
def make_shop(make_factory, monkeypatch):
    monkeypatch.setattr(queue, "QUIET_SECONDS", 0)

    def make(top="", gate=GATE, **options):
        factory = make_factory(AGENT, gate=gate, top=top, **options)
        return Shop(factory.api, factory.repo)

    return make


@pytest.fixture
def shop(make_shop):
    return make_shop()


@pytest.fixture
def auto_shop(make_shop):
    return make_shop('land = "merge"')


@pytest.fixture
def after_the_gates(monkeypatch):
    """Do something once, between the merge queue's next verdict and its moving the base."""
    real, waiting = verify.verify, []

    def verify_and_act(*args, **options):
        report = real(*args, **options)
        if options.get("trigger") == "merge" and waiting:
            waiting.pop()()
        return report

    monkeypatch.setattr(verify, "verify", verify_and_act)
    return waiting.append
