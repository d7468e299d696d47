"""Plans that have landed, whether or not they have been deleted since."""

from datetime import datetime

from django.db.models import Exists, OuterRef, QuerySet

from plans.models import Plan
from tendril.core.models import Event


def of_deleted_plans(start: datetime) -> QuerySet[Event]:
    """Their rows are gone, but the audit trail has each landing."""
    return events_of_deleted_plans(start, "merged")


def events_of_deleted_plans(start: datetime, action: str) -> QuerySet[Event]:
    events = Event.objects.filter(at__gte=start, subject_type="plan", action=action)
    return events.filter(~Exists(Plan.objects.filter(pk=OuterRef("subject_id"))))


def count(start: datetime) -> int:
    return Plan.objects.filter(landed_at__gte=start).count() + of_deleted_plans(start).count()


def lead_times(start: datetime) -> list[tuple[datetime, float | None]]:
    """When each landed, and how many seconds after it was made. An earlier release did not record those."""
    rows = Plan.objects.filter(landed_at__gte=start).order_by().values_list("landed_at", "created_at")
    kept = [(landed, (landed - created).total_seconds()) for landed, created in rows if landed]
    return [*kept, *((event.at, event.detail.get("seconds")) for event in of_deleted_plans(start))]
