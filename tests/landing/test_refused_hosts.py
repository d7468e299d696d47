"""A refusal reaches the plan's page from gates that run outside its own run."""

import zlib

import pytest

from plans import logs
from plans.models import Plan
from tendril.core.network.hosts import Refusal, observed_by
from verification import shared_rounds


@pytest.mark.slow
def test_a_refusal_in_the_merge_queue_is_among_the_plans(make_shop, outside):
    port = outside().port
    shop = make_shop(gate=f"test ! -f later || curl -s localhost:{port}; true")
    plan = shop.completed("touch change")
    assert logs.refusals(Plan.objects.get()) == []
    shop.repo.commit({"later": ""})

    shop.merge(plan)

    assert logs.refusals(Plan.objects.get()) == [str(Refusal("localhost", port))]


def test_a_refusal_on_another_worker_is_heard_by_the_one_that_asked():
    heard, refusal = [], Refusal("api.test", 443)
    with observed_by(heard.append):
        shared_rounds.runs_in(zlib.compress(shared_rounds._ANSWER.dump_json(({}, [refusal]))))
    assert heard == [refusal]
