"""Why dispatch leaves a ready task waiting, and telling the task so."""

import logging
from dataclasses import dataclass, field
from functools import cached_property

from django.conf import settings
from django.db.models import Exists, OuterRef, Q, QuerySet

from plans import budgets, choosing, configs, pauses
from plans.dispatch import faults, stacking
from plans.models import Pause, PauseKind, Phase, Plan, Run
from plans.standing import Standing, Waiting
from tasks.models import IN_REVIEW, Dependency, Status, Task, TaskQuerySet, now
from tendril.core import disk_space
from tendril.core.db.sql import Now, Param, Query
from tendril.core.errors import DomainError
from tendril.core.models import Worker
from tendril.core.processes import fence, sandbox
from verification import verify
from worktrees.config import Config
from worktrees.models import Repository
from worktrees.repositories import registry

logger = logging.getLogger(__name__)

PUT_OFF = Q(not_before__gt=Now())  # a run that has given up its slot for now
FOR_ANOTHER_PLAN = (Waiting.PARENT, Waiting.CONFLICT)


def _needs(*conditions: Q, **dependency: object) -> Exists:
    return Exists(Dependency.objects.filter(*conditions, task=OuterRef("pk"), **dependency))


# A ready task shares its branch with any dependency in review. What Tendril has pushed there, the task builds on.
_PUSHED_BY_TENDRIL = Q(
    Exists(Plan.objects.filter(task=OuterRef("needs_id"), standing=Standing.PR_OPEN)),
    Exists(Task.objects.filter(Q(repo=OuterRef("needs__repo")) | Q(repo=None), pk=OuterRef("task_id"))),
)

_IN_REVIEW_ON_ITS_BRANCH = Q(needs__status__in=IN_REVIEW, needs__branch=OuterRef("branch"))

# Holds that belong to one task. The first that applies is the one shown.
OWN_HOLDS = (
    (
        Waiting.CANCELLED_DEPENDENCY,
        "A task that it depends on was cancelled. Remove that dependency, or let this task through.",
        Q(_needs(needs__status=Status.CANCELLED), dispatch_override=False),
    ),
    (
        Waiting.PULL_REQUEST,
        "It starts once the pull request that it depends on is merged, so that its base holds that change.",
        Q(_needs(_IN_REVIEW_ON_ITS_BRANCH, ~_PUSHED_BY_TENDRIL), dispatch_override=False),
    ),
)


def ready_tasks(cutoff: Param | None = None) -> TaskQuerySet:
    return stacking.startable(cutoff)


_SIZES = Query(Worker.objects.alive().filter(draining=False, slots__gt=0).values_list("slots", "gate_slots"))
_PHASES = Query(Run.objects.live().exclude(PUT_OFF).values_list("plan__phase"))


def slots() -> int:
    return _sizes()[0]


def has_free_slot() -> bool:
    """A run that is at its gates needs no agent. Its worker has room for one such run for each gate slot."""
    agents, gates = _sizes()
    phases = [phase for (phase,) in _PHASES.all()]
    return len(phases) - min(phases.count(Phase.GATES), gates) < agents


def _sizes() -> tuple[int, int]:
    """The agent slots and the gate slots of all workers that take runs."""
    workers = _SIZES.all() or [(settings.TENDRIL_WORKERS, settings.TENDRIL_GATE_SLOTS)]
    return sum(agents for agents, _ in workers), sum(gates for _, gates in workers)


@dataclass(frozen=True)
class Kind:
    """What tasks share when the same things hold them back."""

    repo: str | None
    base: str | None
    agent_hint: str | None
    dispatch_override: bool

    @classmethod
    def of(cls, task: Task) -> "Kind":
        return cls(task.repo, task.base, task.agent_hint, task.dispatch_override)

    @property
    def tasks(self) -> Q:
        return Q(**vars(self))


@dataclass
class Outlook:
    """Where tasks of one kind would go, or why they cannot go yet."""

    repository: Repository | None = None
    code: str = ""
    reason: str = ""
    config: Config | None = None
    probes: list[Pause] = field(default_factory=list)  # all that holds them, if one task may now try its luck

    @cached_property
    def failed_plans(self) -> list[str]:
        return [plan_id for pause in self.probes for plan_id in pause.failed_plans]


def outlook(kind: Kind) -> Outlook:
    """This may ask git, so call it outside a transaction."""
    try:
        return _outlook(kind)
    except DomainError as error:
        return Outlook(None, Waiting.CANNOT_START, f"{faults.CANNOT_TAKE} {error}")
    except Exception as error:
        reason = f"{faults.CANNOT_TAKE} {faults.describe(error)}"
        if not ready_tasks().filter(kind.tasks, waiting_reason=reason).exists():  # once, and not at every look
            logger.exception("Cannot tell whether tasks of %s may start", kind)
        return Outlook(None, Waiting.CANNOT_START, reason)


def _outlook(kind: Kind) -> Outlook:
    repository = registry.choose(kind.repo)
    config = configs.known(repository, kind.base or "")
    agents = [agent.name for agent in choosing.agents_for(kind.agent_hint or "", config)]
    choosing.reviewers_for(config)
    verify.require_runnable(config)
    sandbox.require()
    fence.require(config.sandbox.hosts)
    disk_space.require()
    if spent := budgets.day_is_spent(repository.pk, config.budget):
        return Outlook(repository, Waiting.BUDGET, spent)
    by_agent = Run.objects.live().filter(plan__agent__in=(*agents, kind.agent_hint or "", ""))
    holding = pauses.holding(repository.name, *agents)
    minds_a_red_base = not kind.dispatch_override and kind.base in (None, "", repository.base_branch)
    if holding := [pause for pause in holding if pause.kind != PauseKind.BASE or minds_a_red_base]:
        holding.sort(key=lambda pause: (pause.probe_at is not None, pause.kind))
        may_probe = all(pause.probe_at and not _probing(pause, by_agent, repository) for pause in holding)
        return Outlook(repository, Waiting.PAUSED, pauses.explain(holding[0]), config, holding if may_probe else [])
    if not (agent_slots := slots()):
        return Outlook(repository, Waiting.WORKER, "No worker takes agents. Start one with `tendril worker`.")
    # Otherwise an outage, which frees each slot as soon as it is filled, would turn the whole queue into plans.
    put_off = by_agent.filter(PUT_OFF, plan__repository=repository).exclude(plan__waiting__in=FOR_ANOTHER_PLAN)
    # A run that can use only some of these agents says nothing of the others.
    waiting = [run.plan for run in put_off.select_related("plan") if _may_use(run, agents, config)]
    if len(waiting) >= agent_slots:
        return Outlook(repository, Waiting.WORKER, f"The runs before it are waiting. {waiting[0].reason}")
    return Outlook(repository, config=config)


def explain(kind: Kind, outlook: Outlook) -> None:
    """Put the reason on each ready task of this kind, unless it has one of its own. No reason clears it."""
    tasks = ready_tasks().filter(kind.tasks)
    with faults.logged(f"The waiting tasks of {kind}"):
        for code, reason, applies in OWN_HOLDS:
            _say(tasks.filter(applies), code, reason)
            tasks = tasks.exclude(applies)
        _say(tasks if outlook.code else tasks.exclude(waiting_code=Waiting.ERROR), outlook.code, outlook.reason)


def explain_all() -> None:
    for kind in [Kind(*row) for row in ready_tasks().order_by().values_list(*Kind.__annotations__).distinct()]:
        explain(kind, outlook(kind))


def _may_use(run: Run, agents: list[str], config: Config) -> bool:
    """It keeps the config that it started with, so an agent that was added to the list since is not among its own."""
    return choosing.may_use(run.plan, agents, Config.model_validate(run.config) if run.config else config)


def _probing(pause: Pause, by_agent: QuerySet[Run], repository: Repository) -> bool:
    runs = by_agent if pause.kind == PauseKind.AGENT else Run.objects.live().filter(plan__repository=repository)
    return runs.filter(created_at__gte=pause.since).exists()


def _say(tasks: TaskQuerySet, code: str, reason: str) -> None:
    # blockedReason is where an API client looks. The test first, because even an empty UPDATE takes SQLite's lock.
    if (untold := tasks.exclude(waiting_code=code, waiting_reason=reason)).exists():
        untold.update(waiting_code=code, waiting_reason=reason, blocked_reason=reason or None, updated_at=now())
