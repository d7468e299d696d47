"""A plan's comments, once they are made. An open one is one that no agent has worked on yet."""

from django.utils import timezone

from plans.lifecycle import announce, changing
from plans.models import Annotation, Plan
from tendril import wording
from tendril.core.errors import Conflict, Forbidden, Invalid, NotFound


def open_on(plan: Plan) -> list[Annotation]:
    """A list of plans can prefetch their `annotations`."""
    return [comment for comment in plan.annotations.all() if comment.is_open]


def notice(plan: Plan) -> str:
    count = len(open_on(plan))
    return wording.open_comments(count) if count else ""


def edit(plan: Plan, comment_id: int, actor: str, text: str, *, is_admin: bool, was: str | None = None) -> Annotation:
    """`was` is the text that the person saw."""
    with changing(plan):
        comment = _own(plan, comment_id, actor, is_admin)
        if comment.text == text:  # asking twice is no mistake
            return comment
        _require_unchanged(comment, was)
        if not comment.is_open or _is_being_worked_on(comment):
            raise Invalid("COMMENT_ALREADY_READ", "The agent has read this comment.", "Add a new one to correct it.")
        comment.text, comment.edited_at = text, timezone.now()
        comment.save(update_fields=("text", "edited_at"))
        announce(plan, "comment_edited", actor)
        return comment


def delete(plan: Plan, comment_id: int, actor: str, *, is_admin: bool, was: str | None = None) -> None:
    with changing(plan):
        comment = _own(plan, comment_id, actor, is_admin)
        _require_unchanged(comment, was)
        if _is_being_worked_on(comment):
            detail = "The agent is working on this comment."
            raise Invalid("COMMENT_ALREADY_READ", detail, "Add a new one to take it back, or stop the run first.")
        comment.delete()
        announce(plan, "comment_deleted", actor)


def _own(plan: Plan, comment_id: int, actor: str, is_admin: bool) -> Annotation:
    if not (comment := plan.annotations.filter(pk=comment_id).first()):
        raise NotFound("COMMENT_NOT_FOUND", "The plan has no such comment.", "It may have been deleted.")
    if comment.author != actor and not is_admin:
        raise Forbidden("NOT_YOUR_COMMENT", f"The comment is {comment.author}'s.", "Only an admin changes another's.")
    return comment


def _require_unchanged(comment: Annotation, was: str | None) -> None:
    if was is not None and was != comment.text:
        raise Conflict("COMMENT_CHANGED", "The comment has been edited meanwhile.", "Read it again.")


def _is_being_worked_on(comment: Annotation) -> bool:
    return comment.is_open and comment.plan.runs.live().filter(last_comment__gte=comment.pk).exists()
