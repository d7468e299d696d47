"""The three groups, and what each may do."""

from typing import Any

from django.apps import apps
from django.contrib.auth.management import create_permissions
from django.contrib.auth.models import Group, Permission


def _all(actions: str, *models: str) -> set[str]:
    return {model.replace(".", f".{action}_") for action in actions.split() for model in models}


VIEWER = _all(
    "view",
    *("plans.plan", "plans.pause", "landing.entry", "tasks.task", "tasks.pullrequest"),
    *("verification.report", "verification.flake", "core.event", "core.worker"),
    *("worktrees.repository", "worktrees.worktree", "worktrees.savedwork", "schedules.schedule", "troubles.trouble"),
)
OPERATOR = (
    VIEWER
    | _all("add change delete", "plans.plan", "plans.pause", "tasks.task", "worktrees.worktree")
    | _all("change", "tasks.pullrequest", "verification.report", "schedules.schedule")
)
ADMINISTRATOR = OPERATOR | _all(
    "view add change delete", "core.token", "core.oauthclient", "auth.user", "worktrees.repository"
)
ROLES = {"viewer": VIEWER, "operator": OPERATOR, "administrator": ADMINISTRATOR}


def create_groups(*, using: str, **_: Any) -> None:
    """Runs after every migration, so that an upgrade brings the groups up to date."""
    for label in {name.partition(".")[0] for name in ADMINISTRATOR}:
        create_permissions(apps.get_app_config(label), verbosity=0, using=using)  # their own turn may come later
    rows = Permission.objects.using(using).values_list("content_type__app_label", "codename", "pk")
    ids = {f"{label}.{codename}": pk for label, codename, pk in rows}
    for role, permissions in ROLES.items():
        group = Group.objects.using(using).get_or_create(name=role)[0]
        group.permissions.set([ids[name] for name in permissions])
