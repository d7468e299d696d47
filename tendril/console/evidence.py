"""What the gates said about a plan, attempt by attempt."""

from typing import Any

from django.db.models import Prefetch, Q, QuerySet

from plans.merge_queue.models import Entry
from plans.models import Plan
from verification.models import GateResult, Report

REPORTS_SHOWN = 8


def gates_with_screenshots() -> QuerySet[GateResult]:
    return GateResult.objects.defer("output").prefetch_related("screenshots")


def failing_first(gates: Any) -> list[GateResult]:
    return sorted(gates, key=lambda gate: (gate.success, not gate.flaky))


def grid(plan: Plan) -> dict[str, Any]:
    in_queue = Entry.objects.filter(plan=plan).values("report")
    about = Report.objects.filter(Q(subject=plan.pk) | Q(pk__in=in_queue)).order_by("-created_at")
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
        "reports": reports,
        "rows": [(name, [column.get(name) for column in columns]) for name in sorted(names, key=urgency)],
        "noted": [(report, gate, report in (verdict, reports[-1])) for report, gate in noted],
        "screenshots": [shot for gate in verdict.gates.all() for shot in gate.screenshots.all()] if verdict else [],
    }
