"""The client, arguments and options that commands share."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Annotated

import typer
from typer import Argument, Option

from tendril import client, plain
from tendril.cli import output
from tendril.core.errors import DomainError, Invalid

MAX_TITLE = 80


@cache
def api() -> client.Client:
    return client.connect(on_wait=cache(lambda reason: output.note(f"{reason} Waiting.", "yellow")))


def group(description: str) -> typer.Typer:
    """A command with subcommands. Alone, it does what its `list` does."""
    app = typer.Typer(help=description)

    @app.callback(invoke_without_command=True)
    def alone(context: typer.Context) -> None:
        for command in app.registered_commands:
            if command.name == "list" and command.callback and not context.invoked_subcommand:
                command.callback()

    return app


def or_stdin(text: str) -> str:
    if text != "-":
        return text
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig")
    except UnicodeError:
        raise Invalid("INVALID_ENCODING", "The standard input is not UTF-8 text.", "Save it as UTF-8.") from None


def waits_for(plan: client.Json) -> str:
    return plan["waiting"]["code"] if plan["waiting"] else ""


def title_of(prompt: str) -> str:
    if not (text := plain.text(prompt).strip().lstrip("# ")):
        raise typer.BadParameter("The prompt is empty. Say what the agent is to do.")
    return plain.line(text.strip().partition("\n")[0], MAX_TITLE)


def _completing(names: Callable[[client.Client], list[str]]) -> Callable[[str], list[str]]:
    def complete(incomplete: str) -> list[str]:
        with suppress(DomainError):
            # The shell expands what it is offered, and an agent may have chosen a task's id.
            return [name for name in names(client.connect()) if name.startswith(incomplete) and _is_word(name)]
        return []

    return complete


def _is_word(name: str) -> bool:
    return all(letter.isalnum() or letter in "._-" for letter in name)


_plans = _completing(lambda server: [plan["slug"] for plan in server.plans(client.PAGE)])
_tasks = _completing(lambda server: [task["id"] for task in server.tasks(500)[0]])

PlanId = Annotated[str, Argument(metavar="PLAN", help="A plan's slug or id.", autocompletion=_plans)]
AnyId = Annotated[str | None, Argument(help="A plan or a task.", show_default="the newest plan", autocompletion=_plans)]
TaskId = Annotated[str, Argument(metavar="TASK", help="A task's id.", autocompletion=_tasks)]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Repo = Annotated[str | None, Option(help="A repository's name.", show_default="this folder's, or the only one")]
Everywhere = Annotated[bool, Option("--all", help="Of all repositories, not only this folder's.")]
Base = Annotated[str | None, Option(help="The branch to land on.", show_default="the repository's base")]
Agent = Annotated[str | None, Option(help="The coding agent.", show_default="the repository's")]
Model = Annotated[str | None, Option(help="The agent's model.", show_default="the agent's")]
Description = Annotated[str, Option("--description", "-d", help="What is to be done; - reads the standard input.")]
Profile = Annotated[str | None, Option(help="The gates: standard, strict or one of yours.", show_default="standard")]
Merge = Annotated[bool, Option("--merge", help="Merge it once it is verified, and wait for the landing.")]
Detach = Annotated[bool, Option("--detach", help="Start it, and do not follow it.")]
Reviewed = Annotated[str | None, Option("--commit", help="Refuse unless this is still the plan's commit.")]
Seen = Annotated[str | None, Option(help="Refuse unless it is still at this version, as `plans show` prints it.")]
AllReviewed = Annotated[
    list[str] | None,
    Option("--commit", help="Refuse unless this is still its commit. With --stack, repeat it for each that you read."),
]
Stack = Annotated[
    bool, Option("--stack", help="Also merge all that it is built on. A plan that needs a look then needs --commit.")
]
Limit = Annotated[int, Option(min=1, max=10_000, help="How many to list.")]
Offset = Annotated[int, Option(min=0, help="How many to skip.")]
