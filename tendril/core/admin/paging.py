from functools import cached_property
from typing import Any

from django.core.paginator import Paginator
from django.http import HttpRequest

PAGES_AHEAD = 20


def number_in(request: HttpRequest, name: str) -> int:
    """A whole number from the address, or 0."""
    text = request.GET.get(name, "")
    return int(text) if text.isdecimal() and len(text) < 16 else 0


class NearPaginator(Paginator):
    """Counts only some pages past the present one: an exact total would test every row against the filters."""

    def __init__(self, rows: Any, per_page: int, present: int) -> None:
        super().__init__(rows, per_page)
        self._rows, self._most = rows, (present + PAGES_AHEAD - 1) * per_page

    @cached_property
    def count(self) -> int:
        return int(self._rows.order_by()[: self._most].count())

    @property
    def is_whole(self) -> bool:
        return self.count < self._most
