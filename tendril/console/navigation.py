"""The sidebar."""

from typing import Any

from django.http import HttpRequest
from django.urls import reverse

# Each link's label, icon, URL name, permission and the key that follows "g".
SECTIONS = {
    "": [
        ("Needs you", "inbox", "index", "plans.view_plan", "i"),
        ("Plans", "description", "plans_plan_changelist", "plans.view_plan", "p"),
        ("Tasks", "checklist", "tasks_task_changelist", "tasks.view_task", "t"),
        ("Merge queue", "merge", "landing_entry_changelist", "landing.view_entry", "m"),
        ("Agents", "smart_toy", "agents", "tasks.view_task", "a"),
        ("Charts", "bar_chart", "charts", "plans.view_plan", "c"),
    ],
    "Records": [
        ("Pull requests", "rebase", "tasks_pullrequest_changelist", "tasks.view_pullrequest", ""),
        ("Gate reports", "verified", "verification_report_changelist", "verification.view_report", ""),
        ("Flakes", "casino", "verification_flake_changelist", "verification.view_flake", ""),
        ("Audit trail", "history", "core_event_changelist", "core.view_event", ""),
    ],
    "Factory": [
        ("Repositories", "folder_code", "worktrees_repository_changelist", "worktrees.view_repository", ""),
        ("Schedules", "schedule", "schedules_schedule_changelist", "schedules.view_schedule", ""),
        ("Worktrees", "account_tree", "worktrees_worktree_changelist", "worktrees.view_worktree", ""),
        ("Saved work", "inventory_2", "worktrees_savedwork_changelist", "worktrees.view_savedwork", ""),
        ("Workers", "dns", "core_worker_changelist", "core.view_worker", ""),
        ("Pauses", "pause_circle", "plans_pause_changelist", "plans.view_pause", ""),
    ],
    "Access": [
        ("People", "group", "auth_user_changelist", "auth.view_user", ""),
        ("Tokens", "key", "core_token_changelist", "core.view_token", ""),
        ("OAuth clients", "passkey", "core_oauthclient_changelist", "core.view_oauthclient", ""),
        ("API", "api", "api-docs", "plans.view_plan", ""),
    ],
}


def sections(request: HttpRequest) -> dict[str, list[dict[str, Any]]]:
    def link(label: str, icon: str, name: str, key: str) -> dict[str, Any]:
        url = reverse(name if name == "api-docs" else f"admin:{name}")
        is_here = request.path == url if name == "index" else request.path.startswith(url)
        return {"label": label, "icon": icon, "url": url, "key": key, "is_here": is_here}

    return {
        title: [link(label, icon, name, key) for label, icon, name, needs, key in links if request.user.has_perm(needs)]
        for title, links in SECTIONS.items()
    }
