"""Work at rest costs little, however much of it there is. These count queries and git calls. The agent is scripted."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from benchmarks import made_up
from plans import jobs, stacks
from plans.dispatch.models import Assignment
from plans.models import ParentLink, Plan
from tendril.console import inbox
from tests.support.repos import make_repo
from worktrees import former_places, upkeep
from worktrees.git.command import Git
from worktrees.models import Repository
from worktrees.repositories import registry

SCHEDULE = 'schedules.tidy = { cron = "0 3 * * *", title = "Tidy up" }'
RUNNING = {"standing": "running", "waiting": "", "phase": "agent", "needs_person_since": None}


def queries_in(work):
    with CaptureQueriesContext(connection) as made:
        work()
    return len(made)


def stack_in_a_new_repository(number):
    Repository.objects.create(name=f"acme/{number}", source=f"https://git.invalid/{number}", is_url=True)
    return made_up.stack(3, seed=number)


@pytest.fixture
def git_calls(monkeypatch):
    folders, attempt = [], Git.attempt
    monkeypatch.setattr(
        Git, "attempt", lambda git, *args, **more: folders.append(git.folder) or attempt(git, *args, **more)
    )
    return folders


def test_the_inbox_takes_the_same_queries_for_stacks_in_many_repositories(db):
    stack_in_a_new_repository(0)
    one = queries_in(lambda: list(inbox.items()))
    for number in range(1, 5):
        stack_in_a_new_repository(number)
    assert queries_in(lambda: list(inbox.items())) == one
    assert [(item.repo, len(item.plans)) for item in sorted(inbox.items(), key=lambda item: item.repo)] == [
        (f"acme/{number}", 3) for number in range(5)
    ]


def test_a_stack_that_waits_for_review_gives_the_worker_nothing_to_do(db):
    stack_in_a_new_repository(0)
    assert not jobs.admissions.waiting()


@pytest.mark.parametrize(
    ("change", "is_in_flux"),
    [
        ({"commit": "another"}, True),
        ({"commit": "another"} | RUNNING, False),
        ({"standing": "icebox", "waiting": "", "needs_person_since": None}, True),
        ({"standing": "rejected", "waiting": "TURNED_DOWN", "needs_person_since": None}, True),
    ],
)
def test_only_a_repository_in_which_a_parent_has_changed_is_looked_at(db, change, is_in_flux):
    stack_in_a_new_repository(0)
    parent, *_ = stack_in_a_new_repository(1)
    Plan.objects.filter(pk=parent.pk).update(**change)
    assert stacks.repositories_in_flux() == [parent.repository_id] * is_in_flux


def test_the_lowest_plan_that_was_given_up_is_the_one_that_is_named(db):
    lowest, middle, top = stack_in_a_new_repository(0)
    ParentLink.objects.create(parent=lowest, child=top, repository=top.repository, commit=lowest.commit)
    Assignment.objects.filter(plan__in=[lowest, middle]).delete()
    graph = stacks.Stacks(*stacks.repositories_in_flux())
    assert [graph.abandoned_below(plan) for plan in (lowest, middle, top)] == [None, lowest, lowest]


def test_naming_one_repository_asks_git_about_no_other(db, api, tmp_path, git_calls):
    for name in ("shop", "blog"):
        registry.register(make_repo(tmp_path / name, {".tendril.toml": SCHEDULE}).path, "test")
    git_calls.clear()
    assert len(api.get("/api/v1/repositories?refresh=false").json()) == 2
    assert not git_calls
    assert len(api.get("/api/v1/schedules?repo=local/shop").json()) == 1
    assert set(git_calls) == {tmp_path / "shop"}


def test_the_upkeep_of_a_repository_at_rest_takes_one_git_call_and_few_queries(shop, git_calls):
    for _ in ("it makes the checkouts", "it looks through them, as it does every five minutes"):
        upkeep.tend_all(lambda: False)
    git_calls.clear()
    assert queries_in(former_places.tidy) == 2
    assert queries_in(lambda: upkeep.tend_all(lambda: False)) == 3
    assert len(git_calls) == 1
