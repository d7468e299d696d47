"""A run while a worker holds it: its lease, its log and its stop signal."""

import logging
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from datetime import timedelta
from pathlib import Path
from typing import Any, Self

from django.db import Error, connection
from django.db.models import OuterRef, Subquery
from django.utils.functional import cached_property

from plans import choosing
from plans.agents import Agent
from plans.lifecycle import update, wait
from plans.logs import RunLog
from plans.models import Annotation, Phase, Plan, Run, RunKind
from plans.pull_requests import targets
from plans.running import conflict_base
from plans.running.stack_base import StackBase, build
from plans.runs import Ending
from plans.stacks import Stacks
from plans.standing import Waiting
from tendril.core import disk_space, processes
from tendril.core.db.leases import Lease, LeaseLost
from tendril.core.db.sql import Param, Query
from tendril.core.errors import Unavailable
from tendril.core.jobs import lanes, slots
from worktrees.config import Config
from worktrees.errors import Stopped
from worktrees.pool import checkouts
from worktrees.pool.checkouts import Checkout
from worktrees.repositories import clones, copies
from worktrees.repositories.bases import Base
from worktrees.repositories.clones import Clone

logger = logging.getLogger(__name__)

WATCH_SECONDS = 0.25

_OPEN_COMMENTS = Annotation.objects.filter(plan=OuterRef("plan"), is_open=True).order_by("-id").values("id")
_NEWS = Query(Run.objects.filter(pk=Param("id")).values_list("cancelled_by", Subquery(_OPEN_COMMENTS[:1])))


class Ended(Exception):
    """The run cannot go on."""

    def __init__(self, code: str, detail: str, waiting: Waiting = Waiting.FAILURE) -> None:
        self.ending = Ending(code, detail, waiting=waiting)


class Wait(Exception):
    """The run gives up its slot and is taken again later. That uses no attempt."""

    def __init__(self, code: Waiting, reason: str, delay: timedelta = timedelta(seconds=15)) -> None:
        self.code, self.reason, self.delay = code, reason, delay


class AgentSlot:
    """A run gives it up while its gates run, so that another plan's agent can work meanwhile."""

    def __init__(self) -> None:
        self.is_held, self._held = False, ExitStack()

    def take(self, keep_waiting: Callable[[], bool] = lambda: False) -> bool:
        if not self.is_held:
            turn = self._held.enter_context(slots.agents.line_up())
            while not turn.is_set() and keep_waiting():
                turn.wait(WATCH_SECONDS)
            self.is_held = turn.is_set()
        if not self.is_held:
            self.give_back()
        return self.is_held

    def give_back(self) -> None:
        self.is_held = False
        self._held.close()


class ActiveRun:
    def __init__(self, lease: Lease[Run], slot: AgentSlot, after_turn: Callable[[Plan], object]) -> None:
        self.lease, self.run, self.plan = lease, lease.row, lease.row.plan
        self._slot, self._after_turn = slot, after_turn
        self.log = RunLog(lease)
        self.cancelled = bool(self.run.cancelled_by)
        self.newest_comment = 0  # the id of the newest open one, as last seen
        self.stops_for_comments = False
        self.lent_secrets: set[str] = set()  # a login may have been replaced since the agent had it
        self.fails_on: dict[str, dict[str, bool]] = {}  # by commit below the plan, and by gate
        self._done = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._watch, name="run-watcher", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()

    def must_stop(self) -> bool:
        return self.cancelled or self.lease.lost or lanes.stopping.is_set()

    def should_stop(self) -> bool:
        return self.must_stop() or (self.stops_for_comments and self.has_unread_comment())

    def has_unread_comment(self) -> bool:
        return self.newest_comment > self.run.last_comment

    def look_for_cancel(self) -> None:
        self._look()

    def full_disk(self) -> Unavailable | None:
        repository = self.plan.repository
        return disk_space.problem(*([] if repository.is_url else [Path(repository.source)]))

    @cached_property
    def clone(self) -> Clone:
        clone = clones.open_clone(self.plan.repository)
        clone.fence = self.lease.write  # a worker that has lost the run must not push
        return clone

    @cached_property
    def present_base(self) -> Base:
        return self.clone.base(branch=self.plan.base)

    @cached_property
    def base(self) -> Base:
        """What the plan's own change is measured against: for a stacked plan, that holds its parents' work too."""
        commit = self.stack_base.commit
        return self.real_base._replace(commit=commit)

    @cached_property
    def stack_base(self) -> StackBase:
        if not self.plan.parent_links.exists():
            return self._base_in_line() or conflict_base.kept(self.run) or StackBase(self.real_base.commit)
        if not self.run.needs_turn and self.run.kind != RunKind.RESTACK:
            return StackBase(self.plan.base_commit)
        graph = Stacks(self.plan.repository_id)
        if unsettled := graph.unsettled_in(graph.ancestors(self.plan)):
            raise Wait(Waiting.PARENT, f"It goes on once the plan {unsettled.slug}, below it, is verified again.")
        self._follow_base()
        if self.real_base.config.land == "pr" and (parent := targets.parent_to_build_on(self.clone, graph, self.plan)):
            return StackBase(parent.commit, graph.parents(self.plan))
        return build(self.clone, self.real_base.commit, graph, self.plan)

    def _base_in_line(self) -> StackBase | None:
        if not (self.run.after and self.run.needs_turn):
            return None
        ahead = conflict_base.plans_ahead(self.run)
        self._follow_base()
        return conflict_base.lay(self.lease, self.clone, self.real_base.commit, ahead)

    def _follow_base(self) -> None:
        """After reading the plans below this one, since one of them may have landed just before that."""
        self.real_base = self.real_base._replace(commit=self.clone.base(branch=self.plan.base).commit)

    @cached_property
    def real_base(self) -> Base:
        """The present base, under the config that the run started with."""
        if self.run.config is not None:
            return self.present_base._replace(config=Config.model_validate(self.run.config))
        self.lease.write(config=self.present_base.config.model_dump(mode="json"))
        if self.present_base.note:
            self.log.say(self.present_base.note)
        return self.present_base

    @property
    def agent(self) -> Agent:
        """The author, once `lineup.choose_author` has settled who that is."""
        return choosing.agent_named(self.plan.agent, self.base.config)

    def read_trusted(self, path: str) -> bytes:
        """A file as `copy` or the repository's own base gives it. Anybody may have pushed another branch."""
        if copied := self._copied_files.get(path):
            return copied.read_bytes()
        return self.clone.read(self._trusted_commit, path) or b""

    @cached_property
    def _copied_files(self) -> dict[str, Path]:
        return copies.find(self.clone, self.base.config)

    @cached_property
    def _trusted_commit(self) -> str:
        return self.clone.base(fetch=False).commit if self.plan.base else self.real_base.commit

    def look_for_comments(self) -> int:
        self.newest_comment = self._look()
        return self.newest_comment

    def secrets(self) -> set[str]:
        """Every value that may be neither pushed nor shown."""
        given = {*copies.all_secrets(self.clone, self.base.config), *self.lent_secrets}
        if self.plan.agent in choosing.agent_names(self.base.config):
            given.update(self.agent.secrets(), processes.known_secrets(self.agent.home_links))
        return given

    def environment(self, attempt: int) -> dict[str, str]:
        return {"TENDRIL_PLAN_ID": self.plan.pk, "TENDRIL_ATTEMPT": str(max(attempt, 1))}

    def borrow_checkout(self, commit: str) -> AbstractContextManager[Checkout]:
        self.enter(Phase.SETUP, "Preparing a worktree.")
        return checkouts.borrow(
            self.clone,
            commit,
            self.base.config,
            purpose="agent",
            branch=self.plan.branch,
            prefer=self.plan.pk,
            env=self.environment(self.run.attempt + 1),
            log=self.log.output,
            should_stop=self.should_stop,
        )

    def enter(self, phase: Phase, detail: str, waiting: str = "", **plan_changes: Any) -> None:
        if phase in (Phase.SETUP, Phase.AGENT) and not self._slot.take():
            self.enter(Phase.QUEUED, "Waiting for another plan's agent to finish its turn.", Waiting.WORKER)
            if not self._slot.take(lambda: not self.should_stop()):
                raise Stopped
        if detail != self.plan.detail:
            self.log.say(detail)
        with self.lease.guard():
            wait(self.plan, waiting, detail, phase=phase, **plan_changes)
        if phase == Phase.GATES and self._slot.is_held:
            self._slot.give_back()
            self._after_turn(self.plan)

    def update_plan(self, **changes: Any) -> None:
        with self.lease.guard():
            update(self.plan, **changes)

    def _look(self) -> int:
        """Note a cancel, and return the id of the newest open comment."""
        cancelled_by, newest_comment = _NEWS.first(id=self.run.pk) or ("", None)
        self.cancelled |= bool(cancelled_by)
        return newest_comment or 0

    def _watch(self) -> None:
        """Store the log and look out for a cancel or a comment, in one thread, however many gates run side by side."""
        try:
            while not self._done.wait(WATCH_SECONDS):
                try:
                    self.log.flush()
                    # It never falls here, or gates that a deleted comment had stopped would seem to have failed.
                    self.newest_comment = max(self._look(), self.newest_comment)
                except Error as error:
                    logger.warning("Could not store the log of plan %s: %s", self.plan.pk, error)
                    connection.close()
        except LeaseLost:
            pass  # `should_stop` says so from now on
        finally:
            connection.close()
