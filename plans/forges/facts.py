"""What Tendril knows of a forge's pull requests and issues, in the same terms for every forge."""

from collections.abc import Iterable
from datetime import datetime
from enum import StrEnum
from typing import Literal, NamedTuple


class PullRequest(NamedTuple):
    number: int
    url: str
    is_open: bool
    body: str
    head: str  # the branch
    head_commit: str  # for one that has ended, as it was then
    checked_commit: str  # the one that CI reports on: the head, or its trial merge
    base: str
    created_at: datetime
    merged_at: datetime | None
    landed_commit: str
    may_conflict: bool  # forges also say so of a draft, or while they are still trying the merge


class Verdict(StrEnum):
    APPROVED = "approved"
    CHANGES_REQUESTED = "changes requested"
    DISMISSED = "dismissed"


class Review(NamedTuple):
    id: int
    author: str
    verdict: Verdict
    commit: str = ""
    body: str = ""


class Remark(NamedTuple):
    text: str
    path: str = ""
    line: int | None = None


class Result(StrEnum):
    PASSED = "passed"  # or anything else that asks nothing of anybody
    RUNNING = "running"
    FAILED = "failed"
    CANCELLED = "cancelled"


class Check(NamedTuple):
    name: str
    result: Result
    output: str = ""
    log_path: str = ""  # in the API


class Thread(NamedTuple):
    """Where comments go. GitLab numbers the two kinds apart."""

    kind: Literal["pull", "issue"]
    number: int


class Comment(NamedTuple):
    id: int
    author: str
    body: str
    is_private: bool = False  # fewer people may read it than may read the issue
    is_doubted: bool = False  # somebody without write access may have rewritten it


class Issue(NamedTuple):
    id: int  # unique on its forge
    number: int
    url: str
    is_open: bool
    title: str
    body: str
    author: str
    labels: list[str]
    updated_at: datetime
    is_private: bool = False  # fewer people may read it than may read the repository
    may_have_comments: bool = True  # where the forge counts these two, that saves a request each
    may_have_blockers: bool = True

    def has_label(self, label: str) -> bool:
        return is_among(label, self.labels)


class Act(NamedTuple):
    """Somebody's labelling or edit of an issue. The actor is blank for a deleted account."""

    actor: str
    at: datetime
    id: int = 0
    is_guess: bool = False  # it may not have happened, and if it has, then no later than `at`


class Blocker(NamedTuple):
    url: str
    is_open: bool


def is_among(label: str, labels: list[str]) -> bool:
    return label.casefold() in map(str.casefold, labels)


def last_labelling(label: str, labellings: Iterable[tuple[str, Act]]) -> Act | None:
    """Each of `labellings` comes with the name of the label that it added."""
    acts = (act for name, act in labellings if is_among(label, [name]))
    return max(acts, key=lambda act: act.id, default=None)
