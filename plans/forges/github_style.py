"""What GitHub and Gitea, whose API is modelled on it, have in common."""

from abc import ABC
from datetime import datetime
from typing import Annotated, Any
from urllib.parse import quote

from pydantic import BaseModel, BeforeValidator

from plans.forges import facts
from plans.forges.api import Ignored, Shape, Text
from plans.forges.errors import unless_refused
from plans.forges.facts import Result, Thread
from plans.forges.interface import Forge

# A deleted account is null. The second form is how an account is kept in `Api.pages`.
Login = Annotated[Text, BeforeValidator(lambda user: user.get("login") if isinstance(user, dict) else user)]
STATES = {Result.PASSED: "success", Result.RUNNING: "pending", Result.FAILED: "failure"}
RESULTS = {state: result for result, state in STATES.items()} | {"error": Result.FAILED}


class Account(BaseModel):
    login: str


class Permission(BaseModel):
    permission: str


class Side(BaseModel):
    ref: Text
    sha: Text
    label: Text = ""
    repo_id: int | None = None


class Pull(BaseModel):
    number: int
    html_url: str
    state: str
    body: Text = ""
    head: Side
    base: Side
    created_at: datetime
    merged_at: datetime | None = None
    merge_commit_sha: Text = ""
    mergeable: bool | None = None

    def as_fact(self) -> facts.PullRequest:
        return facts.PullRequest(
            number=self.number,
            url=self.html_url,
            is_open=self.state == "open",
            body=self.body,
            head=self.head.ref,
            head_commit=self.head.sha,
            checked_commit=self.head.sha,
            base=self.base.ref,
            created_at=self.created_at,
            merged_at=self.merged_at,
            landed_commit=self.merge_commit_sha or self.head.sha,
            may_conflict=self.mergeable is False,
        )


class Review(BaseModel):
    id: int
    user: Login = ""
    state: str
    body: Text = ""
    commit_id: Text = ""

    def as_fact(self, verdict: facts.Verdict) -> facts.Review:
        return facts.Review(self.id, self.user, verdict, self.commit_id, self.body)


class Message(BaseModel):
    message: Text = ""


class Commit(BaseModel):
    commit: Message


class Object(BaseModel):
    sha: str


class Reference(BaseModel):
    ref: str
    object: Object


class Authored(BaseModel):
    user: Login = ""
    original_author: Text = ""  # Gitea gives what it migrates to the account that ran the migration

    @property
    def author(self) -> str:
        return "" if self.original_author else self.user


class Comment(Authored):
    id: int
    body: Text = ""
    created_at: datetime
    updated_at: datetime

    def as_fact(self) -> facts.Comment:
        return facts.Comment(self.id, self.author, self.body)


class Label(BaseModel):
    name: Text


class ListedIssue(BaseModel):
    number: int
    updated_at: datetime
    labels: list[Label] | None = None
    pull_request: Ignored | None = None

    @property
    def label_names(self) -> list[str]:
        return [label.name for label in self.labels or ()]


class Links(BaseModel):
    total_blocked_by: int


class Issue(ListedIssue, Authored):
    id: int
    html_url: str
    state: str
    title: Text
    body: Text = ""
    comments: int | None = None
    issue_dependencies_summary: Links | None = None

    def as_fact(self) -> facts.Issue:
        links = self.issue_dependencies_summary
        return facts.Issue(
            id=self.id,
            number=self.number,
            url=self.html_url,
            is_open=self.state == "open",
            title=self.title,
            body=self.body,
            author=self.author,
            labels=self.label_names,
            updated_at=self.updated_at,
            may_have_comments=self.comments != 0,
            may_have_blockers=not links or links.total_blocked_by > 0,
        )


class Blocker(BaseModel):
    html_url: str
    state: str


class GitHubStyle(Forge, ABC):
    BLOCKERS: str  # the path, under an issue's

    def at(self, path: str) -> str:
        return f"repos/{self.name}/{path}"

    def every(self, shape: type[Shape], path: str, **options: Any) -> list[Shape]:
        return self.api.all(shape, self.at(path), **options)

    def fact_of(self, pull: Pull) -> facts.PullRequest:
        return pull.as_fact()

    def me(self) -> str:
        return self.api.get(Account, "user").login

    def has_write_permission(self, login: str, *, optional: bool = False) -> bool:
        with unless_refused(404):
            path = self.at(f"collaborators/{quote(login, safe='')}/permission")
            return self.api.get(Permission, path, optional=optional).permission in ("owner", "admin", "write")
        return False

    def set_status(self, commit: str, name: str, result: Result, description: str, url: str) -> None:
        status = {"context": name, "state": STATES[result], "description": description, "target_url": url}
        self.api.write(Ignored, "POST", self.at(f"statuses/{commit}"), optional=True, **status)

    def pull(self, number: int) -> facts.PullRequest:
        return self.fact_of(self.api.get(Pull, self.at(f"pulls/{number}")))

    def open_pull(self, head: str, base: str, title: str, body: str) -> facts.PullRequest:
        fields: dict[str, Any] = {"head": head, "base": base, "title": title, "body": body}
        return self.fact_of(self.api.write(Pull, "POST", self.at("pulls"), **fields))

    def edit_pull(
        self, number: int, *, body: str = "", base: str = "", is_open: bool | None = None
    ) -> facts.PullRequest:
        given = {"body": body, "base": base, "state": {True: "open", False: "closed", None: ""}[is_open]}
        changes: dict[str, Any] = {name: value for name, value in given.items() if value}
        return self.fact_of(self.api.write(Pull, "PATCH", self.at(f"pulls/{number}"), **changes))

    def add_comment(self, thread: Thread, body: str) -> None:
        self.api.write(Ignored, "POST", self.at(f"issues/{thread.number}/comments"), body=body)

    def edit_comment(self, thread: Thread, comment: int, body: str) -> None:
        self.api.write(Ignored, "PATCH", self.at(f"issues/comments/{comment}"), body=body)

    def labels(self) -> list[str]:
        return [label.name for label in self.every(Label, "labels")]

    def labelled(self, label: str, **query: str) -> dict[int, datetime]:
        """Gitea lists every issue if the label is not the repository's own."""
        listed = self.every(ListedIssue, "issues", state="open", labels=label, **query)
        wanted = (each for each in listed if each.pull_request is None and facts.is_among(label, each.label_names))
        return {each.number: each.updated_at for each in wanted}

    def issue(self, number: int) -> facts.Issue | None:
        with unless_refused(404, 410):
            found = self.api.get(Issue, self.at(f"issues/{number}"))
            if found.pull_request is None and found.number == number:  # a transferred one redirects
                return found.as_fact()
        return None

    def blockers(self, issue: facts.Issue) -> list[facts.Blocker]:
        with unless_refused(404):  # the server has no such links, or they are turned off
            listed = self.every(Blocker, f"issues/{issue.number}/{self.BLOCKERS}")
            return [facts.Blocker(each.html_url, each.state == "open") for each in listed]
        return []

    def close_issue(self, number: int) -> None:
        self.api.write(Ignored, "PATCH", self.at(f"issues/{number}"), state="closed")
