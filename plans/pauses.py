"""Reasons to start no new work: an operator's word, an agent or set-up that keeps failing, a red base."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Exists, Q, QuerySet
from django.utils import timezone

from plans import choosing, runs
from plans.lifecycle import changing
from plans.models import Pause, PauseKind, Plan, Run, RunKind, Turn
from plans.standing import Standing, Waiting
from tasks import pausing
from tendril.core import events
from tendril.core.back_off import BackOff
from tendril.core.errors import DomainError, Invalid, NotFound
from worktrees.models import Repository
from worktrees.repositories import registry

FAILURES_TO_PAUSE = 3
PROBE = BackOff(timedelta(seconds=30), timedelta(minutes=30))
OF_A_REPOSITORY = (PauseKind.PUSH, PauseKind.SETUP, PauseKind.BASE)


def factory() -> Pause | None:
    return _of_the_factory().first()


def stop_outside_claims_too() -> None:
    pausing.register(Exists(_of_the_factory()), lambda: explain(pause) if (pause := factory()) else "")


def ordered_for(agent: str) -> Pause | None:
    """An operator's pause, which unlike the others also holds back runs that were started by hand."""
    applies = Q(kind=PauseKind.FACTORY) | Q(kind=PauseKind.AGENT, name=agent)
    return Pause.objects.exclude(paused_by="").filter(applies).first()


def for_failures_of(agent: str) -> Pause | None:
    return Pause.objects.in_force().filter(kind=PauseKind.AGENT, name=agent, paused_by="").first()


def holding(repository: str, *agents: str) -> list[Pause]:
    """The pauses that keep a task of this repository from being dispatched. Any one of its agents is enough."""
    applies = Q(kind=PauseKind.FACTORY) | Q(kind__in=OF_A_REPOSITORY, name=repository)
    in_force = list(Pause.objects.in_force().filter(applies | Q(kind=PauseKind.AGENT, name__in=agents)))
    held = [pause for pause in in_force if pause.kind != PauseKind.AGENT]
    paused_agents = [pause for pause in in_force if pause.kind == PauseKind.AGENT]
    if paused_agents and len(paused_agents) == len(agents):
        held.append(next_to_probe(paused_agents))
    return held


def next_to_probe(pauses: Sequence[Pause]) -> Pause:
    return min(pauses, key=lambda pause: (pause.probe_at is None, pause.probe_at or pause.since))


def blameless_plans() -> list[str]:
    """Plans whose failures have tripped a pause. The fault is the agent's or the set-up's, so they get another go."""
    found: list[str] = []
    for pause in Pause.objects.in_force().filter(kind__in=(PauseKind.AGENT, PauseKind.SETUP, PauseKind.PUSH)):
        if pause.kind == PauseKind.AGENT:  # a plan that another agent has taken over no longer fails for this one
            found += Plan.objects.filter(pk__in=pause.failed_plans, agent=pause.name).values_list("pk", flat=True)
        else:
            found += pause.failed_plans
    return found


def red_base(repository: str) -> Pause | None:
    return Pause.objects.in_force().filter(kind=PauseKind.BASE, name=_present_name(PauseKind.BASE, repository)).first()


def explain(pause: Pause) -> str:
    if pause.paused_by:
        return f"{pause.name or 'The factory'} is paused. {pause.reason} An operator can resume it."
    if pause.kind == PauseKind.BASE:
        return f"{pause.reason} Tasks wait until it is green again; a person can let a fixing task through."
    what = {PauseKind.SETUP: "Set-up of ", PauseKind.PUSH: "Pushing to "}.get(PauseKind(pause.kind), "")
    return (
        f"{what}{pause.name} failed {pause.failures} times in a row: "
        f"{pause.reason} One task tries again now and then, and a success resumes the rest; so can an operator."
    )


def pause_factory(actor: str, reason: str = "") -> Pause:
    """Agents finish the turn that they are in. No other turn, claim, dispatch or merge starts."""
    return _order(PauseKind.FACTORY, "", actor, reason)


def pause_agent(name: str, actor: str, reason: str = "") -> Pause:
    if name not in (known := known_agents()) and not Turn.objects.filter(agent=name).exists():
        hint = f"Tendril runs {', '.join(known)}. To stop an agent that claims tasks from outside, revoke its token."
        raise Invalid("UNKNOWN_AGENT", f"There is no agent {name!r}.", hint)
    return _order(PauseKind.AGENT, name, actor, reason)


def known_agents() -> list[str]:
    """The built-in ones, and those that any repository defines."""
    names = list(choosing.BUILT_IN)
    for repository in Repository.objects.all():
        with suppress(DomainError):
            names += choosing.agent_names(registry.known_config(repository))
    return list(dict.fromkeys(names))


@transaction.atomic
def pause_for_red_base(repository: str, branch: str, commit: str, gates: Sequence[str], *failed_plans: str) -> None:
    """`failed_plans` are tried again once the base is green."""
    pause = _row(PauseKind.BASE, repository)
    pause.failed_plans = list(dict.fromkeys([*pause.failed_plans, *failed_plans]))
    pause.red_commit, pause.red_gates = commit, list(gates)
    _enforce(pause, f"{branch} of {repository} fails {', '.join(gates)} at {commit[:10]}.", events.SYSTEM)


@transaction.atomic
def count_failure(kind: PauseKind, name: str, plan_id: str, reason: str, *, is_blameless: bool = True) -> None:
    pause = _row(kind, name)
    pause.failures += 1
    others = [other for other in pause.failed_plans if other != plan_id]
    pause.failed_plans = [*others, plan_id] if is_blameless else others
    if pause.failures < FAILURES_TO_PAUSE or pause.paused_by:
        pause.save()
    else:
        pause.probe_at = _next_probe(pause)
        _enforce(pause, reason, events.SYSTEM)


def count_success(kind: PauseKind, name: str) -> None:
    counted = Pause.objects.filter(kind=kind, paused_by="")
    if counted.exists() and counted.filter(name=_present_name(kind, name)).exists():
        resume(kind, name, events.SYSTEM)


def take_probe(pause: Pause) -> bool:
    """Win the right to let one task through, if it is time for that."""
    due = Pause.objects.filter(pk=pause.pk, probe_at__lte=timezone.now())
    return bool(due.update(probe_at=_next_probe(pause)))


@transaction.atomic
def resume(kind: str, name: str, actor: str) -> None:
    """Lift a pause, and forget the failures that counted towards one."""
    if kind == PauseKind.FACTORY or (kind == PauseKind.AGENT and actor != events.SYSTEM):
        _ask_providers_again()
    pauses = Pause.objects.select_for_update().filter(kind=kind)
    if pause := pauses.filter(name=name).first() or pauses.filter(name=_present_name(kind, name)).first():
        Pause.objects.filter(pk=pause.pk).delete()
        if pause.since:
            events.record("pause", pause, "resumed", actor)
        if kind == PauseKind.BASE:
            _judge_again(pause.failed_plans)


def _ask_providers_again() -> None:
    """Whoever resumes may have bought credit, so no reset that a provider named is waited for any longer."""
    now = timezone.now()
    Run.objects.live().filter(plan__waiting=Waiting.RATE_LIMIT).update(not_before=None)
    Turn.objects.filter(retry_at__gt=now).update(retry_at=now)


def _judge_again(plan_ids: Sequence[str]) -> None:
    """Tasks that failed on a red base take their work to the present one. Only a failure there costs a turn."""
    for plan in Plan.objects.filter(pk__in=plan_ids, assignment__withdrawn=False).order_by("pk"):
        with suppress(NotFound), changing(plan):
            if (plan.standing, plan.waiting, plan.failure_code) == (Standing.FAILED, Waiting.FAILURE, "GATES_FAILED"):
                runs.start(
                    plan, events.SYSTEM, "restack", kind=RunKind.RESTACK, attempt=plan.attempts, needs_turn=False
                )


def follow_rename(old: str, new: str) -> None:
    pauses = Pause.objects.filter(kind__in=OF_A_REPOSITORY)
    pauses.filter(name=new).delete()  # no repository had that name, so they were nobody's
    pauses.filter(name=old).update(name=new)


def _of_the_factory() -> QuerySet[Pause]:
    return Pause.objects.in_force().filter(kind=PauseKind.FACTORY)


def _present_name(kind: str, name: str) -> str:
    """A run may have read its repository's name before that changed."""
    repository = Repository.objects.called(name) if kind in OF_A_REPOSITORY else None
    return repository.name if repository else name


@transaction.atomic
def _order(kind: PauseKind, name: str, actor: str, reason: str) -> Pause:
    pause = _row(kind, name)
    pause.paused_by, pause.probe_at = actor, None
    return _enforce(pause, f"Paused by {actor}{f' ({reason})' if reason else ''}.", actor)


def _row(kind: PauseKind, name: str) -> Pause:
    return Pause.objects.select_for_update().get_or_create(kind=kind, name=_present_name(kind, name))[0]


def _enforce(pause: Pause, reason: str, actor: str) -> Pause:
    pause.reason, pause.since = reason, pause.since or timezone.now()
    pause.save()
    events.record("pause", pause, "paused", actor, note=reason)
    return pause


def _next_probe(pause: Pause) -> datetime:
    return timezone.now() + PROBE.after(pause.failures - FAILURES_TO_PAUSE)
