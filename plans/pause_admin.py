"""Pauses in the console."""

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from plans import (
    forms,
    pauses,
)
from plans.models import Pause
from tendril.core import versions
from tendril.core.admin.actions import Action
from tendril.core.admin.display import column, when
from tendril.core.admin.model_admin import ActionAdmin


def pause(_: None, actor: str, agent: str, reason: str) -> None:
    if agent:
        pauses.pause_agent(agent, actor, reason)
    else:
        pauses.pause_factory(actor, reason)


@admin.register(Pause)
class PauseAdmin(ActionAdmin):
    when_empty = "Nothing is paused."
    ordering = ("since",)
    facts = (column("Why", pauses.explain), when("Since", "since"))
    list_display = (column("Paused", lambda pause: pause.name or "The factory"), *facts)
    add = Action(
        "Pause", pause, "Paused.", forms.PauseForm, explain="Agents finish their turn, and nothing new starts."
    )
    page_actions = {
        "resume": Action(
            "Resume",
            lambda pause, actor: pauses.resume(pause.kind, pause.name, actor),
            "resumed.",
            needs="delete",
            bulk=True,
        )
    }

    def shown(self, row: Pause) -> versions.Shown:
        return {"reason": row.reason, "_start": (row.since, row.paused_by)}

    def get_queryset(self, request: HttpRequest) -> QuerySet[Pause]:
        return Pause.objects.in_force().order_by("since")
