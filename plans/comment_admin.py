"""Editing and deleting a comment in the console. Comments are read on their plan's page."""

from typing import Any

from django.contrib import admin
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect

from plans import comments, forms, shown
from plans.models import Annotation, Plan
from tendril.core import versions
from tendril.core.admin.actions import Action
from tendril.core.admin.display import url_for, url_of
from tendril.core.admin.model_admin import ActionAdmin


def may_change_any(actor: str) -> bool:
    return User.objects.get(username=actor).has_perm("auth.change_user")


def edit(comment: Annotation, actor: str, **changes: str) -> None:
    if changes:
        comments.edit(comment.plan, comment.pk, actor, changes["text"], is_admin=may_change_any(actor))


def delete(comment: Annotation, actor: str) -> None:
    comments.delete(comment.plan, comment.pk, actor, is_admin=may_change_any(actor))


@admin.register(Annotation)
class CommentAdmin(ActionAdmin):
    page_actions = {
        "edit": Action("Edit", edit, "saved.", forms.EditCommentForm, button="Save"),
        "delete": Action(
            "Delete", delete, "the comment is deleted.", needs="delete", explain="Whatever an agent made of it stays."
        ),
    }

    def permission(self, action: str) -> str:
        return "plans.view_plan" if action == "view" else "plans.change_plan"

    def shown(self, row: Annotation) -> versions.Shown:
        return {"text": row.text}

    def reload(self, row: Annotation, *, lock: bool) -> None:
        shown.lock(row.plan)  # whoever changes a comment holds its plan's lock
        super().reload(row, lock=False)

    def crumb(self) -> tuple[str, str]:
        return "Plans", url_for(Plan, "changelist")

    def crumbs(self, row: Annotation) -> list[tuple[str, str]]:
        page = url_of(row.plan)
        return [self.crumb(), (row.plan.title, f"{page}#comments"), ("Comment", f"{page}#comment-{row.pk}")]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> Any:
        return HttpResponseRedirect(self.crumb()[1])

    def row_page(self, request: HttpRequest, key: str) -> HttpResponse:
        return HttpResponseRedirect(self.crumbs(self.find(request, key))[-1][1])
