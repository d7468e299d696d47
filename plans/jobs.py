from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from plans import checks  # noqa: F401  # registers its errand
from plans.models import LogLine, Phase, Run
from plans.running.execute import execute_next
from tendril.core import events, sweeps
from tendril.core.lanes import Lane
from tendril.core.models import Event

runs = Lane("runs", slots=settings.TENDRIL_WORKERS, work_one=execute_next, waiting=lambda: Run.objects.due().count())


@events.subscribe("plan")
def wake_for_new_run(event: Event) -> None:
    if event.action == "started":
        runs.wake()


@events.subscribe("pause")
def end_waits(event: Event) -> None:
    if event.action == "resumed":
        waiting = Run.objects.live().filter(plan__phase=Phase.WAITING)
        for _ in range(min(waiting.update(not_before=None), runs.slots)):
            runs.wake()


@sweeps.every(3600)
def forget_old_logs() -> None:
    if settings.TENDRIL_RETENTION_DAYS:
        old = LogLine.objects.filter(run__ended_at__lt=timezone.now() - timedelta(days=settings.TENDRIL_RETENTION_DAYS))
        # In small steps, since each holds SQLite's one write lock.
        while ids := list(old.values_list("id", flat=True)[:500]):
            LogLine.objects.filter(pk__in=ids).delete()
