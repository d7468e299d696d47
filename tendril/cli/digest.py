"""`tendril digest`."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated

from typer import BadParameter, Option

from tendril import plain, wording
from tendril.cli import output
from tendril.cli.common import AsJson, api
from tendril.client import DIGEST, Json

UNITS = {"m": "minutes", "h": "hours", "d": "days"}
REASON_CHARS = 300


def digest(
    since: Annotated[str, Option(help="A span such as 12h or 7d, or a local time such as 2027-01-31T18:00.")] = "24h",
    as_json: AsJson = False,
) -> None:
    """Say what landed, what waits, what failed and what it cost."""
    found = api().get(DIGEST, since=_moment(since).isoformat())
    if as_json:
        output.print_json(found)
        return
    output.say(found["headline"], "bold")
    for name, heading in wording.DIGEST_HEADINGS.items():
        if found[name]:
            output.say(f"\n{heading}", "bold")
        if name in ("waiting", "failed"):
            for item in found[name]:
                _show_item(item)
        else:
            output.table((), [((plan["commit"] or "")[:10], plan["repo"], plan["title"]) for plan in found[name]])
        if left := found["counts"][name] - len(found[name]):
            output.say(f"and {left:,} more")


def _show_item(item: Json) -> None:
    names = [plan["slug"] for plan in item["plans"]] or [item["task"] or ""]
    where = ": ".join(filter(None, [item["repo"], plain.some_of(names)]))
    output.say(plain.line(f"{item['label']}: {item['title']}"), "yellow")
    for line in filter(None, (where, item["reason"], item["url"])):
        output.say(f"  {plain.line(line, REASON_CHARS)}")


def _moment(text: str) -> datetime:
    try:
        if span := re.fullmatch(r"(\d+)([mhd])", text):
            return datetime.now(UTC) - timedelta(**{UNITS[span[2]]: int(span[1])})
        return datetime.fromisoformat(text).astimezone(UTC)
    except (ValueError, OverflowError):
        raise BadParameter("--since takes a span such as 12h or 7d, or a time such as 2027-01-31T18:00.") from None
