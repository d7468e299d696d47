"""Every agent in one place: those that Tendril runs, and those that claim tasks from outside."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.db.models import Count, Max, Sum

from plans.models import Pause, PauseKind, Plan, Turn
from plans.standing import STATE_OF, Standing, State, Waiting
from tasks.models import FINISHED, IN_REVIEW, TENDRIL, PullRequest, Status, Task
from tendril.core.models import Token

HELD_SHOWN = 5  # for each agent
MOST_HELD = 500
HANDED_IN = (*FINISHED, *IN_REVIEW)


@dataclass
class Agent:
    holds: list[Any] = field(default_factory=list)
    holding: int = 0
    heard_at: datetime | None = None
    succeeded: int = 0
    failed: int = 0
    cost_usd: float | None = None
    cost_is_estimate: bool = False
    pause: Pause | None = None
    has_token: bool = False

    def hold(self, row: Any) -> None:
        if len(self.holds) < HELD_SHOWN:
            self.holds.append(row)

    def add(self, heard_at: datetime | None, cost: float | None = None) -> None:
        self.heard_at = max(filter(None, (self.heard_at, heard_at)), default=None)
        self.cost_usd = self.cost_usd if cost is None else cost + (self.cost_usd or 0)

    @property
    def more(self) -> int:
        return self.holding - len(self.holds)


def inside() -> list[tuple[str, Agent]]:
    agents: defaultdict[str, Agent] = defaultdict(Agent)
    plans = Plan.objects.exclude(agent="").order_by()
    for name, standing, waiting, count in plans.values_list("agent", "standing", "waiting").annotate(n=Count("*")):
        agent = agents[name]
        agent.holding += count * (standing == Standing.RUNNING)
        has_failed = (standing, waiting) == (Standing.FAILED, Waiting.FAILURE)
        agent.failed += count * (has_failed or standing == Standing.REJECTED)
        agent.succeeded += count * (STATE_OF[standing] == State.COMPLETED and standing != Standing.REJECTED)
    turns = Turn.objects.order_by().values_list("agent", "cost_is_estimate")
    for name, is_estimate, *totals in turns.annotate(Max("reported_at"), Sum("cost_usd")):
        agents[name].add(*totals)
        agents[name].cost_is_estimate |= is_estimate
    for plan in plans.filter(standing=Standing.RUNNING).only("title", "agent").order_by("id")[:MOST_HELD]:
        agents[plan.agent].hold(plan)
    for pause in Pause.objects.in_force().filter(kind=PauseKind.AGENT):
        agents[pause.name].pause = pause
    return _busiest_first(agents)


def outside() -> list[tuple[str, Agent]]:
    agents: defaultdict[str, Agent] = defaultdict(Agent)
    claimed = Task.objects.filter(claimed_by__isnull=False).exclude(claimed_by=TENDRIL)
    by_status = claimed.values_list("claimed_by", "status").annotate(n=Count("*"), at=Max("heard_at"))
    for name, *totals in (
        Task.objects.with_outside_cost().values_list("cost_by").annotate(Max("cost_at"), Sum("cost_usd"))
    ):
        agents[str(name)].add(*totals)
    for name, status, count, heard_at in by_status:
        agent = agents[str(name)]
        agent.add(heard_at)
        agent.holding += count * (status == Status.IN_PROGRESS)
        agent.failed += count * (status == Status.BLOCKED)
        agent.succeeded += count * (status in HANDED_IN)
    held = Task.objects.filter(status=Status.IN_PROGRESS)
    for task in held.oldest_first()[:MOST_HELD]:
        if task.claimed_by in agents:
            agents[str(task.claimed_by)].hold(task)
    for pr in PullRequest.objects.filter(heard_at__isnull=False, claimed_by__isnull=False)[:MOST_HELD]:
        agent = agents[str(pr.claimed_by)]
        agent.holding += 1
        agent.hold(pr)
        agent.add(pr.heard_at)
    for name in Token.objects.filter(revoked_at=None, agent_id__isnull=False).values_list("agent_id", flat=True):
        agents[str(name)].has_token = True
    return _busiest_first(agents)


def _busiest_first(agents: dict[str, Agent]) -> list[tuple[str, Agent]]:
    return sorted(agents.items(), key=lambda named: (not named[1].holding, named[0]))
