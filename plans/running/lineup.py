"""Which of a run's agents takes the next turn, and how many attempts each has left."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from django.db.models import Q, QuerySet
from django.utils import timezone

from plans import choosing, pauses
from plans.agents import BUILT_IN, Agent
from plans.models import Turn
from plans.running.active import ActiveRun, Wait
from plans.running.metering import day_is_spent
from plans.standing import Waiting

# For so long, another run's turn is taken as news of its provider. After that, somebody may have bought credit.
LATELY = timedelta(minutes=30)


def authors(active: ActiveRun) -> list[Agent]:
    """Those with an attempt left, the one at work first. A turn that is owed all the same goes to that one."""
    agents, left = choosing.agents_of(active.plan, active.base.config), attempts_left(active)
    return [agent for agent in agents if left[agent.name]] or agents[:1]


def reviewers(active: ActiveRun) -> list[Agent]:
    config = active.base.config
    return choosing.reviewers_for(config) or choosing.agents_of(active.plan, config)


def attempts_left(active: ActiveRun) -> dict[str, int]:
    """Each agent has `attempts` of its own. Those that the run began with are charged in order of preference."""
    config, used = active.base.config, active.run.attempt
    left = {}
    for agent in choosing.preferred_for(active.plan, config):
        left[agent.name] = active.run.attempts_left.get(agent.name, max(config.attempts - used, 0))
        used = max(used - config.attempts, 0)
    return left


def has_attempts_left(active: ActiveRun) -> bool:
    if left := active.run.attempts_left:
        return any(left.values())
    # A run that has needed no agent so far works on a host that has none.
    return active.run.attempt < choosing.most_attempts(active.plan, active.base.config)


def count_attempt(active: ActiveRun, **run_changes: object) -> None:
    _add_attempts(active, 1, rate_limits=0, **run_changes)


def give_back_attempt(active: ActiveRun, **run_changes: object) -> None:
    _add_attempts(active, -1, **run_changes)


def choose_author(active: ActiveRun) -> None:
    """Settle who takes the next turn. One that takes over has the branch, but not the conversation."""
    plan, agent = active.plan, choose(active, authors(active))
    if plan.agent == agent.name:
        return
    if plan.agent in choosing.agent_names(active.base.config):
        active.log.say(f"{agent.name} takes over from {plan.agent}, with the work so far.")
    active.update_plan(agent=agent.name, agent_choice=choosing.asked_of(plan), session=None)


def wait_unless_allowed(active: ActiveRun, agents: Sequence[Agent]) -> list[Agent]:
    """Those that may start a turn now."""
    orders = {agent: pauses.ordered_for(agent.name) for agent in agents}
    allowed = [agent for agent, pause in orders.items() if not pause]
    if not allowed and (pause := orders[agents[0]]):
        raise Wait(Waiting.PAUSED, pauses.explain(pause))
    if reason := day_is_spent(active):
        raise Wait(Waiting.BUDGET, reason)
    return allowed


def choose(active: ActiveRun, agents: Sequence[Agent]) -> Agent:
    """The first that is likely to get through, or else the one that is back soonest."""
    allowed = wait_unless_allowed(active, agents)
    if len(allowed) == 1:
        return allowed[0]
    away = {}
    for agent in allowed:
        if not (until := away_until(active, agent)):
            if pause := pauses.for_failures_of(agent.name):
                pauses.take_probe(pause)  # so that the other runs leave it alone meanwhile
            return agent
        away[agent] = until
    return min(away, key=away.__getitem__)


def away_until(active: ActiveRun, agent: Agent) -> datetime | None:
    """When it is worth asking again, if its last turn was refused for long or it keeps failing."""
    lately = recent_turns(active, agent).values_list("retry_at", flat=True).last()
    in_this_run = active.run.turns.filter(agent=agent.name).values_list("retry_at", flat=True).last()
    pause = pauses.for_failures_of(agent.name)
    times = (lately, in_this_run, pause.probe_at if pause else None)
    return max((time for time in times if time and time > timezone.now()), default=None)


def recent_turns(active: ActiveRun, agent: Agent) -> QuerySet[Turn]:
    """Those that have ended, in any run. A custom agent's name holds only in its own repository."""
    same_agent = Q() if agent.name in BUILT_IN else Q(repository=active.plan.repository_id)
    turns = Turn.objects.filter(same_agent, agent=agent.name, reported_at__gte=timezone.now() - LATELY)
    return turns.exclude(ending="").order_by("reported_at")


def _add_attempts(active: ActiveRun, count: int, **run_changes: object) -> None:
    left, name = attempts_left(active), active.agent.name
    left[name] = max(left.get(name, 0) - count, 0)
    active.lease.write(attempt=active.run.attempt + count, attempts_left=left, **run_changes)
