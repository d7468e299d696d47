"""Small pieces of markup for list columns and templates alike."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from django.contrib.admin import display
from django.contrib.admin.utils import quote
from django.db.models import Model
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html
from django.utils.text import capfirst

UNITS = (("d", 86400), ("h", 3600), ("min", 60))
UNKNOWN = "\N{EN DASH}"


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
    if not moment:
        return UNKNOWN
    seconds = (timezone.now() - moment).total_seconds()
    text = f"{duration(int(seconds))} ago" if seconds >= 10 else "just now"
    return format_html('<time title="{} UTC">{}</time>', f"{moment:%Y-%m-%d %H:%M:%S}", text)


def dollars(amount: float | None) -> str:
    if amount is None:
        return UNKNOWN
    return "<$0.01" if 0 < amount < 0.005 else f"${amount:,.2f}"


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
    said = {key: ", ".join(map(str, value)) if isinstance(value, list) else value for key, value in values.items()}
    return "; ".join(f"{key}: {value}" for key, value in said.items() if value not in (None, ""))[:300]


def link(url: str | None, text: str = "") -> str:
    """An address that an agent gave. Only http and https become links."""
    if url and url.startswith(("http://", "https://")):
        return format_html('<a class="link" href="{}" rel="noopener noreferrer">{}</a>', url, text or url)
    return url or text
