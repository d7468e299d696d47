"""The parts of GitHub's replies that Tendril reads. githubkit's own models refuse what older servers send."""

from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, BeforeValidator

Text = Annotated[str, BeforeValidator(lambda value: (value or "").replace("\0", ""))]


class User(BaseModel):
    login: str


class Branch(BaseModel):
    ref: str
    sha: str


class PullRequest(BaseModel):
    number: int
    html_url: str
    state: str
    body: Text = ""
    head: Branch
    base: Branch
    created_at: datetime
    merged_at: datetime | None = None
    merge_commit_sha: Text = ""
    mergeable: bool | None = None  # unknown until GitHub has tried

    @property
    def is_open(self) -> bool:
        return self.state == "open"

    @property
    def landed_commit(self) -> str:
        return self.merge_commit_sha or self.head.sha


class Message(BaseModel):
    message: Text = ""


class Commit(BaseModel):
    commit: Message


class Reference(BaseModel):
    ref: str


class Review(BaseModel):
    id: int
    user: User | None = None  # a deleted account
    state: str
    body: Text = ""
    commit_id: Text = ""


class Comment(BaseModel):
    pull_request_review_id: int | None = None
    body: Text = ""
    path: Text = ""
    line: int | None = None


class Permission(BaseModel):
    permission: str


class Output(BaseModel):
    title: Text = ""
    summary: Text = ""
    text: Text = ""


class App(BaseModel):
    slug: Text = ""


class CheckRun(BaseModel):
    id: int
    name: Text
    conclusion: Text = ""  # none while it runs
    output: Output = Output()
    app: App | None = None


class CommitStatus(BaseModel):
    context: Text
    state: str
    description: Text = ""
