"""The `tendril plans` commands with which a person takes a plan over, tries its app, or undoes it."""

import time
from typing import Annotated

from typer import Option

from tendril.cli import common, output
from tendril.cli.common import AsJson, Detach, PlanId, api
from tendril.cli.following import SLOWEST_POLL, Follower, see_through, take_step
from tendril.client import Json, expecting, plan_path
from tendril.core.errors import Unavailable

PROLONG_SECONDS = 600


def checkout(plan: PlanId, as_json: AsJson = False) -> None:
    """Make a set-up worktree of a plan's branch, and print its path."""
    output.note("Making a worktree and running its set-up.")
    worktree = api().call("POST", plan_path(plan, "checkout"), {}, timeout=None)
    for note in worktree["notes"]:
        output.note(note, "yellow")
    output.result(worktree, as_json, worktree["path"])
    output.note(f"It is on {worktree['host']}. Edit and commit there, and then: tendril plans verify {plan}")


def verify(plan: PlanId, merge: common.Merge = False, detach: Detach = False, as_json: AsJson = False) -> None:
    """Take a plan's branch as it is now through the gates, with no agent."""
    take_step(api().get(plan_path(plan)), "verify", detach=detach, merge=merge, as_json=as_json)


def revert(
    plan: PlanId,
    reason: Annotated[str, Option(help="It goes into the commit's message.")] = "",
    detach: Detach = False,
    as_json: AsJson = False,
) -> None:
    """Undo a landed plan, through the gates and the merge queue, and wait for the landing."""
    undoing = api().post(plan_path(plan, "revert"), reason=reason)
    output.note(f"Plan {undoing['slug']} in {undoing['repo']}", "bold")
    see_through(Follower(undoing, aside=as_json), detach=detach, to_land=True, as_json=as_json)


def preview(
    plan: PlanId,
    detach: Annotated[bool, Option("--detach", help="Print its address, and leave it to run for an hour.")] = False,
    stop: Annotated[bool, Option("--stop", help="Stop one that is running.")] = False,
    as_json: AsJson = False,
) -> None:
    """Serve the app from a plan's commit, until Ctrl-C."""
    path = plan_path(plan, "preview")
    if stop:
        api().call("DELETE", path)
        output.result({}, as_json, "Stopped.")
        return
    try:
        serving = _once_serving(path)
        output.result(serving, as_json, serving["url"])
        output.note(f"Serving {serving['commit'][:10]} on the loopback of {serving['host']}.")
        if not detach:
            _keep_up(path)
    except KeyboardInterrupt:
        api().call("DELETE", path)
        output.note("\nStopped.")


def _once_serving(path: str) -> Json:
    found, said = api().post(path), ""
    while _checked(found)["state"] != "serving":
        if found["state"] != said:
            output.note("Waiting for a free worker." if found["state"] == "waiting" else "Setting up and starting.")
            said = found["state"]
        time.sleep(SLOWEST_POLL / 4)
        found = api().get(path)
    return found


def _keep_up(path: str) -> None:
    prolonged = time.monotonic()
    with expecting(404):
        while commit := _checked(api().get(path))["commit"]:
            time.sleep(SLOWEST_POLL)
            if time.monotonic() - prolonged > PROLONG_SECONDS:
                prolonged = time.monotonic()
                if (renewed := _once_serving(path))["commit"] != commit:
                    output.note(f"The plan has a new commit, which is at {renewed['url']}")
    output.note("Somebody else has stopped it.")


def _checked(preview: Json) -> Json:
    if preview["error"]:
        raise Unavailable("PREVIEW_FAILED", preview["error"])
    return preview
