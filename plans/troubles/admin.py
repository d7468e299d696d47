"""The pages behind the inbox's items of trouble."""

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from plans.troubles.models import Trouble
from tendril.core.admin.display import code, column, two_lines, when
from tendril.core.admin.model_admin import ActionAdmin


@admin.register(Trouble)
class TroubleAdmin(ActionAdmin):
    when_empty = "A wrong token, an unknown label or a bad cron line is listed here until it is mended."
    list_display = (
        column("Trouble", lambda trouble: two_lines(trouble.title, trouble.detail)),
        "repository",
        when("Since", "since"),
    )
    facts = (
        column("Cause", lambda trouble: trouble.detail),
        column("Fix", lambda trouble: f"{trouble.hint} This goes by itself once it is mended.".strip()),
        "repository",
        column("Code", lambda trouble: code(trouble.code)),
        when("Since", "since"),
    )

    def get_queryset(self, request: HttpRequest) -> QuerySet[Trouble]:
        return Trouble.objects.shown()
