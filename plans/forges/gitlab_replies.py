"""The parts of GitLab's replies that Tendril reads."""

from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, BeforeValidator

from plans.forges.api import Text

# A deleted account may be null. The second form is how an account is kept in `Api.pages`.
Login = Annotated[Text, BeforeValidator(lambda user: user.get("username") if isinstance(user, dict) else user)]


class Account(BaseModel):
    id: int
    username: str


class Member(BaseModel):
    access_level: int
    state: str = "active"


class Commit(BaseModel):
    id: str
    message: Text = ""
    parent_ids: list[str] = []


class Branch(BaseModel):
    commit: Commit


class Status(BaseModel):
    id: int
    name: Text
    status: str
    description: Text = ""
    allow_failure: bool = False


class Pipeline(BaseModel):
    sha: str
    ref: Text = ""


class MergeRequest(BaseModel):
    iid: int
    web_url: str
    state: str
    description: Text = ""
    source_branch: str
    target_branch: str
    source_project_id: int | None = None
    target_project_id: int | None = None
    sha: Text = ""  # none until GitLab has prepared a new one
    created_at: datetime
    updated_at: datetime
    merged_at: datetime | None = None
    merge_commit_sha: Text = ""
    squash_commit_sha: Text = ""
    has_conflicts: bool = False
    head_pipeline: Pipeline | None = None


class Version(BaseModel):
    head_commit_sha: Text
    created_at: datetime


class Approver(BaseModel):
    user: Login


class Approvals(BaseModel):
    approved_by: list[Approver] = []


class Reviewer(BaseModel):
    user: Login
    state: str


class Position(BaseModel):
    new_path: Text = ""
    new_line: int | None = None


class Authored(BaseModel):
    author: Login = ""
    imported: bool = False  # an import may give a stranger's words to the account that ran it

    @property
    def known_author(self) -> str:
        return "" if self.imported else self.author


class Note(Authored):
    id: int
    body: Text = ""
    created_at: datetime
    system: bool = False
    internal: bool | None = None
    resolved: bool | None = None
    position: Position | None = None


class Discussion(BaseModel):
    notes: list[Note]


class Label(BaseModel):
    name: Text


class LabelEvent(BaseModel):
    id: int
    user: Login = ""
    action: str
    created_at: datetime
    label: Label | None = None


class ListedIssue(BaseModel):
    iid: int
    updated_at: datetime
    labels: list[Text] = []


class Issue(ListedIssue, Authored):
    id: int
    web_url: str
    state: str
    title: Text
    description: Text = ""
    confidential: bool = False


class Link(BaseModel):
    web_url: str
    state: str
    link_type: Text = ""
