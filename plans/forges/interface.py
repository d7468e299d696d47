"""What Tendril asks of a forge, about one repository. `tests/landing/forges` holds every adapter to it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import ClassVar

from plans.forges.api import Api, Costs
from plans.forges.errors import Outage, Refused
from plans.forges.facts import Act, Blocker, Check, Comment, Issue, PullRequest, Remark, Result, Review, Thread


class Forge(ABC):
    COSTS: ClassVar[Costs]
    HEADERS: ClassVar[Mapping[str, str]] = {}
    RECORDS_EDITS = True  # of an issue's text, in its API
    PULL_SIGN = "#"  # before a pull request's number, in text
    UNSEEN_WRITERS = ""  # what to do if somebody who may write is not recognised

    def __init__(self, api: Api, name: str) -> None:
        self.api, self.name, self.site = api, name, api.site
        self.unreadable = ""  # a sentence, once `checks` has had to leave some out

    # People

    @abstractmethod
    def me(self) -> str:
        """The login of the token's account."""

    @abstractmethod
    def may_write(self, login: str) -> bool:
        """Whether they may push to the repository. In doubt, they may not."""

    # Branches and commits

    @abstractmethod
    def tip(self, branch: str) -> str | None: ...

    @abstractmethod
    def messages_between(self, start: str, end: str) -> list[str]:
        """Those of the commits that `end` has and `start` lacks."""

    @abstractmethod
    def checks(self, commit: str) -> list[Check]:
        """The latest result of each."""

    @abstractmethod
    def set_status(self, commit: str, name: str, result: Result, description: str, url: str) -> None: ...

    def log_of(self, check: Check) -> str:
        with suppress(Refused, Outage):  # logs expire, and the token need not be allowed to read them
            return self.api.end_of(check.log_path) if check.log_path else ""
        return ""

    # Pull requests

    @abstractmethod
    def pull(self, number: int) -> PullRequest: ...

    @abstractmethod
    def pulls_from(self, head: str) -> list[PullRequest]:
        """Those from this repository's own branch that are open, or have ended lately."""

    @abstractmethod
    def open_pull(self, head: str, base: str, title: str, body: str) -> PullRequest: ...

    @abstractmethod
    def edit_pull(self, number: int, *, body: str = "", base: str = "", is_open: bool | None = None) -> PullRequest:
        """Change what is given."""

    @abstractmethod
    def reviews(self, pr: PullRequest) -> list[Review]:
        """Anybody's, oldest first. Those that only comment are left out."""

    @abstractmethod
    def remarks(self, pr: PullRequest, review: Review) -> list[Remark]:
        """The reviewer's own comments. Replies to those may be anybody's."""

    # Comments

    @abstractmethod
    def comments(self, thread: Thread) -> list[Comment]:
        """Oldest first."""

    @abstractmethod
    def add_comment(self, thread: Thread, body: str) -> None: ...

    @abstractmethod
    def edit_comment(self, thread: Thread, comment: int, body: str) -> None: ...

    # Issues

    @abstractmethod
    def labels(self) -> list[str]: ...

    @abstractmethod
    def labelled(self, label: str) -> dict[int, datetime]:
        """The open issues that have it, each with the time of its last change."""

    @abstractmethod
    def issue(self, number: int) -> Issue | None:
        """None if it has been deleted, or is a pull request."""

    @abstractmethod
    def labelling(self, issue: Issue, label: str) -> Act | None:
        """The last time that the label was put on it."""

    @abstractmethod
    def edits(self, issue: Issue) -> list[Act]:
        """Of its title and text. A forge that keeps no record guesses the last that there may have been."""

    def changed_issues(self, since: datetime | None) -> list[Issue]:
        """The open ones, labelled or not. Only a forge without `RECORDS_EDITS` is asked."""
        raise NotImplementedError

    @abstractmethod
    def blockers(self, issue: Issue) -> list[Blocker]: ...

    @abstractmethod
    def close_issue(self, number: int) -> None: ...
