"""How many agents, and how many rounds of gates, this worker runs at once."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from django.conf import settings


class Slots:
    """Those in a hurry get one first, and the others in the order in which they came."""

    def __init__(self, size: Callable[[], int]) -> None:
        self._size, self._taken = size, 0
        self._urgent: deque[threading.Event] = deque()
        self._ordinary: deque[threading.Event] = deque()
        self._lock = threading.Lock()

    @property
    def free(self) -> int:
        return self._size() - self._taken

    @contextmanager
    def line_up(self, *, is_urgent: bool = False) -> Iterator[threading.Event]:
        """The event is set once the caller has a slot, which it keeps until the block ends."""
        turn, line = threading.Event(), self._urgent if is_urgent else self._ordinary
        with self._lock:
            line.append(turn)
            self._admit()
        try:
            yield turn
        finally:
            with self._lock:
                if turn.is_set():
                    self._taken -= 1
                else:
                    line.remove(turn)
                self._admit()

    def _admit(self) -> None:
        while self.free > 0 and (line := self._urgent or self._ordinary):
            self._taken += 1
            line.popleft().set()


agents = Slots(lambda: settings.TENDRIL_WORKERS)
gates = Slots(lambda: settings.TENDRIL_GATE_SLOTS)
