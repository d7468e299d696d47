"""`tendril pause`, `resume` and `mcp`."""

from typing import Annotated

from typer import Argument

from tendril.cli import output
from tendril.cli.common import AsJson, api
from tendril.core.errors import NotFound

PAUSES = "/api/v1/pauses"


def pause(
    reason: Annotated[str | None, Argument(help="Why, for whoever finds it paused.")] = None, as_json: AsJson = False
) -> None:
    """Start no new work, and give outside agents no new task. Agents finish the turn that they are in."""
    output.result(api().post(PAUSES, reason=reason), as_json, "Paused. `tendril resume` lets work go on.")


def resume(
    name: Annotated[str, Argument(help="A paused agent or repository.", show_default="the factory")] = "",
    as_json: AsJson = False,
) -> None:
    """Lift a pause, and list those that remain. Without a name, also end every wait for a provider's reset."""
    pauses = api().get(PAUSES)
    lifted = [pause for pause in pauses if pause["name"] == name]
    remaining = [pause for pause in pauses if pause not in lifted]
    if name and not lifted:
        raise NotFound("NOT_PAUSED", f"Nothing named {name!r} is paused.", "`tendril doctor` lists the pauses.")
    for pause in lifted or [{"kind": "factory", "name": ""}]:
        api().post(f"{PAUSES}/resume", kind=pause["kind"], name=pause["name"])
    lines = [f"Still paused: {pause['detail']} (tendril resume {pause['name']})" for pause in remaining]
    sentence = "Resumed." if lifted else "The factory was not paused. Runs that wait for a provider try again now."
    output.result({"resumed": lifted, "remaining": remaining}, as_json, "\n".join([sentence, *lines]))


def mcp() -> None:
    """Serve Tendril's tools to a coding agent over MCP, on standard input and output."""
    from tendril.mcp.server import build

    build().run()
