"""What the gates said about a plan, attempt by attempt."""

from collections.abc import Iterator
from typing import Any

from django.db.models import Prefetch, Q, QuerySet
from django.utils import timezone

from plans.merge_queue.models import Entry
from plans.models import Plan, Turn
from tendril.core.admin.display import badge
from verification.models import GateResult, Report, Status, Trigger

REPORTS_SHOWN = 8


def gates_with_screenshots() -> QuerySet[GateResult]:
    return GateResult.objects.defer("output").prefetch_related("screenshots")


def failing_first(gates: Any) -> list[GateResult]:
    return sorted(gates, key=lambda gate: (gate.success, not gate.flaky))


def grid(plan: Plan) -> dict[str, Any]:
    about = Report.objects.filter(Q(subject=plan.pk) | Q(pk__in=_in_the_queue(plan))).order_by("-created_at")
    reports = list(about.prefetch_related(Prefetch("gates", gates_with_screenshots()))[:REPORTS_SHOWN])[::-1]
    columns = [{gate.name: gate for gate in report.gates.all()} for report in reports]
    names = dict.fromkeys(name for column in reversed(columns) for name in column)

    def urgency(name: str) -> list[bool]:
        return [name not in column or column[name].success for column in reversed(columns)]

    # A later, partial check does not replace the verdict that the plan's state rests on.
    verdict = next((report for report in reports if report.pk == plan.report_id), reports[-1] if reports else None)
    noted = [
        (report, gate)
        for report in reversed(reports)
        for gate in report.gates.all()
        if gate in report.failures or gate.flaky
    ]
    return {
        "columns": list(zip(reports, _headings(plan, reports), strict=True)),
        "rows": [(name, [column.get(name) for column in columns]) for name in sorted(names, key=urgency)],
        "noted": [(report, gate, report in (verdict, reports[-1])) for report, gate in noted],
        "screenshots": [shot for gate in verdict.gates.all() for shot in gate.screenshots.all()] if verdict else [],
    }


def _headings(plan: Plan, reports: list[Report]) -> Iterator[str]:
    turns = list(Turn.objects.filter(run__plan=plan).values_list("started_at", "run__ended_at"))
    for report in reports:
        if report.trigger == Trigger.MERGE:
            others = len(report.carries) - 1
            yield f"Merge queue, with {others} more" if others > 0 else "Merge queue"
        elif report.trigger != Trigger.RUN:
            yield "After a move" if report.trigger == Trigger.RESTACK else "Manual"
        elif any(start <= report.created_at <= (end or report.created_at) for start, end in turns):
            yield f"Attempt {report.attempt}"
        else:  # such a run keeps the count of attempts, but a person's fix is none of them
            yield "No agent"


def _in_the_queue(plan: Plan) -> list[str]:
    """The merge queue's reports on it: the one that it landed on, and every one that failed."""
    if not (entry := Entry.objects.filter(plan=plan).first()):
        return []
    lifetime = (plan.created_at, plan.landed_at or timezone.now())
    failed = Report.objects.filter(created_at__range=lifetime, trigger=Trigger.MERGE, success=False)
    own = failed.filter(carries__icontains=plan.pk).order_by("-created_at").values_list("pk", flat=True)
    return [*own[:REPORTS_SHOWN], *filter(None, [entry.report_id])]


def gate_badge(gate: GateResult) -> str:
    acceptances = [shot.accepted_by for shot in gate.screenshots.all() if shot.fingerprint]
    if gate.status != Status.FAILED and acceptances and all(acceptances):
        return badge("accepted", "Differs, accepted")
    return badge("flaky" if gate.flaky and gate.success else gate.status)
