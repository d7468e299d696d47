"""Small pieces of markup for list columns and templates alike."""

import re
from collections.abc import Callable
from datetime import datetime
from typing import Any

from django.contrib.admin import display
from django.contrib.admin.utils import quote
from django.db.models import Model
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html
from django.utils.text import camel_case_to_spaces, capfirst

UNITS = (("d", 86400), ("h", 3600), ("min", 60))
UNKNOWN = "\N{EN DASH}"
ESTIMATE = "~"
ACRONYMS = {name.lower(): name for name in ("HITL", "PR", "URL", "SHA", "CI", "USD")}
COMMIT_ID = re.compile(r"\b[0-9a-f]{40}(?:[0-9a-f]{24})?\b")


def url_for(model: type[Model], view: str, pk: object = None, *args: object) -> str:
    name = f"admin:{model._meta.app_label}_{model._meta.model_name}_{view}"
    return reverse(name, args=() if pk is None else (quote(str(pk)), *args))


def url_of(row: Model) -> str:
    return url_for(type(row), "change", row.pk)


def badge(value: object, label: str = "") -> str:
    """The stylesheet gives each `is-<value>` its colour."""
    text = label or capfirst(str(value).replace("_", " "))
    return format_html('<span class="badge is-{}">{}</span>', str(value).lower(), text)


def duration(seconds: float | None) -> str:
    if seconds is None:
        return UNKNOWN
    for unit, size in UNITS:
        if seconds >= size * 1.5:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.1f} s" if 0 < seconds < 10 else f"{seconds:.0f} s"


def ago(moment: datetime | None) -> str:
    """How long ago it was, or how far off it is."""
    if not moment:
        return UNKNOWN
    seconds = int((timezone.now() - moment).total_seconds())
    if abs(seconds) < 10:
        text = "just now"
    else:
        text = f"{duration(seconds)} ago" if seconds > 0 else f"in {duration(-seconds)}"
    return format_html('<time title="{} UTC">{}</time>', f"{moment:%Y-%m-%d %H:%M:%S}", text)


def dollars(amount: float | None, is_estimate: object = False) -> str:
    if amount is None:
        return UNKNOWN
    if 0 < amount < 0.005:
        return "<$0.01"
    return f"{ESTIMATE if is_estimate else ''}${amount:,.2f}"


def cost(spent: Any) -> str:
    """Of a plan, a turn or a total."""
    text = dollars(spent.cost_usd, spent.cost_is_estimate)
    if spent.cost_usd is None or not spent.cost_is_estimate:
        return text
    return format_html('<span title="An estimate from list prices, not what was billed">{}</span>', text)


def words(name: str) -> str:
    """A name from the code or the wire, such as `blocked_reason` or `prUrl`, as people would write it."""
    return " ".join(ACRONYMS.get(word, word) for word in camel_case_to_spaces(name).replace("_", " ").split())


def short_ids(text: str) -> str:
    return COMMIT_ID.sub(lambda found: found[0][:10], text)


def code(text: str) -> str:
    return format_html("<code>{}</code>", text) if text else UNKNOWN


def two_lines(first: object, second: object) -> str:
    return format_html('<span class="cell"><b>{}</b><small>{}</small></span>', str(first)[:300], str(second)[:300])


def column(title: str, show: Callable[[Any], object], ordering: str | None = None) -> Callable[[Any], object]:
    """An entry for `list_display` or `facts`."""

    @display(description=title, ordering=ordering)
    def cell(row: Any) -> object:
        return show(row)

    return cell


def when(title: str, field: str) -> Callable[[Any], object]:
    return column(title, lambda row: ago(getattr(row, field)), field)


def details(values: dict[str, Any]) -> str:
    """An event's detail, in a line."""
    said = (f"{words(key)}: {_detail(key, value)}" for key, value in values.items() if value not in (None, "", []))
    return short_ids("; ".join(said))[:300]


def _detail(key: str, value: object) -> str:
    if isinstance(value, list):
        return ", ".join(_detail(key, one) for one in value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if key == "seconds" and isinstance(value, int | float):
        return duration(value)
    return words(str(value)) if key in ("fields", "status", "was") else str(value)


def link_to(row: Model) -> str:
    return format_html('<a class="link" href="{}">{}</a>', url_of(row), row)


def link(url: str | None, text: str = "") -> str:
    """An address that an agent gave. Only http and https become links."""
    if url and url.startswith(("http://", "https://")):
        return format_html('<a class="link" href="{}" rel="noopener noreferrer">{}</a>', url, text or url)
    return url or text
