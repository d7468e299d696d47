"""Fifty tasks for Claude Code and Codex, under `tendril up`, while the mock model refuses them in bursts."""

import json
import threading
import time
from collections import Counter

import pytest

from tests.agents.model_mock import Refusal
from tests.agents.real_clis import mock_model, set_up
from tests.support import night

pytestmark = pytest.mark.agents

TASKS = 50
BURSTS = (401, 429, 500, 503)
BURST_SECONDS = 20
REPLIES_BETWEEN_BURSTS = 8
NO_CREDIT = Refusal(400, "Your credit balance is too low to access the Anthropic API.", "invalid_request_error")
CONFIG = f"""
agent = ["claude-code", "codex"]
land = "merge"
[gates.finished]
run = {json.dumps(night.GATE)}
"""


class Trouble:
    """A few replies, then a burst of each status in turn, and from then on `at_last`."""

    def __init__(self, at_last=None):
        self.to_come, self.at_last, self.refused = list(BURSTS), at_last, Counter()
        self.replies, self.burst, self.until, self.lock = 0, None, 0.0, threading.Lock()

    def __call__(self, request):
        with self.lock:
            if self.replies == REPLIES_BETWEEN_BURSTS and self.to_come:
                self.burst, self.until, self.replies = Refusal(self.to_come.pop(0)), time.monotonic() + BURST_SECONDS, 0
            elif self.replies == REPLIES_BETWEEN_BURSTS and self.at_last:
                self.burst, self.until = self.at_last, float("inf")
            if time.monotonic() < self.until:
                self.refused[self.burst.status] += 1
                return self.burst
            self.replies += 1
            return None


@pytest.mark.timeout(3000)
def test_a_night_of_refusals_ends_with_every_task_landed(repo, start_server, cleanup, user_home):
    repo.commit({".tendril.toml": CONFIG})
    troubles, env = {"claude-code": Trouble(at_last=NO_CREDIT), "codex": Trouble()}, {"TENDRIL_SANDBOX": "on"}
    for name, trouble in troubles.items():
        env |= set_up(name, cleanup.enter_context(mock_model(shell=night.WORK, refuse=trouble)), user_home)
    client, started = start_server(repo.path, env=env | {"TENDRIL_WORKERS": "3"}).client, time.monotonic()

    client.post("/tasks/bulk", json=night.tasks(TASKS)).raise_for_status()
    night.wait_for_morning(client, 2700)

    plans = [client.get(f"/api/v1/plans/{plan['id']}").json() for plan in client.get("/api/v1/plans").json()]
    print(*(plan["logs"] for plan in plans if plan["failure"]), sep="\n")
    print(f"{time.monotonic() - started:.0f} s; finished by {dict(Counter(plan['agent'] for plan in plans))}")
    print({words: sum(plan["logs"].count(words) for plan in plans) for words in ("takes over from", "Trying c")})
    print("Refused requests:", {name: dict(trouble.refused) for name, trouble in troubles.items()})
    night.check_morning(client, repo, TASKS)
    assert set(troubles["claude-code"].refused) == {*BURSTS, NO_CREDIT.status}
    assert set(troubles["codex"].refused) == set(BURSTS)
