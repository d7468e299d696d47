"""A token's `repos` limit all of /api/v1: what belongs to another repository looks as if it did not exist."""

import json
import re
from types import SimpleNamespace

import pytest
from django.db import transaction
from django.urls import get_resolver
from django.utils import timezone

from plans import editing, pauses
from plans.models import Annotation, Pause, PauseKind, Plan, Proposal
from plans.schedules import syncing
from plans.schedules.models import Schedule
from tendril.core import events
from tendril.core.auth import agent_repos, scopes
from tendril.core.models import Event
from tests.support.repos import make_repo
from verification.models import Artifact, Report
from worktrees.models import Repository, Worktree
from worktrees.repositories import registry

OURS, THEIRS = "acme/shop", "acme/vault"
SCHEDULE = '[schedules.tidy]\ncron = "0 3 * * 1"\ntitle = "Tidy up"'
ALL_SCOPES = sorted(scopes.ALL)

# How the walk below names the other repository's rows: in a path, by what comes before the parameter, and in a body.
IDS = {"plans": "plan", "verifications": "report", "screenshots": "image", "worktrees": "worktree"}
IDS |= {"annotations": "comment", "repositories": "repository", "schedules": "schedule"}
BODIES = {
    "POST plans": lambda rows: {"title": "Mine", "repo": THEIRS},
    "PATCH plans/<id>": lambda rows: {"title": "Mine"},
    "POST plans/<id>/answer": lambda rows: {"text": "Yes"},
    "POST plans/<id>/annotations": lambda rows: {"text": "Why?"},
    "PATCH plans/<id>/annotations/<int:number>": lambda rows: {"text": "Why not?"},
    "POST plans/<id>/reject": lambda rows: {"reason": "No"},
    "PUT plans/<id>/proposal": lambda rows: {"tasks": []},
    "POST verification/run": lambda rows: {"plan_id": rows.plan.slug},
    "POST worktrees": lambda rows: {"branch": "refs/refused", "repo": THEIRS},
}
ABOUT_NO_REPOSITORY = {"api/v1/schema", "api/v1/docs"}


def operations(patterns=None, prefix=""):
    for pattern in get_resolver().url_patterns if patterns is None else patterns:
        route = prefix + str(pattern.pattern)
        if hasattr(pattern, "url_patterns"):
            yield from operations(pattern.url_patterns, route)
        elif route.startswith("api/v1/") and route not in ABOUT_NO_REPOSITORY:
            methods = [method.upper() for method in pattern.callback.actions if method != "head"]
            yield from (f"{method} {route.removeprefix('api/v1/')}" for method in methods)


@pytest.fixture
def register(db, tmp_path):
    return lambda name: registry.register(
        make_repo(tmp_path / name, {".tendril.toml": f'name = "{name}"\n{SCHEDULE}'}).path, "test"
    )


def fill(repository):
    """Give a repository one row of each kind."""
    plan = editing.create(repository, "test", title=f"Plan of {repository.name}")
    syncing.sync_all(timezone.now())
    Proposal.objects.create(plan=plan, tasks=[])
    comment = Annotation.objects.create(plan=plan, author="test", text="Why?")
    report = Report.objects.create(repository=repository, subject=plan.pk, commit="c", tree="t", success=True)
    events.record("verification", report.pk, "flake_accepted", "test")
    image = Artifact.objects.store(b"\x89PNG of " + repository.name.encode())
    report.gates.create(name="pages", suite="visual", status="passed").screenshots.create(page="/", after=image)
    worktree = Worktree.objects.create(repository=repository, host="gone", path=repository.name, branch="wip")
    events.record("worktree", worktree.pk, "created", "test", repo=repository.name)
    pauses.pause_for_red_base(repository.name, "main", "c" * 40, ["unit"])
    rows = {"repository": repository, "schedule": Schedule.objects.get(repository=repository), "comment": comment}
    return SimpleNamespace(plan=plan, report=report, image=image, worktree=worktree, **rows)


@pytest.fixture
def limited(api_for):
    return api_for(agent_id="ann", repos=[OURS], scopes=ALL_SCOPES)


def attempt(client, operation, rows):
    """Call an operation on `rows`, and undo whatever it wrote."""
    method, route = operation.split()
    path = re.sub(r"(\w+)/<[^>]+>", lambda match: f"{match[1]}/{getattr(rows, IDS[match[1]]).pk}", route)
    body = json.dumps(BODIES[operation](rows)) if operation in BODIES else ""
    with transaction.atomic():
        reply = client.generic(method, f"/api/v1/{path}{'?forget=true' if method == 'DELETE' else ''}", body)
        transaction.set_rollback(True)
    assert reply.status_code < 500, operation
    return reply.status_code, reply.content


def test_every_route_answers_as_if_other_repositories_did_not_exist(register, limited, api_for):
    register(OURS)
    theirs, unlimited = fill(register(THEIRS)), api_for(scopes=ALL_SCOPES)
    unlimited_replies = {operation: attempt(unlimited, operation, theirs) for operation in operations()}
    replies = {operation: attempt(limited, operation, theirs) for operation in operations()}

    for model in (Plan, Report, Artifact, Pause, Event):
        model.objects.all().delete()
    Repository.objects.filter(name=THEIRS).delete()
    assert replies == {operation: attempt(limited, operation, theirs) for operation in operations()}

    # A call that reaches none of their rows would pass whatever the view does. A new one may need an entry in BODIES.
    blind = [operation for operation, reply in replies.items() if reply == unlimited_replies[operation]]
    assert [operation for operation in blind if b"ADMIN_ONLY" not in replies[operation][1]] == []
    assert "POST plans/<id>/merge" in replies


def test_its_own_repository_reads_as_it_does_without_a_limit(register, limited, api_for):
    ours, unlimited = fill(register(OURS)), api_for(scopes=ALL_SCOPES)
    reads = [operation for operation in operations() if operation.startswith("GET")]
    expected = [attempt(unlimited, operation, ours) for operation in reads]
    fill(register(THEIRS))
    assert [attempt(limited, operation, ours) for operation in reads] == expected


def test_the_only_repository_is_the_only_one_in_reach(register, limited, api_for):
    register(OURS), register(THEIRS), register("acme/site")
    assert limited.post("/api/v1/plans", {"title": "Mine"}, format="json").json()["repo"] == OURS
    two = api_for(agent_id="bob", repos=[OURS, "acme/site"], scopes=ALL_SCOPES)
    refusal = two.post("/api/v1/worktrees", {"branch": "wip"}, format="json").json()
    assert (refusal["code"], refusal["hint"]) == ("REPOSITORY_REQUIRED", "Set `repo` to one of: acme/shop, acme/site.")


def repos_seen(client):
    return sorted(plan["repo"] for plan in client.get("/api/v1/plans").json())


@pytest.mark.parametrize(("repos", "seen"), [(None, [OURS, THEIRS]), ([], []), (["acme"], []), ([THEIRS], [THEIRS])])
def test_no_list_is_no_limit_and_an_empty_list_reaches_nothing(register, api_for, repos, seen):
    fill(register(OURS)), fill(register(THEIRS))
    assert repos_seen(api_for(agent_id="ann", repos=repos, scopes=["plans:read"])) == seen


def test_repos_from_the_agents_service_limit_it_too(register, api_for, settings, monkeypatch):
    fill(register(OURS)), fill(register(THEIRS))
    settings.SHIPWRIGHT_TASK_STORE_AGENTS_URL, settings.SHIPWRIGHT_TASK_STORE_AGENTS_API_KEY = "http://localhost", "key"
    client = api_for(agent_id="ann", scopes=["plans:read"])
    monkeypatch.setattr(agent_repos, "_look_up", lambda url, key: (OURS,))
    assert repos_seen(client) == [OURS]
    monkeypatch.setattr(agent_repos, "_look_up", lambda url, key: None)
    reply = client.get("/api/v1/plans")
    assert (reply.status_code, reply.json()["code"]) == (503, "REPOS_UNAVAILABLE")


def test_the_events_of_deleted_rows_stay_with_their_repository(register, limited, api):
    ours, theirs = fill(register(OURS)), fill(register(THEIRS))
    for rows in (ours, theirs):
        assert api.delete(f"/api/v1/plans/{rows.plan.pk}").status_code == 204
        assert api.delete(f"/api/v1/worktrees/{rows.worktree.pk}?forget=true").status_code == 200
    assert [(event["subject_id"], event["action"]) for event in limited.get("/api/v1/events").json()] == [
        (ours.plan.pk, "created"),
        (ours.report.pk, "flake_accepted"),
        (ours.worktree.pk, "created"),
        (ours.plan.pk, "deleted"),
        (ours.worktree.pk, "forgotten"),
    ]


@pytest.mark.parametrize(("failed_in", "quoted"), [(OURS, True), (THEIRS, False)])
def test_pauses_that_hold_everybody_show_without_anothers_output(register, limited, failed_in, quoted):
    plan = editing.create(register(failed_in), "test", title="Fails")
    for _ in range(pauses.FAILURES_TO_PAUSE):
        pauses.count_failure(PauseKind.AGENT, "codex", plan.pk, "Cannot read ledger.py.")
    pauses.pause_factory("admin")
    agent, factory = limited.get("/api/v1/pauses").json()
    assert (agent["name"], factory["kind"], "ledger.py" in agent["detail"]) == ("codex", "factory", quoted)


def test_the_metrics_are_closed_to_it(limited):
    assert limited.get("/metrics").status_code == 403
