"""`tendril tasks edit`."""

from tempfile import NamedTemporaryFile
from typing import Annotated

import click
from typer import Option

from tendril.cli import common, output
from tendril.cli.common import AsJson, TaskId, api
from tendril.client import Json, Priority, task_path
from tendril.core.errors import DomainError, Invalid


def edit(
    task: TaskId,
    title: Annotated[str | None, Option(help="What is to be done, in one line.")] = None,
    description: Annotated[str | None, Option("--description", "-d", help="- reads the standard input.")] = None,
    after: Annotated[list[str] | None, Option(help="The tasks that it depends on. May be repeated.")] = None,
    criterion: Annotated[list[str] | None, Option(help="Its acceptance criteria. May be repeated.")] = None,
    assignee: Annotated[str | None, Option(help="Who works it.")] = None,
    agent: Annotated[str | None, Option(help="The coding agent.")] = None,
    model: Annotated[str | None, Option(help="The agent's model.")] = None,
    priority: Annotated[Priority | None, Option(help="How soon it starts.")] = None,
    repo: Annotated[str | None, Option(help="Its repository's name.")] = None,
    base: Annotated[str | None, Option(help="The branch that it lands on.")] = None,
    branch: Annotated[str | None, Option(help="The branch of its pull request.")] = None,
    hitl: Annotated[bool | None, Option("--hitl/--no-hitl", help="Whether it waits for a person.")] = None,
    as_json: AsJson = False,
) -> None:
    """Change a task. An option replaces its field, and '' clears a text or a list. With none, your editor opens."""
    texts = {
        "description": description and common.or_stdin(description),
        "assignee": assignee,
        "agentHint": agent,
        "model": model,
        "priority": priority,
        "repo": repo,
        "base": base,
        "branch": branch,
    }
    lists = {"dependencies": after, "acceptanceCriteria": criterion}
    changes: Json = {key: value for key, value in {"title": title, "hitl": hitl}.items() if value is not None}
    changes |= {key: text or None for key, text in texts.items() if text is not None}
    changes |= {key: [item for item in items if item] for key, items in lists.items() if items}
    saved = api().call("PATCH", task_path(task), changes) if changes else _in_editor(task)
    output.result(saved, as_json, "\n".join(api().why_task_waits(task)))


def _in_editor(task: str) -> Json:
    """As in a commit message, the first line is the title."""
    found = api().get(task_path(task))
    shown = f"{' '.join(found['title'].split())}\n\n{found['description'] or ''}"
    try:
        typed = click.edit(shown, extension=".md") or shown
    except click.ClickException as error:
        raise Invalid("NO_EDITOR", f"{error.message}.", "Set EDITOR, or give the changes as options.") from None
    before = _fields(shown)
    changes = {key: value for key, value in _fields(typed).items() if value != before[key]}
    if not changes:
        output.note("Nothing was changed.")
        return found
    try:
        return api().call("PATCH", task_path(task), changes | {"ifUnchanged": {key: found[key] for key in changes}})
    except DomainError:
        with NamedTemporaryFile("w", encoding="utf-8", prefix="tendril-task-", suffix=".md", delete=False) as kept:
            kept.write(typed)
        output.note(f"Your text is kept in {kept.name}.", "yellow")
        raise


def _fields(text: str) -> Json:
    title, _, description = text.strip().partition("\n")
    return {"title": title.strip(), "description": description.strip("\n") or None}
