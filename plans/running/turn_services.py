"""The project's `[services]`, for the length of one agent turn."""

from collections.abc import Iterator
from contextlib import contextmanager

from plans import pauses
from plans.models import PauseKind
from plans.running.active import ActiveRun
from worktrees.pool.checkouts import Checkout
from worktrees.pool.services import ServiceFailed


@contextmanager
def running(active: ActiveRun, checkout: Checkout, *, read_only: bool) -> Iterator[None]:
    """If the plan's work may have broken one, the agent goes without them, so that it can mend that."""
    try:
        checkout.start_services(active.should_stop, read_only=read_only)
    except ServiceFailed as failure:
        if not read_only and active.clone.tree(checkout.tip) == active.clone.tree(active.base.commit):
            raise
        active.log.say(f"This turn goes without services. {failure.detail}")
    if checkout.service_ports:
        pauses.count_success(PauseKind.SETUP, active.plan.repository.name)
    try:
        yield
    finally:
        checkout.end_services()
