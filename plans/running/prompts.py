"""Everything that Tendril says to an agent."""

import json
import re
from collections.abc import Sequence

from pydantic import BaseModel

from plans.models import Plan
from worktrees.config import Config

DIFF_CHARS = 60_000
QUESTION_CHARS = 4000
QUESTION_MARK = "TENDRIL-QUESTION:"
ASKING = (
    "Nobody is watching, so decide small things yourself. If you truly cannot go on without a person's decision, "
    f"end your reply with a line that starts with {QUESTION_MARK} followed by your question."
)
WORKING = (
    "Work in the current folder, which is a git worktree of its own. Committing is optional; do not push. "
    "Your result is checked in a clean checkout, so nothing may depend on ignored files. "
    "Do not weaken or skip existing tests, or change how they are run, unless the task asks for that."
)
READING = "Read the repository in the current folder. It is read-only: change nothing, and do not do the work itself."
DRAFTING = "Turn the idea above into a plan that another coding agent can carry out without further questions."
SPLITTING = (
    "Split the work above into small tasks. Each must pass the repository's checks once those that it depends on are "
    "merged, and is given to an agent that sees nothing but that task. Add a dependency only where one task needs "
    "another's change, since the others are worked side by side."
)


def for_work(plan: Plan, config: Config, *, diff: str, feedback: str) -> str:
    commands = [f"- {name}: {gate.run}" for name, gate in config.gates.items() if gate.run]
    shown = diff if len(diff) <= DIFF_CHARS else f"{diff[:DIFF_CHARS]}\n(cut; git shows the rest)"
    return _join(
        _task(plan),
        _section("How to work", _join(WORKING, ASKING)),
        _section("Checks that will be run", "\n".join(commands)),
        _section("The work so far, already on this branch", shown),
        _section("Merge conflicts", _conflicts(sorted({*plan.conflicts, *plan.conflicted}))),
        _section("What went wrong last time, and must be fixed", feedback),
        _comments(plan),
    )


def for_document(plan: Plan, instruction: str, shape: type[BaseModel], *, feedback: str) -> str:
    schema = json.dumps(shape.model_json_schema())
    reply = f"Reply with one JSON object, in a fenced json block, that follows this JSON Schema: {schema}"
    return _join(
        _task(plan),
        _section("What to do", _join(instruction, READING, reply, ASKING)),
        _section("Why your last reply could not be used", feedback),
        _comments(plan),
    )


def with_red_base(feedback: str, gates: Sequence[str]) -> str:
    return _join(
        feedback,
        f"{', '.join(gates)} fails without your change too. Unless the task is to mend that, leave alone what your "
        f"change did not cause, and end with a {QUESTION_MARK} line that asks what to do about it.",
    )


def with_objections(feedback: str, sentences: Sequence[str]) -> str:
    if not sentences:
        return feedback
    advice = "See to these files. Delete what is scratch; whatever stays as it is will wait for a person's decision."
    return _join(feedback, advice, "\n".join(f"- {sentence}" for sentence in sentences))


def with_broken_setup(feedback: str, failure: str) -> str:
    if failure in feedback:
        return feedback
    return _join(feedback, "The project's set-up passes without your change, but fails with it.", failure)


def question_in(answer: str) -> str:
    asked = re.search(rf"^[*_`> ]*{QUESTION_MARK}[*_` ]*(.+)", answer, re.MULTILINE | re.DOTALL)
    return asked[1].strip()[:QUESTION_CHARS] if asked else ""


def _task(plan: Plan) -> str:
    return _join(f"# {plan.title}", plan.description)


def _conflicts(paths: Sequence[str]) -> str:
    if not paths:
        return ""
    files = "\n".join(f"- {path}" for path in paths)
    return (
        "The base branch has moved, and merging it in caused conflicts. Resolve them so that the intent of both sides "
        f"survives, and leave no conflict marker, in:\n{files}\n"
        "One without markers is binary, or was deleted or moved on one side: compare the parents of the merge commit."
    )


def _comments(plan: Plan) -> str:
    return _section("Comments from reviewers", "\n".join(f"- {note}" for note in plan.annotations.filter(is_open=True)))


def _section(heading: str, body: str) -> str:
    return f"## {heading}\n\n{body}" if body else ""


def _join(*parts: str) -> str:
    return "\n\n".join(part for part in parts if part)
