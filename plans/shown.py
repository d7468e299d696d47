"""What a person was shown of a plan, in a form that a page can send back with their decision."""

import hashlib

from plans import comments
from plans.models import Plan


def version(plan: Plan) -> str:
    """Changes with the plan's text, state and commit."""
    return f"{plan.moved_at.timestamp():.6f}"


def warnings_of(plan: Plan) -> str:
    """A digest of what Merge passes over, all of which can change while the commit stays."""
    open_comments = [comment.pk for comment in comments.open_on(plan)]
    warnings = (plan.protected_changes, plan.findings, plan.doubts, open_comments)
    return hashlib.sha256(repr(warnings).encode()).hexdigest()
