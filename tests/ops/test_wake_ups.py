"""Each step of the work wakes the next, through a real `tendril up` and its broker.

The server does not sweep, since a sweep would cover for a lost wake-up within seconds. The agent is scripted.
"""

import sys
import time
from functools import partial
from pathlib import Path

import pytest

from tests.fixtures.factory import config_text
from tests.support import waiting
from tests.support.landing import AGENT, GATE, script
from tests.support.repos import make_repo

WITHOUT_SWEEPS = [sys.executable, Path(__file__).with_name("without_sweeps.py")]
wait_for = partial(waiting.wait_for, seconds=30)


@pytest.fixture
def shop(tmp_path):
    return make_repo(tmp_path / "shop", {".tendril.toml": config_text(AGENT, gate=GATE)})


@pytest.fixture
def client(start_server, shop):
    return start_server(shop.path, command=WITHOUT_SWEEPS).client


def post(client, path, **body):
    time.sleep(0.5)  # a job that the last step woke would find this step's work too
    return client.post(path, json=body).raise_for_status()


def add_task(client, name, **fields):
    (repository,) = client.get("/api/v1/repositories").json()
    task = {"id": name, "title": name, "status": "pending", "assignee": "tendril", "repo": repository["name"]}
    post(client, "/tasks", description=script(f"touch {name}"), **task, **fields)


def completed_plan(client, task):
    return wait_for(lambda: client.get("/api/v1/plans", params={"task": task, "status": "Completed"}).json())[0]


def test_a_task_runs_lands_and_frees_the_next(client, shop):
    shop.commit({".tendril.toml": config_text(AGENT, gate=GATE, top="stack = 0")}, "Wait for landings")
    add_task(client, "first")
    plan = completed_plan(client, "first")
    add_task(client, "second", dependencies=["first"])

    post(client, f"/api/v1/plans/{plan['id']}/merge")

    completed_plan(client, "second")
    assert client.get("/tasks/first").json()["status"] == "merged"
    assert "first" in shop.files("main")


def test_a_verified_task_frees_the_next_to_start_on_top_of_it(client):
    post(client, "/api/v1/pauses")
    add_task(client, "first")
    add_task(client, "second", dependencies=["first"])
    post(client, "/api/v1/pauses/resume")
    assert completed_plan(client, "second")["parents"] == [completed_plan(client, "first")["id"]]


def test_resuming_starts_the_task_that_waited(client):
    post(client, "/api/v1/pauses")
    add_task(client, "first")
    post(client, "/api/v1/pauses/resume")
    completed_plan(client, "first")


def test_resuming_starts_the_run_that_waited(client):
    plan = post(client, "/api/v1/plans", title="Wait", description=script("touch waited")).json()
    path = f"/api/v1/plans/{plan['id']}"
    post(client, "/api/v1/pauses")
    post(client, f"{path}/approve")
    post(client, f"{path}/run")
    post(client, "/api/v1/pauses/resume")
    wait_for(lambda: client.get(path).json()["state"] == "Completed")
