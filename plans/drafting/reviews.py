"""The shape of a reviewer's reply."""

import re
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, StringConstraints, model_validator

from plans.drafting.documents import NO_NUL, Prose, read_reply

MAX_COMMENTS = 200
VERDICT = re.compile(r'"verdict"\s*:\s*"(\w+)"')


class Comment(BaseModel):
    path: Annotated[str, StringConstraints(max_length=4096, pattern=NO_NUL)] | None = None
    line: int | None = Field(default=None, ge=0, le=2**31 - 1, description="In the file as the change leaves it")
    text: Annotated[Prose, Field(min_length=1)]


class Reply(BaseModel):
    verdict: Literal["approve", "changes", "unsure"]
    summary: Prose = ""
    comments: list[Comment] = Field(default=[], max_length=MAX_COMMENTS)

    @model_validator(mode="after")
    def _says_what_to_change(self) -> Self:
        if self.verdict == "changes" and not (self.summary or self.comments):
            raise ValueError("it asks for changes and names none")
        return self


def read_review(answer: str) -> Reply:
    """Raises ValueError. With two verdicts one may be a quotation from the change, so neither counts."""
    if len(set(VERDICT.findall(answer))) > 1:
        raise ValueError("it holds more than one verdict")
    return read_reply(answer, Reply)
