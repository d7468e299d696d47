"""How much new work the workers can take."""

from typing import NamedTuple

from tendril.core.models import Worker


class Capacity(NamedTuple):
    workers: int
    agent_slots: int  # none if those workers run only gates


def present() -> Capacity:
    slots = Worker.objects.alive().filter(draining=False).values_list("slots", flat=True)
    return Capacity(len(slots), sum(slots))
