"""GitHub, and GitHub Enterprise."""

from datetime import datetime
from urllib.parse import quote

from pydantic import AliasPath, BaseModel, Field

from plans.forges import facts, github_checks
from plans.forges.api import Api, Costs, Text
from plans.forges.errors import Refused, unless_refused
from plans.forges.facts import Act, Thread, Verdict
from plans.forges.github_style import Comment, Commit, GitHubStyle, Label, Login, Message, Pull, Reference, Review

VERDICTS = {
    "APPROVED": Verdict.APPROVED,
    "CHANGES_REQUESTED": Verdict.CHANGES_REQUESTED,
    "DISMISSED": Verdict.DISMISSED,
}
# The REST API does not say who edited an issue's text. GitHub keeps its last 100 versions.
EDITS = """query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) {
    issue(number: $number) { userContentEdits(first: 100) { nodes { editedAt editor { login } } } }
  }
}"""


class LineComment(BaseModel):
    pull_request_review_id: int | None = None
    body: Text = ""
    path: Text = ""
    line: int | None = None


class Event(BaseModel):
    id: int
    event: str
    actor: Login = ""
    created_at: datetime
    label: Label | None = None


class Edit(BaseModel):
    at: datetime = Field(alias="editedAt")
    editor: Login = ""


class Edits(BaseModel):
    errors: list[Message] = []
    nodes: list[Edit] | None = Field(
        None, validation_alias=AliasPath("data", "repository", "issue", "userContentEdits", "nodes")
    )


class GitHub(GitHubStyle):
    # It allows 5,000 requests an hour, not counting the unchanged; 900 a minute in all; and 500 creations an hour.
    COSTS = Costs(request=1.5, unchanged=0.5, creation=9)
    # The next version drops `merge_commit_sha`, and older Enterprise servers refuse it.
    HEADERS = {"accept": "application/vnd.github+json", "x-github-api-version": "2022-11-28"}
    BLOCKERS = "dependencies/blocked_by"

    def __init__(self, api: Api, name: str) -> None:
        super().__init__(api, name)
        self._writers: dict[str, bool] = {"": False}  # for one poll, which visits many issues

    def may_write(self, login: str) -> bool:
        """`author_association` would not do: a member or a collaborator may have read access alone."""
        if login not in self._writers:
            self._writers[login] = self.has_write_permission(login)
        return self._writers[login]

    def tip(self, branch: str) -> str | None:
        with unless_refused(404):
            return self.api.get(Reference, self.at(f"git/ref/heads/{quote(branch)}")).object.sha
        return None

    def messages_between(self, start: str, end: str) -> list[str]:
        return [each.commit.message for each in self.every(Commit, f"compare/{start}...{end}", inside="commits")]

    def checks(self, commit: str) -> list[facts.Check]:
        return github_checks.on(self, commit)

    def pulls_from(self, head: str) -> list[facts.PullRequest]:
        listed = self.every(Pull, "pulls", head=f"{self.name.partition('/')[0]}:{head}", state="all")
        return [pull.as_fact() for pull in listed if pull.head.ref == head]

    def reviews(self, pr: facts.PullRequest) -> list[facts.Review]:
        listed = (each for each in self.every(Review, f"pulls/{pr.number}/reviews") if each.state in VERDICTS)
        return [each.as_fact(VERDICTS[each.state]) for each in listed]

    def remarks(self, pr: facts.PullRequest, review: facts.Review) -> list[facts.Remark]:
        listed = self.every(LineComment, f"pulls/{pr.number}/comments")
        return [facts.Remark(c.body, c.path, c.line) for c in listed if c.pull_request_review_id == review.id]

    def comments(self, thread: Thread) -> list[facts.Comment]:
        return [comment.as_fact() for comment in self.every(Comment, f"issues/{thread.number}/comments")]

    def labelling(self, issue: facts.Issue, label: str) -> Act | None:
        added = self._events(issue, "labeled")
        acts = ((each.label.name, Act(each.actor, each.created_at, each.id)) for each in added if each.label)
        return facts.last_labelling(label, acts)

    def edits(self, issue: facts.Issue) -> list[Act]:
        owner, _, name = self.name.partition("/")
        url = f"{self.site.api.removesuffix('/v3')}/graphql"
        reply = self.api.ask_graphql(Edits, url, EDITS, owner=owner, name=name, number=issue.number)
        if reply.nodes is None:
            causes = " ".join(error.message for error in reply.errors)
            raise Refused(self.site, 403, f"GitHub does not say who has edited {issue.url}. {causes}")
        renamings = [Act(event.actor, event.created_at) for event in self._events(issue, "renamed")]
        return [*renamings, *(Act(edit.editor, edit.at) for edit in reply.nodes)]

    def _events(self, issue: facts.Issue, kind: str) -> list[Event]:
        return [each for each in self.every(Event, f"issues/{issue.number}/events") if each.event == kind]
