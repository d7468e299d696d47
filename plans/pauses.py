"""Reasons to start no new work: an operator's word, an agent or set-up that keeps failing, a red base."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from plans.models import Pause, PauseKind
from tendril.core import events
from tendril.core.back_off import BackOff
from worktrees.models import Repository

FAILURES_TO_PAUSE = 3
PROBE = BackOff(timedelta(seconds=30), timedelta(minutes=30))
OF_A_REPOSITORY = (PauseKind.PUSH, PauseKind.SETUP, PauseKind.BASE)


def factory() -> Pause | None:
    return Pause.objects.in_force().filter(kind=PauseKind.FACTORY).first()


def ordered_for(agent: str) -> Pause | None:
    """An operator's pause, which unlike the others also holds back runs that were started by hand."""
    applies = Q(kind=PauseKind.FACTORY) | Q(kind=PauseKind.AGENT, name=agent)
    return Pause.objects.exclude(paused_by="").filter(applies).first()


def holding(repository: str, agent: str) -> list[Pause]:
    """The pauses that keep a task of this repository and agent from being dispatched."""
    applies = (
        Q(kind=PauseKind.FACTORY) | Q(kind=PauseKind.AGENT, name=agent) | Q(kind__in=OF_A_REPOSITORY, name=repository)
    )
    return list(Pause.objects.in_force().filter(applies))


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
    """Agents finish the turn that they are in. No other turn, dispatch or merge starts."""
    return _order(PauseKind.FACTORY, "", actor, reason)


def pause_agent(name: str, actor: str, reason: str = "") -> Pause:
    return _order(PauseKind.AGENT, name, actor, reason)


@transaction.atomic
def pause_for_red_base(repository: str, branch: str, commit: str, gates: Sequence[str]) -> None:
    pause = _row(PauseKind.BASE, repository)
    pause.red_commit, pause.red_gates = commit, list(gates)
    _enforce(pause, f"{branch} of {repository} fails {', '.join(gates)} at {commit[:10]}.", events.SYSTEM)


@transaction.atomic
def count_failure(kind: PauseKind, name: str, plan_id: str, reason: str) -> None:
    pause = _row(kind, name)
    pause.failures += 1
    pause.failed_plans = list(dict.fromkeys([*pause.failed_plans, plan_id]))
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


def resume(kind: str, name: str, actor: str) -> None:
    """Lift a pause, and forget the failures that counted towards one."""
    pauses = Pause.objects.filter(kind=kind)
    if pause := pauses.filter(name=name).first() or pauses.filter(name=_present_name(kind, name)).first():
        with transaction.atomic():
            if Pause.objects.filter(pk=pause.pk).delete()[0] and pause.since:
                events.record("pause", pause, "resumed", actor)


def follow_rename(old: str, new: str) -> None:
    pauses = Pause.objects.filter(kind__in=OF_A_REPOSITORY)
    pauses.filter(name=new).delete()  # no repository had that name, so they were nobody's
    pauses.filter(name=old).update(name=new)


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
