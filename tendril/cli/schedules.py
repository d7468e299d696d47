"""`tendril schedules`."""

from datetime import datetime
from typing import Annotated

from typer import Argument

from tendril.cli import output, repos
from tendril.cli.common import AsJson, Everywhere, Repo, api, group
from tendril.client import Json
from tendril.core.errors import NotFound

SCHEDULES = "/api/v1/schedules"

app = group("List the schedules, or run one now.")


@app.command("list")
def list_schedules(repo: Repo = None, everywhere: Everywhere = False, as_json: AsJson = False) -> None:
    """List the schedules, with their next and last runs in this machine's time."""
    found = api().get(SCHEDULES, repo=repos.to_list(repo, everywhere))
    if as_json:
        return output.print_json(found)
    if not found:
        return output.note("There is no schedule. Add a [schedules.NAME] table to .tendril.toml, and commit it.")
    output.table(("NAME", "REPO", "WHEN", "NEXT", "LAST", "OUTCOME"), map(_row, found), cut=False)
    for schedule in found:
        if schedule["error"]:
            output.note(f"{schedule['name']}: {schedule['error']}", "yellow")
        elif schedule["skipped_at"]:
            skipped = f"It was skipped at {_local(schedule['skipped_at'])}, as {schedule['last_task']} was still open."
            output.note(f"{schedule['name']}: {skipped}", "yellow")
    return None


@app.command()
def run(
    name: Annotated[str, Argument(help="The schedule's name.")], repo: Repo = None, as_json: AsJson = False
) -> None:
    """Queue a schedule's task now. Its next run stays when it was."""
    found = {schedule["name"]: schedule for schedule in api().get(SCHEDULES, repo=repos.choose(repo)["name"])}
    if name not in found:
        hint = f"Name one of: {', '.join(found)}." if found else "Commit its table to .tendril.toml on the base branch."
        raise NotFound("SCHEDULE_NOT_FOUND", f"There is no schedule named {name!r}.", hint)
    schedule = api().post(f"{SCHEDULES}/{found[name]['id']}/run")
    task = schedule["last_task"]
    output.result(schedule, as_json, f"Queued {task}. `tendril logs {task}` shows its work.")


def _row(schedule: Json) -> tuple[object, ...]:
    status = schedule["last_status"]
    outcome = "nothing to change" if schedule["found_nothing"] else {"blocked": "needs you"}.get(status, status)
    when = f"{schedule['cron']} {schedule['timezone']}"
    return schedule["name"], schedule["repo"], when, _local(schedule["next_at"]), _local(schedule["last_at"]), outcome


def _local(moment: str | None) -> str:
    return f"{datetime.fromisoformat(moment).astimezone():%Y-%m-%d %H:%M %Z}" if moment else "never"
