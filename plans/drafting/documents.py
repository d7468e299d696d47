"""The shapes in which an agent hands back a written-out plan, or a graph of tasks."""

import re
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError, model_validator

from plans.editing import MAX_TITLE

MAX_TASKS = 200
NO_NUL = r"^[^\x00]*$"

Document = TypeVar("Document", bound=BaseModel)
Title = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_TITLE, pattern=NO_NUL)]
Item = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000, pattern=NO_NUL)]
Prose = Annotated[str, StringConstraints(strip_whitespace=True, max_length=50_000, pattern=NO_NUL)]
Key = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,39}$")]


class Outline(BaseModel):
    title: Title
    summary: Prose = Field(description="What is to change and why, in Markdown")
    steps: list[Item] = Field(min_length=1, max_length=100)
    acceptance_criteria: list[Item] = Field(min_length=1, max_length=100)

    def as_markdown(self) -> str:
        steps = "\n".join(f"{number}. {step}" for number, step in enumerate(self.steps, start=1))
        return f"{self.summary}\n\n## Steps\n\n{steps}\n\n{criteria_as_markdown(self.acceptance_criteria)}".lstrip()


class ProposedTask(BaseModel):
    model_config = ConfigDict(extra="forbid")  # or a misnamed `depends_on` would silently lose the order

    key: Key = Field(description="A short name, unique in this reply")
    title: Title
    description: Prose = ""
    acceptance_criteria: list[Item] = Field(default=[], max_length=100)
    depends_on: list[Key] = Field(default=[], max_length=MAX_TASKS, description="Keys of tasks that must merge first")


class Graph(BaseModel):
    tasks: list[ProposedTask] = Field(min_length=1, max_length=MAX_TASKS)

    @model_validator(mode="after")
    def _can_be_worked(self) -> Self:
        needs: dict[str, list[str]] = {}
        for task in self.tasks:
            if task.key in needs:
                raise ValueError(f"two tasks have the key {task.key!r}")
            needs[task.key] = task.depends_on
        for key, others in needs.items():
            if unknown := [other for other in others if other not in needs]:
                raise ValueError(f"{key!r} depends on {unknown[0]!r}, which is no task's key")
        try:
            TopologicalSorter(needs).prepare()
        except CycleError as error:
            raise ValueError(f"the dependencies form a cycle: {' -> '.join(error.args[1])}") from None
        return self


def criteria_as_markdown(criteria: list[str]) -> str:
    return "## Acceptance criteria\n\n" + "".join(f"- {item}\n" for item in criteria) if criteria else ""


def read_reply(answer: str, shape: type[Document]) -> Document:
    """Find the JSON object among an agent's words: in its last fenced block, or else between the outermost braces."""
    fenced = re.findall(r"^```(?:json)?[ \t]*\r?\n(\s*\{.*?)^```", answer, re.MULTILINE | re.DOTALL)
    return shape.model_validate_json(fenced[-1] if fenced else answer[answer.find("{") : answer.rfind("}") + 1])


def problems(error: ValidationError) -> str:
    def describe(place: tuple[int | str, ...], message: str) -> str:
        return f"{'.'.join(map(str, place))}: {message}" if place else message

    return "; ".join(describe(item["loc"], item["msg"].removeprefix("Value error, ")) for item in error.errors()[:10])
