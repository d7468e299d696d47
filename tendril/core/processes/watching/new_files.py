"""Hearing at once of files that are made in a folder, or in a new folder below it. Linux only."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tendril.core import inotify
from tendril.core.inotify import IN_CREATE, IN_DONT_FOLLOW, IN_IGNORED, IN_ISDIR, IN_ONLYDIR

MOST_FOLDERS = 64  # the user's editor needs watches too
# The kernel tells of a file before its maker has it in hand, so one report can come too early.
SECONDS_BETWEEN_REPEATS = (0.01, 0.1, 1)


@contextmanager
def reported(folder: Path, on_new_files: Callable[[], None]) -> Iterator[None]:
    """`on_new_files` is called in a thread, a few times. It never is if the user has no inotify watch to spare."""
    try:
        listener = _Listener(folder)
    except OSError:
        yield
        return
    threading.Thread(target=listener.listen, args=[on_new_files], name="new-files", daemon=True).start()
    try:
        yield
    finally:
        listener.stop()


class _Listener:
    def __init__(self, folder: Path) -> None:
        self._events = inotify.open_queue()
        self._folders: dict[int, Path] = {}
        self._stopped = threading.Event()
        try:
            self._top = self._add(folder.resolve())
        except OSError:
            self._events.close()
            raise

    def listen(self, on_new_files: Callable[[], None]) -> None:
        try:
            while self._read():
                on_new_files()
                for seconds in SECONDS_BETWEEN_REPEATS:
                    if inotify.has_events(self._events, within=seconds):
                        break
                    on_new_files()
        finally:
            self._stopped.wait()
            self._events.close()  # here, since it takes the kernel milliseconds

    def stop(self) -> None:
        with suppress(OSError):
            inotify.remove_watch(self._events, self._top)  # which wakes the thread
        self._stopped.set()

    def _add(self, folder: Path) -> int:
        mask = IN_CREATE | IN_ONLYDIR | IN_DONT_FOLLOW
        watch = inotify.add_watch(self._events, folder, mask)
        self._folders[watch] = folder
        return watch

    def _read(self) -> bool:
        """Wait for events, and tell whether to go on."""
        for watch, what, name in inotify.read(self._events):
            if what & IN_IGNORED:
                self._folders.pop(watch, None)
            elif what & IN_ISDIR and watch in self._folders and len(self._folders) < MOST_FOLDERS:
                with suppress(OSError):
                    self._add(self._folders[watch] / name)
        return not self._stopped.is_set() and self._top in self._folders
