"""A small night of provider trouble, with scripted agents. tests/agents has the full one, with real CLIs."""

import random

import pytest
from django.utils import timezone

from plans import jobs
from plans.agents import TurnEnding
from plans.merge_queue import queue
from plans.merge_queue.models import MergeQueue
from plans.models import Plan, Run
from tests.support import night

TASKS = 6
TROUBLE = [{"ending": TurnEnding.LOGIN_FAILED}, {"ending": TurnEnding.RATE_LIMITED}]


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2])
def test_every_task_lands_and_nobody_is_troubled(make_team, provider, monkeypatch, settings, seed):
    monkeypatch.setattr(queue, "QUIET_SECONDS", 0)
    settings.TENDRIL_WORKERS, chance = 2, random.Random(seed)
    factory = make_team('land = "merge"', gate=night.GATE, first=night.WORK, second=night.WORK)
    for agent in ("first", "second"):
        for trouble in chance.sample(TROUBLE, 2):
            provider.will_report(agent)
            provider.will_report(agent, chance.randint(2, 4), **trouble)
    provider.will_report("first", 1000, ending=TurnEnding.RATE_LIMITED, out_of_quota=True)
    factory.api.post("/tasks/bulk", night.tasks(TASKS))

    for _ in range(40):
        Run.objects.update(not_before=None)
        MergeQueue.objects.update(not_before=timezone.now(), nudged=True)
        for lane in (jobs.dispatch, jobs.runs, jobs.admissions, jobs.merges):
            lane.drain()
        assert not Plan.objects.exclude(needs_person_since=None).exists()
        if Plan.objects.filter(standing="merged").count() == TASKS:
            break

    plans = night.check_morning(factory.api, factory.repo, TASKS)
    assert {plan["agent"] for plan in plans} == {"first", "second"}
