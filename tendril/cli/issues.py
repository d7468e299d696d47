"""`tendril tasks add URL`."""

import re
from collections.abc import Mapping

from typer import BadParameter

from tendril.cli import output
from tendril.cli.common import api
from tendril.client import task_path


def is_url(title: str) -> bool:
    return bool(re.fullmatch(r"https?://\S+", title))


def take(url: str, options: Mapping[str, object], as_json: bool) -> None:
    """`options` are the command's others, by name. The issue decides all of those."""
    if given := [name for name, value in options.items() if value]:
        raise BadParameter(f"An issue's URL takes no {', '.join(given)}. Use `tendril tasks edit` afterwards.")
    task = api().get(task_path(api().post("/api/v1/issues", url=url)["task"]))
    output.result(task, as_json, task["id"])
    output.note("\n".join(api().why_task_waits(task["id"])))
