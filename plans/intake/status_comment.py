"""Tendril's one comment on an issue. Anybody may read it, so it has no logs, and none of a plan's own reasons."""

from django.conf import settings

from plans.forges.facts import Comment, Thread
from plans.forges.inert_text import block, inert
from plans.forges.interface import Forge
from plans.intake.models import Issue
from plans.models import Plan
from plans.standing import Standing, Waiting
from tasks.models import CLOSED, Status, Task
from tendril.core.admin.display import url_of

MARK = "<!-- tendril status -->"
QUOTED_CHARS = 6000
LABEL_AGAIN = "Somebody with write access can remove the label and add it again."
OF_ISSUES: dict[str, str] = {
    Issue.State.REFUSED: f"Not taken: whoever added the label has no write access. {LABEL_AGAIN}",
    Issue.State.EDITED: f"On hold: somebody without write access may have edited it since it was taken. {LABEL_AGAIN}",
    Issue.State.OUTDATED: f"Not taken: it may have been edited without write access since the labelling. {LABEL_AGAIN}",
}
OF_PLANS: dict[str, str] = {
    Standing.RUNNING: "An agent is working on it.",
    Standing.VERIFIED: "It has passed the gates.",
    Standing.HELD: "It has passed the gates, and waits for a person.",
    Standing.QUEUED: "It has passed the gates, and is on its way.",
    Standing.PR_OPEN: "Its pull request is open.",
}


def text(row: Issue, task: Task | None, plan: Plan | None) -> str:
    parts = [MARK, f"**Tendril:** {_state(row, task, plan)}"]
    if question := open_question(row, plan):
        parts += [block(question, QUOTED_CHARS), "The next comment from somebody with write access answers it."]
    if row.problem:
        parts.append(block(row.problem, QUOTED_CHARS))
    if task:
        links = [f"[Task]({settings.TENDRIL_URL}{url_of(task)})"]
        links += [f"[Plan]({settings.TENDRIL_URL}{url_of(plan)})"] if plan else []
        links += [f"[Pull request]({task.pr_url})"] if task.pr_url else []
        parts.append(" · ".join(links))
    if gates := plan and (plan.verification or {}).get("gates"):
        results = (f"{gate['name']}: {'passed' if gate['success'] else 'not passed'}" for gate in gates)
        parts.append(block("\n".join(results), QUOTED_CHARS))
    return "\n\n".join(parts)


def can_wait(row: Issue, task: Task | None) -> bool:
    """It would only say that the task is queued, at several times the cost of taking another issue."""
    is_queued = task is not None and task.status == Status.PENDING and not task.hitl
    return is_queued and row.state == Issue.State.TAKEN and not row.said and not row.problem


def open_question(row: Issue, plan: Plan | None) -> str:
    return plan.question if plan and row.state == Issue.State.TAKEN else ""


def is_own(forge: Forge, comment: Comment) -> bool:
    """The token may be a person's, whose other comments count as theirs."""
    return comment.body.startswith(MARK) and comment.author == forge.me()


def publish(forge: Forge, row: Issue, comments: list[Comment], body: str) -> None:
    thread = Thread("issue", row.number)
    own = next((comment for comment in comments if is_own(forge, comment)), None)
    if not own:
        forge.add_comment(thread, body)
    elif own.body.split() != body.split():
        forge.edit_comment(thread, own.id, body)


def _state(row: Issue, task: Task | None, plan: Plan | None) -> str:
    is_let_go = row.state == Issue.State.EDITED and task and not task.hitl  # by a person, with the text as it was
    if row.state in OF_ISSUES and not is_let_go:
        return OF_ISSUES[row.state]
    if not task and row.problem:
        return "Not taken."
    if not task or task.status == Status.CANCELLED:
        return "Cancelled. To start it again, add the label afresh."
    if task.status in CLOSED:
        return f"Landed as {inert(task.merge_commit)}." if task.merge_commit else "Done."
    if task.hitl:
        return "It waits for a person in Tendril."
    if task.status == Status.PENDING or not plan:
        return "Queued behind the issues that block it." if row.dependencies else "Queued."
    if plan.waiting == Waiting.QUESTION:
        return "The agent has a question."
    return OF_PLANS.get(plan.standing, "It has stopped, and needs a person in Tendril.")
