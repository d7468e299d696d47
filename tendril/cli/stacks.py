"""Stacks in the terminal: showing one, and choosing the commits that `merge --stack` consents to."""

from collections.abc import Sequence

from tendril import plain
from tendril.cli import output
from tendril.cli.common import api, waits_for
from tendril.client import Json, plan_path
from tendril.core.errors import Invalid

SHORTEST_COMMIT = 7
UNDER_WAY = ("running", "verified", "queued", "pr_open")


def of(plan: Json) -> list[Json]:
    """All plans of its stack, parents first."""
    return api().get(plan_path(plan["id"], "stack"))


def up_to(plan: Json) -> list[Json]:
    """The plan and all that it rests on, parents first."""
    wanted, found = {plan["id"]}, []
    for member in reversed(of(plan)):
        if member["id"] in wanted:
            wanted.update(member["parents"])
            found.append(member)
    return found[::-1]


def is_held_up(plan: Json) -> bool:
    """Whether it waits for a plan below it that will not move without a person."""
    return waits_for(plan) == "PARENT" and any(member["standing"] not in UNDER_WAY for member in up_to(plan))


def size(plan: Json) -> str:
    if not (counts := plan["size"]):
        return ""
    return f"{'over ' if counts['is_cut'] else ''}+{counts['added']:,} -{counts['removed']:,}"


def commits_to_merge(plan: Json, named: Sequence[str]) -> list[str]:
    """Print what the consent covers, and what it does not. A plan that needs a look counts only if it is named."""
    if waits_for(plan) in ("TURNED_DOWN", "PARENT_REJECTED"):
        return []  # the server refuses all of it, and says why
    members = up_to(plan)
    reviewed = [_whole_commit(start, members) for start in named]
    commits = list(reviewed)
    for member in members:
        slug, commit = member["slug"], member["commit"]
        if member["left_out"]:
            output.note(f"Leaving out {slug}. {member['left_out']}", "yellow")
        elif member["landing"]:
            output.note(f"{slug} has consent already.")
        elif member["must_be_named"] and commit not in reviewed:
            why = plain.line(" ".join(member["concerns"]))
            output.note(f"Leaving out {slug}. {why} Read it, and then add --commit {commit[:10]}", "yellow")
        else:
            output.note(f"Merging {slug} at {commit[:10]} ({size(member)}): {plain.line(member['title'])}", "")
            commits.append(commit)
    return list(dict.fromkeys(commits))


def _whole_commit(start: str, members: list[Json]) -> str:
    """One that no plan has is left for the server to refuse: it may be that of a plan which has landed since."""
    if len(start) < SHORTEST_COMMIT:
        raise Invalid("BAD_REQUEST", f"--commit {start} is too short.", f"Give {SHORTEST_COMMIT} characters or more.")
    return next((member["commit"] for member in members if (member["commit"] or "").startswith(start)), start)
