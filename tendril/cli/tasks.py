"""`tendril tasks`."""

import json
import shlex
from collections.abc import Iterator
from typing import Annotated

from typer import Argument, BadParameter, FileBinaryRead, Option

from tendril import plain
from tendril.cli import common, describing, issues, output, plans, repos, stacks, task_editing
from tendril.cli.common import AsJson, TaskId, api, waits_for
from tendril.client import PLANS, TENDRIL, Json, Priority, expecting, task_path
from tendril.core.errors import Invalid, NotFound, TooLarge
from tendril.core.http import bodies

FACTS = ("id", "repo", "assignee", "claimedBy", "priority", "base", "branch", "prUrl", "mergeCommit", "createdAt")
CLOSED = ("merged", "done", "deploying", "deployed", "cancelled")

app = common.group("List, add and steer the tasks of the queue.")


def _standing(task: Json) -> str:
    return f"hitl: {task['status']}" if task["hitl"] and task["status"] not in CLOSED else task["status"]


@app.command("list")
def list_tasks(
    state: Annotated[str | None, Option(help="ready, blocked, open, in_progress or closed.")] = None,
    status: Annotated[str | None, Option(help="One status, such as pending or merged.")] = None,
    assignee: Annotated[str | None, Option(help="Only those assigned to this agent.")] = None,
    hitl: Annotated[bool, Option("--hitl", help="Only those that wait for a person's word.")] = False,
    repo: common.Repo = None,
    everywhere: common.Everywhere = False,
    limit: common.Limit = 50,
    offset: common.Offset = 0,
    as_json: AsJson = False,
) -> None:
    """List tasks, newest first."""
    filters = {"state": state, "status": status, "assignee": assignee, "hitl": hitl or None}
    found, total = api().tasks(limit, offset, repo=repos.to_list(repo, everywhere), **filters)
    if as_json:
        output.print_json(found)
    elif found:
        rows = [(t["id"], _standing(t), t["claimedBy"] or t["assignee"], t["title"]) for t in found]
        output.table(("TASK", "STATUS", "AGENT", "TITLE"), rows)
    else:
        output.note('No tasks. Add one with `tendril tasks add "TITLE"`.')
    if offset + len(found) < total:
        output.note(f"{len(found):,} of {total:,}. For more: --offset {offset + len(found)}")


@app.command()
def show(task: TaskId, as_json: AsJson = False) -> None:
    """Show a task."""
    found = api().get(task_path(task))
    if as_json:
        output.print_json(found)
        return
    output.say(plain.line(found["title"]), "bold")
    more = {"after": ", ".join(found["dependencies"]), "cost": output.dollars(found["costUsd"])}
    output.fields({"status": _standing(found), **{name: found[name] for name in FACTS}, **more})
    output.section("Description", found["description"])
    output.section("Acceptance criteria", output.bullets(found["acceptanceCriteria"]))
    output.section("Note", found["note"])
    output.say()
    why(task)


@app.command()
def why(task: TaskId, as_json: AsJson = False) -> None:
    """Say why a task is not moving, and what would move it."""
    reply = api().get(task_path(task, "why"))
    said = " ".join(reply["reasons"])
    lines = [*reply["reasons"], *(part for part in (reply["question"] or "").split("\n\n") if part.strip() not in said)]
    if reply["status"] == "blocked":
        lines += [step for plan in _plans_of(task) for step in _next_steps(shlex.quote(task), plan)]
    elif reply["status"] == "in_progress":  # the task knows only who holds it
        under_way = (plan for plan in _plans_of(task) if plan["standing"] in stacks.UNDER_WAY)
        lines = [reason for plan in under_way for reason in describing.reasons(plan)] or lines
    output.result(reply, as_json, "\n".join(lines))


def _plans_of(task: str) -> list[Json]:
    with expecting("INSUFFICIENT_SCOPE"):  # an agent's token may read tasks alone
        return api().get(PLANS, task=task)
    return []


def _next_steps(task: str, plan: Json) -> Iterator[str]:
    if waits_for(plan) == "PARENT_REJECTED":
        yield from describing.about_stopped_work(stacks.up_to(plan))
    elif plan["standing"] == "held":
        yield f"Land it: tendril tasks merge {task}{describing.stack_option(plan)}"
    elif plan["standing"] == "failed":
        yield f"Try again: tendril tasks release {task}"


@app.command()
def add(
    title: Annotated[str | None, Argument(help="What is to be done, in one line, or an issue's URL.")] = None,
    description: common.Description = "",
    task_id: Annotated[str | None, Option("--id", help="Its id.", show_default="generated")] = None,
    after: Annotated[list[str] | None, Option(help="A task that it depends on. May be repeated.")] = None,
    criterion: Annotated[list[str] | None, Option(help="An acceptance criterion. May be repeated.")] = None,
    assignee: Annotated[str, Option(help="Who works it; '' leaves it to any outside agent.")] = TENDRIL,
    agent: common.Agent = None,
    priority: Annotated[Priority | None, Option(help="How soon it starts.", show_default="medium")] = None,
    base: Annotated[str | None, Option(help="The branch that it lands on.", show_default="the repository's")] = None,
    hitl: Annotated[bool, Option("--hitl", help="Hold it until a person clears it.")] = False,
    file: Annotated[FileBinaryRead | None, Option(help="A JSON array of tasks to add, all or none.")] = None,
    repo: common.Repo = None,
    as_json: AsJson = False,
) -> None:
    """Queue a task, and print its id."""
    if (title is None) == (file is None):
        raise BadParameter("Give either a title or --file.")
    if title and issues.is_url(title):
        options = {"--description": description, "--id": task_id, "--after": after, "--criterion": criterion}
        options |= {"--agent": agent, "--priority": priority, "--base": base, "--repo": repo}
        issues.take(title, {**options, "--hitl": hitl, "--assignee": assignee != TENDRIL}, as_json)
        return
    repository = repos.choose(repo)
    given = {
        "repo": repository["name"],
        "assignee": assignee,
        "description": common.or_stdin(description),
        "dependencies": after,
        "acceptanceCriteria": criterion,
        "agentHint": agent,
        "priority": priority,
        "base": base,
        "hitl": hitl,
    }
    defaults = {"status": "pending"} | {key: value for key, value in given.items() if value}
    if file:
        reply = api().call("POST", "/tasks/bulk", [defaults | row for row in _rows(file)])
        output.result(reply, as_json, added(reply["inserted"], len(reply["skipped"])))
    else:
        task = api().post("/tasks", title=title, id=task_id, **defaults)
        output.result(task, as_json, task["id"])
        if after:  # a mistyped id would have it wait for ever
            output.note("\n".join(api().why_task_waits(task["id"])))
    if assignee == TENDRIL:
        _mention_waits(repository)


app.command()(task_editing.edit)


def added(inserted: int, skipped: int) -> str:
    return f"Added {plain.counted(inserted, 'task')}." + (f" Skipped {skipped:,} that existed." if skipped else "")


def _rows(file: FileBinaryRead) -> list[Json]:
    content = file.read(bodies.MAX_BULK_BYTES + 1)
    if len(content) > bodies.MAX_BULK_BYTES:
        detail = f"{file.name} is over {bodies.MAX_BULK_BYTES:,} bytes."
        raise TooLarge("BODY_TOO_LARGE", detail, "Split it, or use `tendril import`.")
    try:
        rows = json.loads(content)
    except RecursionError:
        detail = f"{file.name} is nested over {bodies.MAX_DEPTH} levels deep."
        raise Invalid("TOO_DEEP", detail, "Flatten it.") from None
    except ValueError as error:
        raise Invalid("INVALID_JSON", f"{file.name} is not valid JSON: {error}.") from None
    bodies.check(rows)
    if isinstance(rows, list) and all(isinstance(row, dict) for row in rows):
        return rows
    raise Invalid("INVALID_JSON", f"{file.name} must hold an array of tasks.", 'For example: [{"title": "Add tax"}]')


def _mention_waits(repository: Json) -> None:
    if "config" not in repository:
        missing = repository["name"] or "a repository"
        output.note(f"Tendril cannot start until {missing} is registered: tendril repos add PATH", "yellow")
        return
    if repository["config"].get("land", "review") != "review":
        return
    if waiting := api().get("/tasks", assignee=TENDRIL, repo=repository["name"], state="open", limit=1)["total"]:
        output.note(
            f'{plain.counted(waiting, "task")} will wait for a person: {repository["name"]} has land = "review". '
            '`tendril digest` shows what is ready to merge. With land = "merge" it lands by itself.',
            "yellow",
        )


@app.command()
def clear(
    task: TaskId,
    answer: Annotated[str | None, Argument(help="An answer, which is added to its description.")] = None,
    question: Annotated[str | None, Option(help="Refuse unless this is still what it asks.")] = None,
    as_json: AsJson = False,
) -> None:
    """Let a task that waits for a person's word go on."""
    _step(task, "clear-hitl", as_json, answer=answer and common.or_stdin(answer), question=question)


app.command("approve", help="The same as `clear`.")(clear)


@app.command()
def release(task: TaskId, as_json: AsJson = False) -> None:
    """Return a task to the queue, for another try."""
    _step(task, "release", as_json)


@app.command()
def reopen(task: TaskId, as_json: AsJson = False) -> None:
    """Return a cancelled or done task to the queue."""
    _step(task, "reopen", as_json)


@app.command()
def let_through(task: TaskId, as_json: AsJson = False) -> None:
    """Have Tendril start a task that it is holding back."""
    _step(task, "let-through", as_json)


@app.command()
def cancel(task: TaskId, as_json: AsJson = False) -> None:
    """Cancel a task, and stop its run."""
    found = api().get(task_path(task))
    if found["status"] in CLOSED and found["status"] != "cancelled":
        raise Invalid("TASK_CLOSED", f"{task} is {found['status']} already.")
    output.result(api().call("PATCH", task_path(task), {"status": "cancelled"}), as_json, f"{task} is cancelled.")


@app.command()
def merge(
    task: TaskId,
    commits: common.AllReviewed = None,
    stack: common.Stack = False,
    detach: common.Detach = False,
    as_json: AsJson = False,
) -> None:
    """Merge the plan that works a task, and wait for the landing."""
    if not (of_task := api().plans(1, task=task)):
        reasons = api().why_task_waits(task)
        raise NotFound("PLAN_NOT_FOUND", f"Tendril has no work for {task} to merge.", " ".join(reasons))
    plans.merge(of_task[0]["id"], commits, stack, detach, as_json)


def _step(task: str, step: str, as_json: bool, **body: str | None) -> None:
    changed = api().post(task_path(task, step), **body)
    if as_json:
        output.print_json(changed)
    else:
        why(task)
