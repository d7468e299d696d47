"""A comment on a running plan, for real CLIs under `tendril up`, against the mock model."""

import json
import time

import pytest

from tests.agents.real_clis import mock_model, set_up
from tests.support.waiting import wait_for

pytestmark = pytest.mark.agents

CONFIG = "attempts = 1\n[gates.answer]\nrun = 'grep -qx 42 answer'\n"
COMMENT = "Make it forty-two."
# The comment must not wait for this to end.
LONG_COMMAND = "echo 42 > answer; echo half > notes; sleep 100"


@pytest.mark.parametrize("name", ["claude-code", "codex"])  # one takes input, and the other is resumed
def test_a_comment_joins_the_conversation_and_costs_no_work_or_attempt(name, repo, start_server, cleanup, user_home):
    heard = []

    def act(request):
        if COMMENT in (text := json.dumps(request)):
            heard.append((time.monotonic(), text))
        return None if heard else LONG_COMMAND

    repo.commit({".tendril.toml": CONFIG})
    url = cleanup.enter_context(mock_model(shell=act))
    server = start_server(repo.path, env={"TENDRIL_SANDBOX": "on", **set_up(name, url, user_home)})
    client = server.client
    address = f"/api/v1/plans/{client.post('/api/v1/plans', json={'title': 'Answer', 'agent': name}).json()['id']}"
    client.post(f"{address}/approve").raise_for_status()
    client.post(f"{address}/run", json={}).raise_for_status()
    wait_for(lambda: list(server.home.glob("**/notes")), 240)

    client.post(f"{address}/annotations", json={"text": COMMENT}).raise_for_status()
    sent = time.monotonic()
    wait_for(lambda: client.get(address).json()["state"] != "Running", 240)

    plan = client.get(address).json()
    print(plan["logs"])
    assert (plan["state"], plan["attempts"], plan["open_comments"]) == ("Completed", 1, 0)
    assert repo.show(plan["commit"], "notes") == "half"
    when, request = heard[0]
    assert "echo half" in request  # the same conversation
    print(f"{name}: the model heard the comment after {when - sent:.1f} s")
