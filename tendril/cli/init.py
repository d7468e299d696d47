"""`tendril init`."""

import os
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from tendril.cli import folder, output
from tendril.cli.findings import Verdict, guarded, show
from tendril.core.errors import Conflict, Invalid
from tendril.ops.boot import load_django

if TYPE_CHECKING:
    from worktrees.config import Config
    from worktrees.detection.projects import Folder
    from worktrees.repositories.clones import Clone

FILE_NAME = ".tendril.toml"
TRIAL_SECONDS = 600


class Land(StrEnum):
    REVIEW = "review"
    MERGE = "merge"
    PR = "pr"


def init(
    land: Annotated[Land | None, Option(help="How verified work lands.", show_default="ask, or review")] = None,
    remote: Annotated[
        str | None, Option(help="The remote to fetch from and push to; '' for none.", show_default="ask, or none")
    ] = None,
    hooks: Annotated[
        bool | None, Option(help="Make pre-commit's or husky's checks a lint gate.", show_default="ask, or no")
    ] = None,
    trial: Annotated[bool, Option("--try/--no-try", help="Run the set-up and the gates on the base.")] = True,
) -> None:
    """Write a commented .tendril.toml from what Tendril detects in this repository, and try it in the sandbox."""
    if not (top := folder.top()):
        raise Invalid("NOT_A_REPOSITORY", "This folder is in no git repository.", "Go to one, or run `git init`.")
    if os.path.lexists(path := top / FILE_NAME):
        raise _exists(f"{path} exists")
    remotes = folder.git("remote").splitlines()
    clone = open_checkout(top)
    from plans.agents import BUILT_IN
    from tendril.cli import doctor_gates, doctor_hooks
    from worktrees.detection import starter
    from worktrees.detection.projects import Folder
    from worktrees.git import sources

    base = clone.base(fetch=False)
    if clone.read(base.commit, FILE_NAME) is not None:
        raise _exists(f"The branch {base.branch} has a {FILE_NAME}")
    land = land or _ask_land(bool(remotes))
    remote = _choose_remote(remote, remotes, land)
    name = sources.name_in(clone.remote_url("origin") or "") or f"local/{top.name}"
    agent = next((name for name, agent in BUILT_IN.items() if agent.installed()), None)
    chosen = {"name": name, "base": base.branch, "agent": agent, "land": land.value, "remote": remote or None}
    files = Folder.top(clone, base.commit)
    config = _with_hooks(hooks, files, base.config.model_copy(update=chosen))
    text = starter.render(config)
    with path.open("x", encoding="utf-8") as file:
        file.write(text)

    output.say(f"Wrote {path}")
    gates = {f"gate {name}": gate.run for name, gate in config.gates.items()}
    output.fields({**chosen, "setup": config.setup, **gates})
    if not gates:
        output.say("No gate was detected, and no plan runs without one. The file shows how to add yours.", "yellow")
    if not agent:
        output.say("No agent CLI is installed. `tendril doctor` says how to install each.", "yellow")
    found = list(doctor_hooks.examine(top, files, config))
    if trial and gates:
        found += guarded("gates", lambda: doctor_gates.examine(clone, base._replace(config=config), TRIAL_SECONDS))
    show(found)
    # Either way it exits with 0: the file is written, and a script goes on to commit it.
    if any(finding.status == Verdict.FAIL for finding in found):
        output.say("Next: mend what failed, and see with `tendril doctor --gates` that it passes.", "yellow")
        output.say(f"Then commit the file on {base.branch}, and run `tendril up`.")
    else:
        output.say(f"Next: commit it on {base.branch}, then run `tendril up`.")


def open_checkout(top: Path) -> "Clone":
    """A repository that need not be registered, with no database."""
    load_django()
    from worktrees.models import Repository
    from worktrees.repositories import clones

    return clones.open_clone(Repository(source=str(top)))


def _exists(what: str) -> Conflict:
    return Conflict("CONFIG_EXISTS", f"{what} already, and nothing was written.", "`tendril doctor` checks it.")


def _can_ask() -> bool:
    return sys.stdin.isatty() and output.stdout.is_terminal


def _ask(question: str, choices: list[str], default: str) -> str:
    from rich.prompt import Prompt

    return Prompt.ask(question, choices=choices, default=default, console=output.stdout)


def _ask_land(has_remote: bool) -> Land:
    if not _can_ask():
        return Land.REVIEW
    ways = {Land.REVIEW: "a person merges it", Land.MERGE: "it merges by itself"}
    ways |= {Land.PR: "it becomes a pull request"} if has_remote else {}
    output.say("When work has passed the gates:")
    output.table((), ways.items())
    return Land(_ask("land", [way.value for way in ways], Land.REVIEW.value))


def _with_hooks(wanted: bool | None, files: "Folder", config: "Config") -> "Config":
    from worktrees.detection import hooks

    offer = hooks.offer(files)
    if wanted and not offer:
        detail = "The base has no checks of pre-commit's or husky's that can run on all files."
        raise Invalid("NO_HOOKS", detail, "Leave out --hooks.")
    if offer and wanted is None and _can_ask():
        output.say(f"Tendril runs no git hook, but a lint gate can run {offer.name}'s checks on all files.")
        if offer.hosts:
            output.say(f"For that, agents and gates would be let through to {', '.join(offer.hosts)}.")
        wanted = _ask("add the gate", ["yes", "no"], "no") == "yes"
    return offer.added_to(config) if offer and wanted else config


def _choose_remote(given: str | None, remotes: list[str], land: Land) -> str:
    if given and given not in remotes:
        raise Invalid("UNKNOWN_REMOTE", f"There is no remote {given!r}.", f"There is: {', '.join(remotes) or 'none'}.")
    if land == Land.PR and (not remotes or given == ""):
        raise Invalid("UNKNOWN_REMOTE", "Pull requests need a remote.", "Add one, or choose another --land.")
    if given is not None or not remotes:
        return given or ""
    likeliest = "origin" if "origin" in remotes else remotes[0]
    usual = likeliest if land == Land.PR else ""
    if not _can_ask():
        return usual
    output.say("With a remote, Tendril fetches before each run and lands by pushing. With none, nothing is pushed.")
    answer = _ask("remote", remotes if usual else [*remotes, "none"], usual or "none")
    return answer if answer in remotes else ""
