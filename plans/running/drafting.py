"""Read-only runs, in which an agent writes a plan out or proposes tasks for it."""

import re
from typing import TypeVar

from django.utils import timezone
from pydantic import BaseModel, ValidationError

from plans import editing
from plans.drafting.documents import Graph, Outline, problems
from plans.lifecycle import update
from plans.models import Proposal
from plans.running import prompts, turns
from plans.running.active import ActiveRun, Ended
from plans.runs import Ending

TRIES = 2
Document = TypeVar("Document", bound=BaseModel)


def draft(active: ActiveRun) -> Ending:
    outline, plan = _ask(active, prompts.DRAFTING, Outline), active.plan
    with active.lease.guard():
        editing.keep_revision(plan, plan.agent)
        update(plan, title=outline.title, description=outline.as_markdown())
    return Ending()


def split(active: ActiveRun) -> Ending:
    tasks = _ask(active, prompts.SPLITTING, Graph).model_dump()["tasks"]
    with active.lease.guard():
        fresh = {"tasks": tasks, "created_at": timezone.now(), "approved_at": None}
        Proposal.objects.update_or_create(plan=active.plan, defaults=fresh)
    return Ending()


def read_reply(answer: str, shape: type[Document]) -> Document:
    """Find the JSON object among an agent's words: in its last fenced block, or else between the outermost braces."""
    fenced = re.findall(r"^```(?:json)?[ \t]*\r?\n(\s*\{.*?)^```", answer, re.MULTILINE | re.DOTALL)
    return shape.model_validate_json(fenced[-1] if fenced else answer[answer.find("{") : answer.rfind("}") + 1])


def _ask(active: ActiveRun, instruction: str, shape: type[Document]) -> Document:
    def prompt(_remembers: bool) -> str:
        return prompts.for_document(active.plan, instruction, shape, feedback=active.run.feedback)

    turns.wait_unless_allowed(active)
    with active.borrow_checkout(active.base.commit) as checkout:
        while active.run.attempt < TRIES:
            result = turns.take_turn(active, checkout, prompt, read_only=True)
            turns.conclude(active, result)
            try:
                document = read_reply(result.answer, shape)
            except ValidationError as error:
                turns.count_turn(active, feedback=problems(error))
                active.log.say(f"The reply cannot be used: {active.run.feedback}")
            else:
                active.update_plan(session=None)  # the work starts a conversation of its own, in which it may write
                return document
    raise Ended("BAD_AGENT_OUTPUT", f"The agent's reply could not be used, twice: {active.run.feedback}")
