"""A benchmark yields figures, and each prints as a row of a Markdown table."""

import time
from collections.abc import Callable
from typing import NamedTuple

HEADING = "| Work | Tendril | Beside | Ratio | Target |\n| --- | --: | --- | --: | --- |"


class Figure(NamedTuple):
    work: str
    result: str
    beside: str = ""
    ratio: float | None = None  # above 1, Tendril is ahead
    target: float | None = None

    def __str__(self) -> str:
        ratio = target = ""
        if self.ratio is not None:
            ratio = f"{self.ratio:,.{2 if self.ratio < 10 else 0}f}x"
            if self.target:
                target = f"{self.target:.2g}x" if self.target < 1 else f"{self.target:g}x"
                target += ", met" if self.ratio >= self.target else ", **missed**"
        return f"| {self.work} | {self.result} | {self.beside} | {ratio} | {target} |"


def sooner(work: str, seconds: float, beside: str, other_seconds: float, target: float | None = None) -> Figure:
    return Figure(work, duration(seconds), f"{beside}: {duration(other_seconds)}", other_seconds / seconds, target)


def faster(work: str, rate: float, beside: str, other_rate: float, target: float | None = None) -> Figure:
    return Figure(work, per_second(rate), f"{beside}: {per_second(other_rate)}", rate / other_rate, target)


def within(work: str, amount: float, limit: float, show: Callable[[float], str]) -> Figure:
    return Figure(work, show(amount), f"the limit: {show(limit)}", limit / amount, 1)


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds >= 2 else f"{seconds * 1000:,.{1 if seconds < 0.01 else 0}f} ms"


def per_second(rate: float) -> str:
    return f"{rate:,.{1 if rate < 100 else 0}f}/s"


def megabytes(size: float) -> str:
    return f"{size / 1e6:.0f} MB"


def timed(work: Callable[..., object], *args: object) -> float:
    started = time.perf_counter()
    work(*args)
    return time.perf_counter() - started
