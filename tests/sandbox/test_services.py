"""`[services]` and the fence, as a plan meets them. The agent is a shell script."""

import html
import json
import os
import re
import sys

import pytest
from django.urls import reverse

from plans.models import LogLine

SERVER = f"exec {sys.executable} -S -m http.server --bind 127.0.0.1 $PORT --directory $TMPDIR"
ASK = "curl -fsS localhost:$MY_DB_PORT/data"


pytestmark = pytest.mark.usefixtures("curl")


def service(run, more=""):
    return f"[services.my-db]\nrun = {json.dumps(run)}\n{more}"


@pytest.mark.slow
def test_each_turn_and_each_round_gets_a_new_service_that_ends_with_it(each_fence, make_factory, home):
    run = f'test -z "$(ls $TMPDIR)" && echo 42 > $TMPDIR/data && id -u > $TMPDIR/uid && {SERVER}'
    gate = f'test "$({ASK})" = "$(cat answer)" && test "$(curl -fsS localhost:$MY_DB_PORT/uid)" != 0'
    factory = make_factory(f"echo $(($({ASK}) - 2 + TENDRIL_ATTEMPT)) > answer", gate=gate, more=service(run))

    plan = factory.run()

    assert (plan["state"], plan["attempts"]) == ("Completed", 2), plan["logs"]
    ports = re.findall(r"Service my-db, on port (\d+)", plan["logs"])
    assert len(ports) == 2 + plan["logs"].count("Gate tests: test")
    assert not any("uid" in files for _, _, files in os.walk(home))  # rglob fails on what the pool is removing
    assert "refused" not in plan["logs"]


def test_a_service_that_fails_on_the_base_ends_the_run_before_the_agent_starts(make_factory):
    plan = make_factory(more=service("echo no such database; exit 3")).run()

    assert (plan["failure"]["code"], plan["commit"] or None) == ("SETUP_FAILED", None)
    for words in ("service my-db exited with 3 before it listened on $PORT", "no such database", "[services]"):
        assert words in plan["failure"]["detail"]


@pytest.mark.slow
def test_a_service_that_never_listens_is_ended(make_factory):
    plan = make_factory(more=service("sleep 600", "timeout = 1")).run()
    assert "did not listen on $PORT within 1 s" in plan["failure"]["detail"]


@pytest.mark.slow
def test_a_change_that_breaks_a_service_fails_the_gates_and_the_agent_can_mend_it(make_factory):
    agent = """cat > prompt.txt; echo 42 > answer
        if [ $TENDRIL_ATTEMPT = 1 ]; then echo 'echo a typo; exit 1' > start; else git show HEAD~:start > start; fi"""
    factory = make_factory(agent, more=service("sh start"), files={"start": SERVER})

    plan = factory.run()

    assert (plan["state"], plan["attempts"]) == ("Completed", 2), plan["logs"]
    prompt = factory.repo.show(plan["branch"], "prompt.txt")
    assert "because the service my-db exited with 1" in prompt and "a typo" in prompt


@pytest.mark.slow
def test_a_refusal_is_one_line_in_the_log_and_on_the_page(make_factory, outside, monkeypatch, admin_client):
    refused, granted = outside(), outside()
    monkeypatch.setenv("SHOP_URL", f"http://localhost:{granted.port}/")
    tries = f"curl -s localhost:{refused.port}; curl -fs $SHOP_URL"
    top = f'env = ["SHOP_URL"]\nsetup = "{tries}"'

    plan = make_factory(f"{tries} && echo 42 > answer", gate=f"{tries} && grep 42 answer", top=top).run()

    assert (plan["state"], refused.seen) == ("Completed", []), plan["logs"]
    line = f'hosts = ["localhost:{refused.port}"]'
    assert LogLine.objects.filter(text__contains=line).count() == 1
    assert plan["logs"].count(f"The network allows localhost:{granted.port} (named in SHOP_URL).") == 1
    page = admin_client.get(reverse("admin:plans_plan_change", args=[plan["id"]])).text
    (note,) = re.findall(r"data-refusal>(.*?)</p>", page)
    assert line in html.unescape(note)
