"""One visit to an issue: the forge is read, then the task is written in one transaction, and then the forge is told.

A worker may die between any two of those, and the next visit does what is left.
"""

from datetime import datetime, timedelta
from typing import NamedTuple

from django.utils import timezone

from plans.forges import access, facts
from plans.forges.errors import Refused
from plans.forges.facts import Act, Comment, Thread
from plans.forges.interface import Forge
from plans.intake import issue_tasks, sightings, status_comment, visible_text
from plans.intake.models import Issue, Tracker
from plans.intake.trust import OUTSIDERS_ISSUE, WRITERS_ISSUE
from plans.standing import Standing
from tasks.models import CLOSED, FINISHED, Status
from tendril.core.db.leases import Lease
from tendril.core.errors import Invalid
from tendril.core.hashing import digest_of

State = Issue.State
MOST_CHARS = 200_000  # of an issue's text with its writers' comments
AGAIN = timedelta(minutes=1)
SAME_SECOND = timedelta(seconds=2)  # forges count in seconds, so a further change so soon may leave the time as it is


class Consent(NamedTuple):
    """A writer's labelling or, with no label, an admin's `tendril tasks add`."""

    label: str
    at: datetime


class Visit:
    def __init__(self, lease: Lease[Tracker], forge: Forge, row: Issue, issue: facts.Issue, label: str) -> None:
        self.lease, self.forge, self.row, self.issue, self.label = lease, forge, row, issue, label
        row.forge_id, row.url, row.problem = issue.id, issue.url, ""
        self.task = issue_tasks.task_of(row)
        self.comments = forge.comments(Thread("issue", issue.number)) if issue.may_have_comments else []
        if self.task and not row.task:  # it was imported, so what the issue says now is no news to it
            row.task, row.state, row.label, row.taken_at = self.task.pk, State.TAKEN, label, self.task.created_at
            row.last_comment = max((comment.id for comment in self.comments), default=0)

    def follow(self) -> None:
        row, task = self.row, self.task
        labelling = self._labelling()
        is_labelled_anew = labelling is not None and labelling.id != row.labelling
        if row.is_followed and task and task.status in FINISHED:
            if self.issue.is_open:
                self.forge.close_issue(row.number)
            self._end(labelling)
        elif reason := self._reason_to_cancel():
            if not self._is_merged():
                self._end(labelling, reason)
        elif labelling and is_labelled_anew and self.forge.may_write(labelling.actor):
            self.take(Consent(self.label, labelling.at))
        elif is_labelled_anew and (row.label or not row.is_followed):
            self._end(labelling, "Somebody without write access labelled its issue.", State.REFUSED)
        elif row.is_followed and (not task or task.status == Status.CANCELLED):
            self._end(labelling)
        elif row.state == State.TAKEN:
            self.take(None)

    def take(self, consent: Consent | None) -> None:
        """Give the task what the issue says now. With `consent`, one that had ended or was on hold goes on."""
        row, issue = self.row, self.issue
        if issue.is_private:
            raise Invalid("ISSUE_IS_CONFIDENTIAL", "It is confidential, and its text would show in the repository.")
        title, body = visible_text.line_of(issue.title), _visible(issue.body)
        digest = digest_of((title, body))
        is_rewritten, plan = digest != row.text_digest, issue_tasks.plan_of(self.task)
        if plan and plan.standing == Standing.MERGED and consent:
            plan = None  # its task starts afresh
        text: dict[str, str] = {}
        if consent or is_rewritten:
            edits = [sightings.narrowed(edit, row.repository_id, issue) for edit in self.forge.edits(issue)]
            outsiders_edits = [edit for edit in edits if not self.forge.may_write(edit.actor)]
            late_edits = [edit for edit in edits if self._is_after_consent(edit, consent)]
            is_unexplained = not consent and row.text_digest and not late_edits  # the forge names no editor
            if is_unexplained or set(late_edits) & set(outsiders_edits):
                self._hold(consent)
                return
            is_outsiders = bool(outsiders_edits) or not self.forge.may_write(issue.author)
            text["source"] = OUTSIDERS_ISSUE if is_outsiders else WRITERS_ISSUE
        comments = self._writers_comments()
        if is_rewritten or not plan:
            text |= {"title": title or issue.url, "description": _description(issue.url, body, comments)}
        blockers = self.forge.blockers(issue) if issue.may_have_blockers else []
        dependencies, labelling = issue_tasks.dependencies_for(blockers), self._labelling()

        with self.lease.guard():
            if not self.task:
                self.task = issue_tasks.create(row, dependencies, **text)
            else:
                issue_tasks.set_dependencies(row, self.task, dependencies)  # first: see `hold_graph`
                issue_tasks.change(self.task, **text)
                if consent and (row.state != State.TAKEN or self.task.status == Status.CANCELLED):
                    issue_tasks.resume(self.task)
            if plan and is_rewritten and row.text_digest:
                issue_tasks.tell(
                    plan, self.forge.site.kind, f"The issue has been edited, and now reads:\n\n{title}\n\n{body}"
                )
            if plan:
                issue_tasks.pass_on(row, plan, [comment for comment in comments if comment.id > row.last_comment])
            self._note(consent, labelling)
            row.task, row.state, row.text_digest, row.dependencies = self.task.pk, State.TAKEN, digest, dependencies
            row.last_comment = max([row.last_comment, *(comment.id for comment in comments)])
            row.save()

    def report(self, *, has_backlog: bool) -> None:
        """Bring the comment up to date, and say when to come again."""
        row, now = self.row, timezone.now()
        task = issue_tasks.task_of(row)
        plan = issue_tasks.plan_of(task)
        body = status_comment.text(row, task, plan)
        if has_backlog and status_comment.can_wait(row, task):
            body = row.said
        elif (row.is_followed or body != row.said) and (row.state != State.NEW or row.problem):
            advice = f" {self.forge.UNSEEN_WRITERS}" if row.state == State.REFUSED else ""
            status_comment.publish(self.forge, row, self.comments, f"{body}\n\n{advice}".strip())
        row.said, row.asked = body, status_comment.open_question(row, plan)
        # No list shows a change to these: a blocker that has no task, an issue without the label, or a quick reply.
        is_unlisted = row.asked or not row.listed_at or any("://" in need for need in row.dependencies)
        if abs(now - self.issue.updated_at) < SAME_SECOND:
            row.visit_at = now + SAME_SECOND
        else:
            row.visit_at = now + AGAIN if row.problem or (row.is_followed and is_unlisted) else None
        row.pages = self.forge.api.pages if row.is_followed else {}
        with self.lease.guard():
            row.save()

    def _labelling(self) -> Act | None:
        issue = self.issue
        if not (self.label and issue.is_open and issue.has_label(self.label)):
            return None
        return self.forge.labelling(issue, self.label) or Act("", issue.updated_at)  # an import may leave no event

    def _reason_to_cancel(self) -> str:
        """A label that has been deleted or renamed is a mistake in the set-up, and cancels nothing."""
        row, issue = self.row, self.issue
        if not row.is_followed:
            return ""
        if not issue.is_open:
            return "Its issue was closed."
        if not row.label or issue.has_label(row.label) or issue.has_label(self.label):
            return ""
        return "Its issue's label was removed." if facts.is_among(row.label, self.forge.labels()) else ""

    def _is_merged(self) -> bool:
        """The merge may have closed the issue before Tendril has heard of it."""
        return bool(self.task and self.task.pr and self.forge.pull(self.task.pr).merged_at)

    def _is_after_consent(self, edit: Act, consent: Consent | None) -> bool:
        """Within one second the order is unknown, so an edit that is certain counts as after a labelling."""
        if not consent:
            assert self.row.taken_at
            return edit.at >= self.row.taken_at
        return edit.at > consent.at or (edit.at == consent.at and bool(consent.label) and not edit.is_guess)

    def _writers_comments(self) -> list[Comment]:
        forge, found = self.forge, []
        for comment in self.comments:
            if comment.is_private or comment.is_doubted or status_comment.is_own(forge, comment):
                continue
            if forge.may_write(comment.author) and (body := _visible(comment.body)):
                found.append(comment._replace(author=f"{forge.site.kind}:{comment.author}", body=body))
        return found

    def _hold(self, consent: Consent | None) -> None:
        """Its task keeps the text that was labelled."""
        labelling, is_open = self._labelling(), self.task and self.task.status not in CLOSED
        with self.lease.guard():
            if self.task and is_open:
                issue_tasks.change(self.task, hitl=True, note=status_comment.OF_ISSUES[State.EDITED])
            self._note(consent, labelling)
            self.row.state = State.EDITED if is_open else State.OUTDATED
            self.row.save()

    def _end(self, labelling: Act | None, reason_to_cancel: str = "", state: str = State.ENDED) -> None:
        with self.lease.guard():
            if reason_to_cancel and self.row.is_followed:
                issue_tasks.cancel(self.task, reason_to_cancel)
            issue_tasks.revisit_dependents(self.row.task)
            self._note(None, labelling)
            self.row.state = state
            self.row.save()

    def _note(self, consent: Consent | None, labelling: Act | None) -> None:
        if consent:
            self.row.label, self.row.taken_at = consent
        if labelling:
            self.row.labelling = labelling.id


def visit(lease: Lease[Tracker], forge: Forge, row: Issue, label: str, *, has_backlog: bool) -> None:
    forge.api.start_afresh(row.pages)
    issue = forge.issue(row.number)
    if not issue or row.forge_id not in (None, issue.id):
        _forget(lease, forge, row)
        return
    this = Visit(lease, forge, row, issue, label)
    try:
        this.follow()
    except (Invalid, Refused) as error:  # such as a circle of links, or a closing that is refused: the comment says so
        row.refresh_from_db()
        row.forge_id, row.url, row.problem = issue.id, issue.url, str(error)
    this.report(has_backlog=has_backlog)


def _forget(lease: Lease[Tracker], forge: Forge, row: Issue) -> None:
    access.require_sight(forge, row.repository.base_branch)  # a token that has lost its access gets 404 as well
    with lease.guard():
        issue_tasks.cancel(issue_tasks.task_of(row) if row.task else None, "Its issue has been deleted or moved.")
        issue_tasks.revisit_dependents(row.task)
        row.delete()


def _visible(markdown: str) -> str:
    _require_short(markdown)
    return visible_text.of(markdown)


def _description(url: str, body: str, comments: list[Comment]) -> str:
    parts = [body, *(f"## Comment from {comment.author}\n\n{comment.body}" for comment in comments), f"From {url}"]
    return _require_short("\n\n".join(filter(None, parts)))


def _require_short(text: str) -> str:
    if len(text) > MOST_CHARS:
        raise Invalid("ISSUE_TOO_LONG", f"Its text and comments are over {MOST_CHARS:,} characters.", "Shorten them.")
    return text
