from collections.abc import Callable, Iterable
from typing import Any

from django.contrib.admin import SimpleListFilter
from django.db.models import Q, QuerySet
from django.http import HttpRequest

RECENT_ROWS = 1000


def by_choice(name: str, choices: dict[str, tuple[str, Callable[[Any], Any]]]) -> type[SimpleListFilter]:
    """A drop-down. Each choice has a label, and a function that narrows the queryset."""

    class ByChoice(SimpleListFilter):
        title = parameter_name = name

        def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
            return [(value, label) for value, (label, _) in choices.items()]

        def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
            if not (value := self.value()):
                return queryset
            return choices[value][1](queryset) if value in choices else queryset.none()

    return ByChoice


def where(label: object, **lookups: Any) -> tuple[str, Callable[[Any], Any]]:
    return str(label), lambda rows: rows.filter(**lookups)


def each(field: str, choices: Iterable[tuple[str, Any]]) -> dict[str, tuple[str, Callable[[Any], Any]]]:
    return {value: where(label, **{field: value}) for value, label in choices}


def by_text(name: str, *fields: str) -> type[SimpleListFilter]:
    """A box that takes any value of these fields. It suggests only recent ones, since listing all reads every row."""

    class ByText(SimpleListFilter):
        title = parameter_name = name
        takes_any = True

        def has_output(self) -> bool:
            return True

        def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
            recent = model_admin.get_queryset(request).values_list(*fields)[:RECENT_ROWS]
            return [(value, value) for value in sorted({value for row in recent for value in row if value})[:100]]

        def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
            matches = Q.create([(field, self.value()) for field in fields], Q.OR)
            return queryset.filter(matches) if self.value() else queryset

    return ByText
