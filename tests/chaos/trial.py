"""One run: tasks and faults in step with each other, and then the audit."""

import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

from tests.chaos import audit, workload
from tests.chaos.client import Client
from tests.chaos.deployments import DEPLOYMENTS, LEASE_SECONDS
from tests.support.waiting import wait_for

BACKLOG = 12  # tasks that wait or run when a fault strikes
LONGEST_CALM = 10  # seconds between two faults, if the work does not get on
LONGEST_STALL = 120  # seconds without a landing after the last fault, before the run is given up


@dataclass
class Result:
    faults: Counter = field(default_factory=Counter)
    landed: int = 0
    stacked: int = 0
    writes: int = 0
    findings: list = field(default_factory=list)


def run(name, folder, *, seed, tasks, faults, say=print):
    """The seed fixes the tasks and the faults. Where each fault catches the work is up to the machine."""
    dice, result = random.Random(seed), Result()
    graph, project = workload.make_tasks(dice, tasks), workload.make_project(folder / "shop")
    with DEPLOYMENTS[name](folder) as deployment:
        deployment.start(project)
        with Client(deployment.servers, graph) as client:
            for fault, target in _strike(deployment, client, dice, tasks, faults):
                result.faults[fault] += 1
                say(f"{result.faults.total():4}  {client.landed:4} landed  {fault} ({target})")
            client.released = tasks
            _wait_for_the_rest(client, tasks)
        http = deployment.servers[0].client
        result.landed, result.stacked, result.writes = client.landed, len(client.stacked), client.writes
        result.findings += [*client.surprises, *audit.lost_writes(http, client.acknowledged)]
        result.findings += audit.unlanded_tasks(http, graph)
        result.findings += [f"{p.home.name} has ended by itself" for p in deployment.programs if not p.family()]
        deployment.note_processes()
    base = deployment.landing_place
    result.findings += audit.stray_processes(folder, deployment.seen)
    result.findings += [*audit.wrong_landings(base, graph), *audit.red_bases(base, folder / "audit")]
    result.findings += audit.wrong_stacks(base, graph, client.merged)
    result.findings += audit.damaged_repositories([base.path, *folder.glob("*/clones/*.git")])
    return result


def _strike(deployment, client, dice, tasks, faults):
    """Faults on different targets overlap. Tasks are handed out in step, so that every fault meets unfinished work."""
    ongoing, kinds = {}, []
    with ThreadPoolExecutor(8) as pool:
        for number in range(faults):
            kinds = kinds or dice.sample(list(deployment.faults), len(deployment.faults))
            kind = kinds.pop()
            target, fault = dice.choice(list(deployment.faults[kind].items()))
            outlasts_the_lease = dice.random() < 0.3
            seconds = dice.uniform(0, 1.5) + LEASE_SECONDS * outlasts_the_lease
            if earlier := ongoing.get(target):
                earlier.result()
            _wait(lambda: client.released - client.landed <= BACKLOG, LONGEST_CALM)
            head_start = min(BACKLOG, tasks // 2)
            client.released = head_start + (tasks - head_start) * (number + 1) // faults
            time.sleep(dice.uniform(0.2, 1.5))
            deployment.note_processes()
            ongoing[target] = pool.submit(_endure, fault, seconds)
            yield kind, target
        for last in ongoing.values():
            last.result()


def _endure(fault, seconds):
    with fault():
        time.sleep(seconds)


def _wait_for_the_rest(client, tasks):
    while (before := client.landed) < tasks and _wait(lambda: client.landed > before, LONGEST_STALL):
        pass


def _wait(condition, seconds):
    with suppress(AssertionError):
        return wait_for(condition, seconds)
