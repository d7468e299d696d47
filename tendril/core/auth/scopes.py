"""What a credential may do under /api/v1."""

from collections.abc import Iterable

from tendril.core.errors import Invalid

DESCRIPTIONS = {
    "plans:read": "Read plans, their logs and their reports",
    "plans:write": "Create, edit, approve, run and merge plans",
    "worktrees:read": "List and inspect worktrees",
    "worktrees:write": "Create and remove worktrees",
}
ALL = frozenset(DESCRIPTIONS)

# The console's permissions that a person needs, all of them, to hand a scope to an OAuth client.
PERMISSIONS = {
    "plans:read": ["plans.view_plan"],
    "plans:write": ["plans.add_plan", "plans.change_plan", "plans.delete_plan"],
    "worktrees:read": ["worktrees.view_worktree"],
    "worktrees:write": ["worktrees.add_worktree", "worktrees.delete_worktree"],
}


def checked(scopes: Iterable[str]) -> list[str]:
    """Return the scopes in order and without repeats, or refuse an unknown one."""
    wanted = set(scopes)
    if unknown := wanted - ALL:
        raise Invalid("UNKNOWN_SCOPE", f"scopes: {min(unknown)!r} is not a scope.", f"Use {', '.join(DESCRIPTIONS)}.")
    return sorted(wanted)
