"""A seeded night of stacks: a scripted person and agent, a teammate, and workers that are interrupted and killed."""

import os
import random
from collections import Counter

import pytest

from plans.dispatch import starting
from plans.models import Plan
from tests.landing.random_stacks import audit
from tests.landing.random_stacks.person import SHARED, Person
from tests.landing.random_stacks.story import Story
from tests.landing.random_stacks.workers import Workers
from tests.support.landing import push, share
from worktrees.models import Repository
from worktrees.repositories import registry

FIRST, LAST = map(int, os.environ.get("STACK_SEEDS", "1-6").split("-"))
QUICK = pytest.param(0, 3, id="quick")
LONG = [pytest.param(seed, 7, id=f"seed{seed}", marks=pytest.mark.slow) for seed in range(FIRST, LAST + 1)]
ROUNDS_PER_TASK = 4
MOST_ROUNDS_TO_FINISH = 80


@pytest.mark.parametrize(("seed", "tasks"), [QUICK, *LONG])
def test_only_what_was_allowed_lands_and_all_of_that_lands_once(make_shop, tmp_path, monkeypatch, caplog, seed, tasks):
    dice, story = random.Random(seed), Story("merge" if seed % 2 else "review")
    turn_log = tmp_path / "agent" / "turns"
    turn_log.parent.mkdir()
    turn_log.touch()
    top = f'land = "{story.land}"\nprotect = ["guarded/"]\nsandbox.write = ["{turn_log.parent}"]'
    shop = make_shop(top, files=dict.fromkeys(SHARED, "start\n"))
    origin, teammate = shop.repo, None
    if seed % 3 == 2:
        origin, teammate = share(shop.repo, tmp_path)
        Repository.objects.all().delete()
        registry.register(origin.path.as_uri(), "test")
    person, workers = Person(shop, origin, dice, story, turn_log), Workers(dice, monkeypatch)

    def teammate_pushes():
        checkout, name = teammate or origin, dice.choice([*SHARED, "theirs"])
        if teammate:
            push(teammate)
        before = (checkout.path / name).read_text() if (checkout.path / name).exists() else ""
        checkout.commit({name: f"{before}teammate {len(story.pushed)}\n"})
        story.pushed.append(push(teammate) if teammate else origin.head())
        person.told.append(f"a teammate changes {name}")

    for _ in range(tasks * ROUNDS_PER_TASK):
        if len(story.needs) < tasks and dice.random() < 0.6:
            person.add_task()
        workers.work_roughly([person.act, person.act, person.act, workers.work, workers.sweep, teammate_pushes])
        if dice.random() < 0.7:
            person.act()
    for _ in range(MOST_ROUNDS_TO_FINISH):
        workers.work()
        if not (starting.work_once() | person.finish()):
            break

    left = Plan.objects.exclude(standing="merged").values_list("task", "standing", "waiting", "detail")
    print(*person.told, *left, f"{workers.kills} workers were killed", sep="\n")
    assert audit.breaches(origin, story, Counter(person.turns())) == []
    merged = {task for task in story.needs if shop.task(task)["status"] == "merged"}
    assert merged == {name.removeprefix("work/") for name in origin.files("main") if name.startswith("work/")}
    assert [record.getMessage() for record in caplog.records if record.exc_info] == []
