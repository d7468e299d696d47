"""Repositories, worktrees and saved work in the console."""

from django import forms
from django.contrib import admin
from django.template.defaultfilters import filesizeformat

from tendril.core.admin import filters
from tendril.core.admin.actions import Action
from tendril.core.admin.display import badge, code, column, two_lines, when
from tendril.core.admin.forms import ActionForm
from tendril.core.admin.model_admin import ActionAdmin
from worktrees.models import Purpose, Repository, SavedWork, Worktree
from worktrees.on_request import managing
from worktrees.repositories import registry


class SourceForm(ActionForm):
    source = forms.CharField(max_length=2000, help_text="A path on the server, or a git URL.")


@admin.register(Repository)
class RepositoryAdmin(ActionAdmin):
    subject_type = "repository"
    page_template = "console/repository.html"
    when_empty = "Register a path or a git URL, and Tendril finds its base branch and gates."
    facts = (
        column("Config", lambda repository: badge("broken" if repository.config_error else "valid")),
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
    )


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
        column("Files", lambda worktree: badge("clean" if worktree.is_clean else "dirty"), "is_clean"),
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
            explain="Uncommitted changes are kept under Saved work first, and the branch stays. Ignored files go, "
            "except those that look like source code.",
        )
    }


@admin.register(SavedWork)
class SavedWorkAdmin(ActionAdmin):
    page_template = "console/saved_work.html"
    when_empty = "Before a worktree is reset or removed, whatever was not committed is saved, and listed here."
    list_select_related = ("repository",)
    search_fields = ("branch", "commit")
    facts = ("repository", column("Commit", lambda work: code(work.commit[:10])), "host", when("Saved", "created_at"))
    list_display = (column("Work", lambda work: two_lines(work.branch or work.ref, work.reason)), *facts)
