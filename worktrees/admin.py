"""Repositories, worktrees and saved work in the console."""

from django import forms
from django.contrib import admin
from django.db.models import F, QuerySet
from django.http import HttpRequest
from django.template.defaultfilters import filesizeformat

from tendril.core.admin import filters
from tendril.core.admin.actions import Action
from tendril.core.admin.display import badge, code, column, two_lines, when
from tendril.core.admin.forms import ActionForm
from tendril.core.admin.model_admin import ActionAdmin
from tendril.core.versions import Shown
from worktrees.models import Purpose, Repository, SavedWork, Worktree
from worktrees.on_request import inspection, managing
from worktrees.repositories import moving, registry

State = Repository.State
LOOKS = dict.fromkeys(State, "broken") | {State.VALID: "valid", State.REMOVED: "cancelled"}  # the badges' colours


class SourceForm(ActionForm):
    source = forms.CharField(max_length=2000, help_text="A path on the server, or a git URL.")


class MoveForm(SourceForm):
    def prepare(self) -> None:
        self.initial["source"] = self.row.source


def is_registered(repository: Repository) -> bool:
    return not repository.removed_at


@admin.register(Repository)
class RepositoryAdmin(ActionAdmin):
    subject_type = "repository"
    page_template = "console/repository.html"
    when_empty = "Register a path or a git URL, and Tendril finds its base branch and gates."
    ordering = (F("removed_at").desc(nulls_first=True), "name")
    facts = (
        column("State", lambda repository: badge(LOOKS[repository.state], repository.state.label)),
        column("Base", lambda repository: code(f"{repository.base_branch} {repository.base_commit[:10]}".strip())),
        column("Lands by", lambda repository: repository.config.get("land")),
        column("Gates", lambda repository: ", ".join(repository.config.get("gates", ())) or "none"),
    )
    list_display = (column("Repository", lambda repository: two_lines(repository, repository.source), "name"), *facts)
    add = Action(
        "Register a repository",
        lambda _, actor, source: registry.register(source, actor),
        "The repository is registered.",
        SourceForm,
        atomic=False,
    )
    page_actions = {
        "move": Action(
            "Move",
            lambda repository, actor, source: moving.move(repository, source, actor),
            lambda repository: f"it is now at {repository.source}.",
            MoveForm,
            when=is_registered,
            atomic=False,
            explain="Say where it is now. It keeps its name, its plans and its tasks. No file of yours is moved.",
        ),
        "delete": Action(
            "Remove",
            registry.remove,
            "removed.",
            needs="delete",
            when=is_registered,
            explain="Its tasks wait, and its plans that have not landed go to the icebox. Its history, files and "
            "branches stay, and registering it again brings it back.",
        ),
    }

    def get_queryset(self, request: HttpRequest) -> QuerySet[Repository]:
        return Repository.with_removed.order_by(*self.ordering)

    def reload(self, row: Repository, *, lock: bool) -> None:
        row.refresh_from_db()  # a move and a removal guard their own writes

    def shown(self, row: Repository) -> Shown:
        return {"source": row.source, "registration": "Removed" if row.removed_at else "Registered"}

    def look_up_for(self, rows: list[Repository]) -> None:
        for repository in rows:
            registry.refreshed(repository)


def files(worktree: Worktree) -> str:
    if not worktree.branch:
        return badge("idle")
    return badge("unknown" if not worktree.reachable else "clean" if worktree.is_clean else "dirty")


@admin.register(Worktree)
class WorktreeAdmin(ActionAdmin):
    subject_type = "worktree"
    when_empty = "Tendril makes worktrees as agents and gates need them, and keeps a few warm."
    list_select_related = ("repository",)
    search_fields = ("branch", "path")
    list_filter = (filters.by_choice("purpose", filters.each("purpose", Purpose.choices)),)
    summary = (
        "repository",
        column("Purpose", Worktree.get_purpose_display),
        column("Files", files),
        column("Disk", lambda worktree: worktree.disk_bytes and filesizeformat(worktree.disk_bytes), "disk_bytes"),
        "host",
    )
    list_display = (
        column("Worktree", lambda worktree: two_lines(worktree.branch or "Pooled", worktree.path)),
        *summary,
    )
    facts = (column("Path", lambda worktree: code(worktree.path)), *summary, when("Made", "created_at"))
    page_actions = {
        "delete": Action(
            "Remove",
            lambda worktree, actor: managing.delete(worktree.pk, actor=actor),
            "removed.",
            needs="delete",
            shows=lambda worktree: {"path": worktree.path},  # whatever it holds by now is saved
            atomic=False,
            explain="Uncommitted changes are kept under Saved work first, and the branch stays. Ignored files go, "
            "except those that look like source code.",
        )
    }

    def look_up_for(self, rows: list[Worktree]) -> None:
        """The stored flag may be minutes old."""
        present = {row.pk: row for row in inspection.survey()}
        for worktree in rows:
            now = present.get(worktree.pk)
            worktree.reachable = bool(now and now.reachable)
            if now:
                worktree.branch, worktree.is_clean = now.branch, now.is_clean


@admin.register(SavedWork)
class SavedWorkAdmin(ActionAdmin):
    page_template = "console/saved_work.html"
    when_empty = "Before a worktree is reset or removed, whatever was not committed is saved, and listed here."
    list_select_related = ("repository",)
    search_fields = ("branch", "commit")
    facts = ("repository", column("Commit", lambda work: code(work.commit[:10])), "host", when("Saved", "created_at"))
    list_display = (column("Work", lambda work: two_lines(work.branch or work.ref, work.reason)), *facts)
