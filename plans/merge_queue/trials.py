"""Runs of the gates on some of the queue's plans. Each has a thread, and outlasts the look that started it."""

import threading
import time
from collections.abc import Callable, Iterable, Sequence
from enum import Enum, auto
from typing import NamedTuple, Self

from django.db import connection

from plans.merge_queue.judging import Verdict
from plans.merge_queue.models import Entry
from worktrees.errors import SetupFailed, Stopped
from worktrees.repositories.bases import Base


class Result(Enum):
    GREEN = auto()
    RED = auto()
    DOUBTED = auto()
    SETUP_FAILED = auto()
    REFUSED = auto()  # green, but the remote would not have it


class Outcome(NamedTuple):
    result: Result
    verdict: Verdict | None = None
    output: str = ""  # of set-up or the remote


class Trial:
    """A gate that fails is run again only with `repeat`, since most red batches are simply cut shorter."""

    def __init__(self, entries: Sequence[Entry], base: Base, commits: Sequence[str], *, is_whole: bool) -> None:
        self.entries, self.base, self.commits = list(entries), base, list(commits)
        self.is_whole = is_whole  # it holds all that was waiting, and `commits` are fit to land
        self.started_at = time.monotonic()
        self.has_failed_once = self.is_cancelled = self.may_repeat = False
        self.outcome: Outcome | None = None
        self.error: BaseException | None = None
        self._go_on = threading.Event()

    @property
    def is_green(self) -> bool:
        return self.outcome is not None and self.outcome.result is Result.GREEN

    @property
    def is_red(self) -> bool:
        """As far as is known."""
        return not self.is_green if self.outcome else self.has_failed_once

    @property
    def is_running(self) -> bool:
        return not self.outcome and (self.may_repeat or not self.has_failed_once)

    def holds(self, entries: Iterable[Entry]) -> bool:
        return {(entry.pk, entry.commit) for entry in entries} <= {(own.pk, own.commit) for own in self.entries}

    def repeat(self) -> None:
        self.may_repeat = True
        self._go_on.set()

    def cancel(self) -> None:
        self.is_cancelled = True
        self._go_on.set()

    def run(self, judge: "Judge", tell: Callable[[], None]) -> None:
        def before_repeat() -> None:
            self.has_failed_once = True
            tell()
            self._go_on.wait()
            if self.is_cancelled:
                raise Stopped

        try:
            verdict = judge(lambda: self.is_cancelled, before_repeat)
            result = Result.DOUBTED if verdict.is_doubted else Result.GREEN if verdict.report.success else Result.RED
            self.outcome = Outcome(result, verdict)
        except SetupFailed as failure:
            self.outcome = Outcome(Result.SETUP_FAILED, output=failure.detail)
        except Exception as error:
            self.error = error
        finally:
            connection.close()
            tell()


Judge = Callable[[Callable[[], bool], Callable[[], None]], Verdict]  # is given `should_stop` and `before_repeat`


class Suspect(NamedTuple):
    """A plan that has failed with nothing between it and the base. The others go on while that is confirmed."""

    entry: Entry
    trial: Trial
    tree: str
    base: Base


class Trials:
    """All that are under way for one base. Leaving the block ends them."""

    def __init__(self) -> None:
        self.by_tree: dict[str, Trial] = {}
        self.suspects: dict[str, Suspect] = {}  # by plan
        self.base_commit = ""  # as the queue itself last left it
        self.expects_red = False  # the last batch was, so the next one is searched from the start
        self.usual_seconds = 0.0  # of the last one that passed
        self._news = threading.Event()
        self._threads: list[threading.Thread] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for trial in self.all():
            trial.cancel()
        for thread in self._threads:
            thread.join()

    def all(self) -> list[Trial]:
        return [*self.by_tree.values(), *(suspect.trial for suspect in self.suspects.values())]

    def running(self) -> list[Trial]:
        return [trial for trial in self.all() if trial.is_running]

    def start(self, tree: str, trial: Trial, judge: Judge) -> None:
        self.drop([tree])  # one that failed just now would wait for ever for its `repeat`
        self.by_tree[tree] = trial
        thread = threading.Thread(target=trial.run, args=(judge, self._news.set), name="trial", daemon=True)
        self._threads = [*(other for other in self._threads if other.is_alive()), thread]
        thread.start()

    def drop(self, trees: Iterable[str]) -> None:
        for tree in self.by_tree.keys() & set(trees):
            self.by_tree.pop(tree).cancel()

    def wait(self, seconds: float) -> None:
        """Until one has news. What went wrong in a trial's thread is raised here."""
        self._news.wait(seconds)
        self._news.clear()
        for trial in self.all():
            if trial.error:
                raise trial.error
