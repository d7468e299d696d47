"""A short form of `make chaos`, on the deployment under test, and proof that its audit can fail."""

import subprocess

import httpx
import pytest

from tests.chaos import audit, trial, workload
from tests.support.landing import trailers


@pytest.mark.slow
def test_every_task_lands_once_through_every_kind_of_fault(tmp_path, postgres_url):
    name, kinds = ("shared", 11) if postgres_url else ("embedded", 6)
    result = trial.run(name, tmp_path.resolve(), seed=1, tasks=12, faults=kinds)
    assert result.findings == []
    assert (result.landed, len(result.faults)) == (12, kinds)
    assert result.writes


def test_the_audit_finds_what_is_wrong_with_a_repository(tmp_path):
    repo = workload.make_project(tmp_path / "shop")
    tasks = [{"id": name, "description": ""} for name in ("good", "twice", "half", "never")]
    red = repo.commit({"broken": ""})
    repo.commit({"broken": None})
    for name, content in [("good", "good"), ("twice", "twice"), ("twice", "twice"), ("half", "h")]:
        repo.commit({f"done/{name}": content}, f"Work\n\nTendril-Task: {name}")
    assert len(trailers(repo, "Tendril-Task")) == 4
    assert list(audit.wrong_landings(repo, tasks)) == [
        "twice landed 2 times",
        "half landed with only a part of its work",
        "never landed 0 times",
    ]
    assert list(audit.red_bases(repo, tmp_path / "audit")) == [f"the base was red at {red}"]
    assert not list(audit.damaged_repositories([repo.path]))
    (repo.path / ".git/objects" / red[:2] / red[2:]).unlink()
    assert list(audit.damaged_repositories([repo.path]))


def test_the_audit_finds_what_is_wrong_with_a_stack(tmp_path):
    repo = workload.make_project(tmp_path / "shop")
    repo.commit({"done/child": "", "done/parent": ""}, "Work\n\nTendril-Task: child")
    repo.commit({"guarded/parent": "", "revised/parent": ""}, "Work\n\nTendril-Task: parent")
    tasks = [{"id": "parent", "dependencies": []}, {"id": "child", "dependencies": ["parent"]}]
    assert list(audit.wrong_stacks(repo, tasks, merged=())) == [
        "child landed before parent",
        "child brought done/parent",
        "parent landed before the person had revised and merged it",
    ]


def test_the_audit_finds_a_lost_write_and_a_stray_process(tmp_path, monkeypatch):
    mock = httpx.MockTransport(lambda _: httpx.Response(200, json={"status": "pending"}))
    with httpx.Client(transport=mock, base_url="http://mock") as http:
        assert list(audit.lost_writes(http, {"/tasks/a": {"status": "done"}}))
    monkeypatch.setattr(audit, "DYING_SECONDS", 0)
    with subprocess.Popen(["cat"], cwd=tmp_path, stdin=subprocess.PIPE) as stray:
        assert list(audit.stray_processes(tmp_path.resolve(), ())) == [f"the process {stray.pid} is left: cat"]
