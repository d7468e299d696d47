"""What a plan's page says of its preview."""

from typing import Any

from plans import previews
from plans.models import Plan, Preview
from tendril.core import versions
from tendril.core.errors import Invalid
from worktrees.config import Config


def panel(plan: Plan, console_host: str) -> dict[str, Any]:
    preview, commit = previews.of(plan), plan.landed_commit or plan.commit
    return {
        "preview": preview,
        "mark": mark_of(preview),
        "address": preview and previews.address(preview, console_host),
        "is_outdated": preview and preview.commit != commit,
        "is_possible": commit and _may_have_a_server(plan),
    }


def mark_of(preview: Preview | None) -> str:
    return versions.of({"preview": preview and (preview.pk, preview.state, preview.port)})


def _may_have_a_server(plan: Plan) -> bool:
    """By the config as it was last stored, since drawing a page runs no git. Another base may have its own."""
    try:
        previews.server_in(Config.model_validate(plan.repository.config))
    except (Invalid, ValueError):
        return bool(plan.base)
    return True
