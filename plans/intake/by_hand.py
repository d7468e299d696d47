"""`tendril tasks add URL`: an admin's word takes the place of the label."""

import re
import time

from plans.forges import access, connecting
from plans.intake.models import Issue, Tracker
from plans.intake.visiting import Consent, Visit
from tasks.models import Task
from tendril.core import events
from tendril.core.db import leases
from tendril.core.db.connections import rest
from tendril.core.db.leases import Lease
from tendril.core.errors import DomainError, Invalid, NotFound, Unavailable
from worktrees import remote_calls
from worktrees.models import Repository

ISSUE_URL = re.compile(r"(?P<project>https?://[^?#]+?)(?:/-)?/(?:issues|work_items)/(?P<number>\d{1,9})/?(?:[?#].*)?")
PATIENCE_SECONDS = 25  # for a poll that is under way


def take(url: str, actor: str) -> Task:
    """Only the workers have the tokens."""
    if not ISSUE_URL.fullmatch(url):
        raise Invalid("NOT_AN_ISSUE", "That is not the URL of an issue.", "It ends in /issues/NUMBER.")
    return Task.objects.get(pk=remote_calls.ask(remote_calls.ANY_WORKER, take_issue, url=url, actor=actor))


@remote_calls.register
def take_issue(url: str, actor: str) -> str:
    """Return its task's id. The URL only picks among the registered repositories, and is never fetched."""
    parts = ISSUE_URL.fullmatch(url)
    assert parts
    repository, number = _repository_at(parts["project"]), int(parts["number"])
    with _lease_on(repository) as lease, connecting.connect(repository) as forge:
        access.require_sight(forge, repository.base_branch)
        access.require_writing(forge)
        if not (issue := forge.issue(number)):
            raise NotFound("ISSUE_NOT_FOUND", f"{forge.name} has no issue {number}.", "A pull request is not one.")
        if not issue.is_open:
            raise Invalid("ISSUE_IS_CLOSED", f"{issue.url} is closed.", "Reopen it first.")
        known = Issue.objects.filter(repository=repository, number=number).first()
        if known and known.forge_id not in (None, issue.id):
            raise Invalid(
                "ISSUE_IS_STALE", f"Tendril still follows {known} under that number.", "Try again in a minute."
            )
        row = known or Issue(repository=repository, number=number)
        Visit(lease, forge, row, issue, access.intake_label(repository.config)).take(Consent("", issue.updated_at))
        if row.state != Issue.State.TAKEN:
            raise Invalid("ISSUE_CHANGED", f"{issue.url} was edited just now.", "Read it, and try again.")
        with lease.guard():
            Issue.objects.filter(pk=row.pk).update(visit_at=row.visited_at)  # for its comment
            events.record("task", row.task, "taken_from_issue", actor, issue=issue.url)
    return row.task


def _repository_at(address: str) -> Repository:
    problems = []
    for repository in Repository.objects.all():
        try:
            site, name = connecting.locate(repository)
        except DomainError as error:
            problems.append(str(error))
            continue
        if address.lower() == f"{site.address}/{name}".lower():
            return repository
    hint = problems[0] if problems else "Register it with `tendril repos add`."
    raise NotFound("REPOSITORY_NOT_FOUND", f"No registered repository has its remote at {address}.", hint)


def _lease_on(repository: Repository) -> Lease[Tracker]:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        Tracker.objects.get_or_create(repository=repository)
        if lease := leases.take(Tracker.objects.filter(pk=repository.pk)):
            return lease
        rest(0.1)
    raise Unavailable("FORGE_IS_SLOW", f"A worker is still waiting for the forge of {repository.name}.", "Try again.")
