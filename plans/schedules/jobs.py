from django.utils import timezone

from plans.schedules import queueing
from tendril.core.jobs import sweeps


@sweeps.every(5)
def queue_scheduled_tasks() -> None:
    queueing.queue_due(timezone.now())
