"""Agents and gates each have their own slots."""

from contextlib import ExitStack

import pytest

from plans import jobs
from tendril.core.jobs.slots import Slots
from tests.support.waiting import wait_for


def test_the_urgent_go_first_and_one_that_gives_up_takes_no_slot():
    slots, callers = Slots(lambda: 1), {name: ExitStack() for name in ("first", "patient", "bored", "urgent")}
    turns = {name: stack.enter_context(slots.line_up(is_urgent=name == "urgent")) for name, stack in callers.items()}
    served = []
    for leaving in ("bored", "first", "urgent"):
        callers[leaving].close()
        del turns[leaving]
        served += [name for name, turn in turns.items() if turn.is_set()]

    callers["patient"].close()
    assert (served, slots.free) == (["first", "urgent", "patient"], 1)


@pytest.mark.slow
def test_one_agent_and_two_suites_at_once(make_factory, settings, tmp_path):
    settings.TENDRIL_WORKERS, settings.TENDRIL_GATE_SLOTS = 1, 2
    (folder := tmp_path / "cues").mkdir()
    agent = f"mkdir {folder}/agent || exit 1; echo $TENDRIL_PLAN_ID > answer; rmdir {folder}/agent"
    gate = f"touch {folder}/gate-$TENDRIL_PLAN_ID; until test -e {folder}/go; do sleep 0.05; done"
    factory = make_factory(agent, gate=gate, top=f'sandbox.write = ["{folder}"]')
    plans, workers = [factory.start() for _ in range(3)], []
    try:
        for plan in plans:  # each in place of the wake-up that the last one's gates have sent
            workers.append(factory.in_background(jobs.runs))
            wait_for(lambda plan=plan: factory.get(plan)["phase"] == "gates")
        wait_for(lambda: any("Waiting for a gate slot" in factory.get(plan)["logs"] for plan in plans))
        wait_for(lambda: len(list(folder.glob("gate-*"))) == 2)
    finally:
        (folder / "go").touch()
        for worker in workers:
            worker.join()

    assert [factory.get(plan)["state"] for plan in plans] == ["Completed"] * 3
