"""Serving a plan's app from a gates checkout, in the sandbox, for as long as its preview is wanted."""

import logging
from collections.abc import Callable
from concurrent.futures import wait

from django.conf import settings

from plans import previews
from plans.models import Preview
from tendril.core.db import leases
from tendril.core.db.leases import Lease
from tendril.core.errors import DomainError, Invalid
from tendril.core.jobs import lanes
from tendril.core.masking import mask
from tendril.plain import storable
from verification.excerpts import excerpt
from verification.gates import selection
from verification.rounds import Job, Stage
from verification.visual import pages
from worktrees.config import Gate
from worktrees.errors import Stopped
from worktrees.pool.checkouts import Checkout
from worktrees.repositories import clones

logger = logging.getLogger(__name__)

LOOK_SECONDS = 0.5
LONGEST_SECONDS = 24 * 3600  # however often it is prolonged
OUTPUT_CHARS = 3000


def serve_next() -> bool:
    if not (lease := leases.take(Preview.objects.wanted())):
        return False
    with lease:
        lease.write(host=settings.TENDRIL_HOST, port=None)
        wanted = Preview.objects.wanted().filter(pk=lease.row.pk)
        try:
            _prepare_and_serve(lease, lambda: lease.lost or lanes.draining.is_set() or not wanted.exists())
        except Stopped:
            pass  # if it is still wanted, another worker serves it
        except (DomainError, OSError) as error:
            lease.write(error=storable(mask(str(error))))
    return True


def _prepare_and_serve(lease: Lease[Preview], should_stop: Callable[[], bool]) -> None:
    plan, commit = lease.row.plan, lease.row.commit
    clone = clones.open_clone(plan.repository)
    config = clone.base(branch=plan.base).config
    server = previews.server_in(config)
    job = Job(clone, config, {"TENDRIL_PLAN_ID": plan.pk}, logger.debug, should_stop)
    with job.borrow_checkout(commit) as checkout:
        checkout.start_services(should_stop)
        for name, run in Stage(job, checkout).run(selection.builds(dict(config.gates))).items():
            if run.failed:
                raise Invalid("PREVIEW_FAILED", f"The build {name} {run.reason}.\n{excerpt(run.output, OUTPUT_CHARS)}")
        _serve(lease, checkout, server, should_stop)


def _serve(lease: Lease[Preview], checkout: Checkout, server: Gate, should_stop: Callable[[], bool]) -> None:
    """The command runs in a thread, so that only this one uses the database."""
    with pages.serving(checkout, server, LONGEST_SECONDS) as (port, serving):
        if listened := pages.listens(port, serving, pages.START_SECONDS, should_stop):
            lease.write(port=port)
        while listened and not serving.done() and not should_stop():
            wait([serving], LOOK_SECONDS)
        has_ended = serving.done()
    if should_stop():
        raise Stopped
    outcome = serving.result()
    how = f"ended with exit code {outcome.exit_code}" if has_ended else "did not answer on $PORT in time"
    raise Invalid(
        "PREVIEW_FAILED", f"The server {how}: {server.serve}\n{excerpt(outcome.output, OUTPUT_CHARS)}".strip()
    )
