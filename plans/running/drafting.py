"""Read-only runs, in which an agent writes a plan out or proposes tasks for it."""

from django.utils import timezone
from pydantic import ValidationError

from plans import editing
from plans.drafting.documents import Document, Graph, Outline, problems, read_reply
from plans.lifecycle import update
from plans.models import Proposal
from plans.running import lineup, prompts, turns
from plans.running.active import ActiveRun, Ended
from plans.runs import Ending

TRIES = 2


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


def _ask(active: ActiveRun, instruction: str, shape: type[Document]) -> Document:
    def prompt(_remembers: bool) -> str:
        return prompts.for_document(active.plan, active.base.config, instruction, shape, feedback=active.run.feedback)

    lineup.choose_author(active)
    with active.borrow_checkout(active.base.commit) as checkout:
        while active.run.attempt < TRIES:
            result = turns.take_turn(active, checkout, prompt, read_only=True)
            turns.conclude(active, result)
            try:
                document = read_reply(result.answer, shape)
            except ValidationError as error:
                lineup.count_attempt(active, feedback=problems(error))
                active.log.say(f"The reply cannot be used: {active.run.feedback}")
            else:
                active.update_plan(session=None)  # the work starts a conversation of its own, in which it may write
                return document
    raise Ended("BAD_AGENT_OUTPUT", f"The agent's reply could not be used, twice: {active.run.feedback}")
