"""Waiting ever longer between tries."""

from datetime import timedelta
from typing import NamedTuple


class BackOff(NamedTuple):
    first: timedelta
    longest: timedelta

    def after(self, earlier_waits: int) -> timedelta:
        return min(self.first * 2 ** min(earlier_waits, 16), self.longest)
