"""Gitea, and Forgejo, which has the same API."""

import itertools
from collections.abc import Iterator
from datetime import datetime
from typing import Any
from urllib.parse import quote

from pydantic import BaseModel

from plans.forges import facts, github_style
from plans.forges.api import MOST_ENTRIES, Api, Costs, Ignored, Shape, Text
from plans.forges.errors import unless_refused
from plans.forges.facts import Act, Result, Thread, Verdict
from plans.forges.github_style import (
    RESULTS,
    Account,
    Comment,
    Commit,
    GitHubStyle,
    Issue,
    Label,
    Login,
    Pull,
    Reference,
)

LIMIT = "50"  # entries on a page: the most that a server gives by default
VERDICTS = {"APPROVED": Verdict.APPROVED, "REQUEST_CHANGES": Verdict.CHANGES_REQUESTED}


class Team(BaseModel):
    id: int
    units_map: dict[str, str] | None = None

    @property
    def may_push(self) -> bool:
        return self.may_change("repo.code")

    def may_change(self, unit: str) -> bool:
        return (self.units_map or {}).get(unit) in ("write", "admin", "owner")


class Review(github_style.Review):
    dismissed: bool = False
    official: bool = False


class LineComment(BaseModel):
    user: Login = ""
    body: Text = ""
    path: Text = ""
    position: int = 0  # the line, in spite of its name


class Status(BaseModel):
    context: Text
    status: str
    description: Text = ""
    target_url: Text = ""


class Event(BaseModel):
    id: int
    type: str
    user: Login = ""
    body: Text = ""
    created_at: datetime
    label: Label | None = None


class Gitea(GitHubStyle):
    COSTS = Costs(request=0.2, unchanged=0.2, creation=0.3)  # it has no limit; this keeps a small server at ease
    RECORDS_EDITS = False
    BLOCKERS = "dependencies"
    UNSEEN_WRITERS = "Gitea shows who writes only to an admin of the repository, and to a member of the same team."

    def __init__(self, api: Api, name: str) -> None:
        super().__init__(api, name)
        self._official_reviewers: set[str] = set()

    def every(self, shape: type[Shape], path: str, **options: Any) -> list[Shape]:
        return self._until_empty(shape, self.at(path), **options)

    def fact_of(self, pull: Pull) -> facts.PullRequest:
        fact = pull.as_fact()._replace(head=pull.head.label)  # `ref` changes once the branch is deleted
        if fact.is_open:
            return fact
        # Even after a merge, `sha` follows the branch.
        commit = self._commit_of(f"pull/{pull.number}/head") or fact.head_commit
        return fact._replace(head_commit=commit, checked_commit=commit)

    def may_write(self, login: str) -> bool:
        """No one call tells. The assignees are the writers, and also the members of teams that only read."""
        if login not in (account.login for account in self.api.page(Account, self.at("assignees"))):
            return False
        teams = self._teams()
        if login in self._official_reviewers or all(team.may_push for team in teams):
            return True
        for team in (team for team in teams if team.may_push):
            with unless_refused(403, 404):  # only a team's members see who else is one
                self.api.get(Ignored, f"teams/{team.id}/members/{quote(login, safe='')}")
                return True
        with unless_refused(403):  # only an admin may ask, and the answer leaves out most teams
            return self.has_write_permission(login)
        return False

    def tip(self, branch: str) -> str | None:
        return self._commit_of(f"heads/{branch}")

    def messages_between(self, start: str, end: str) -> list[str]:
        path = self.at(f"compare/{start}...{end}")
        commits = self.api.page(Commit, path, inside="commits", files="false", verification="false")
        return [each.commit.message for each in commits]

    def checks(self, commit: str) -> list[facts.Check]:
        statuses = self.every(Status, f"commits/{commit}/status", inside="statuses")
        return [facts.Check(each.context, _result_of(each), _output_of(each)) for each in statuses]

    def pulls_from(self, head: str) -> list[facts.PullRequest]:
        """Gitea cannot search by branch."""
        ended = self.api.page(Pull, self.at("pulls"), state="closed", sort="recentupdate", limit=LIMIT)
        listed = [*self.every(Pull, "pulls", state="open"), *ended]
        return [self.fact_of(p) for p in listed if p.head.label == head and p.head.repo_id == p.base.repo_id]

    def reviews(self, pr: facts.PullRequest) -> list[facts.Review]:
        listed = [each for each in self.every(Review, f"pulls/{pr.number}/reviews") if each.state in VERDICTS]
        self._official_reviewers.update(each.user for each in listed if each.official)
        latest = {each.user: each.id for each in listed}

        def verdict(review: Review) -> Verdict:  # a reviewer's next verdict marks their earlier ones as dismissed too
            is_dismissed = review.dismissed and review.id == latest[review.user]
            return Verdict.DISMISSED if is_dismissed else VERDICTS[review.state]

        return [each.as_fact(verdict(each)) for each in listed]

    def remarks(self, pr: facts.PullRequest, review: facts.Review) -> list[facts.Remark]:
        listed = self.api.page(LineComment, self.at(f"pulls/{pr.number}/reviews/{review.id}/comments"))
        return [facts.Remark(c.body, c.path, c.position or None) for c in listed if c.user == review.author]

    def comments(self, thread: Thread) -> list[facts.Comment]:
        return [
            each.as_fact()._replace(is_doubted=each.updated_at > each.created_at and self._has_other_editors())
            for each in self.api.page(Comment, self.at(f"issues/{thread.number}/comments"))
        ]

    def labels(self) -> list[str]:
        names = super().labels()
        with unless_refused(403, 404):  # the repository is a person's
            names += [each.name for each in self._until_empty(Label, f"orgs/{self.name.partition('/')[0]}/labels")]
        return names

    def labelled(self, label: str, **query: str) -> dict[int, datetime]:
        return super().labelled(label, type="issues")

    def labelling(self, issue: facts.Issue, label: str) -> Act | None:
        added = (each for each in self._events(issue, "label") if each.body == "1")
        acts = ((each.label.name, Act(each.user, each.created_at, each.id)) for each in added if each.label)
        return facts.last_labelling(label, acts)

    def edits(self, issue: facts.Issue) -> list[Act]:
        """Its API has no record of edits to the text, which may have been made at the issue's last change."""
        renamings = [Act(event.user, event.created_at) for event in self._events(issue, "change_title")]
        editor = "" if self._has_other_editors() else issue.author
        return [*renamings, Act(editor, issue.updated_at, is_guess=True)]

    def changed_issues(self, since: datetime | None) -> list[facts.Issue]:
        query = {"state": "open", "type": "issues"} | ({"since": since.isoformat()} if since else {})
        newest = itertools.islice(self._entries(Issue, self.at("issues"), **query), MOST_ENTRIES)
        return [each.as_fact() for each in newest]

    def _teams(self) -> list[Team]:
        with unless_refused(405):  # the repository is a person's
            return self.api.page(Team, self.at("teams"))
        return []

    def _has_other_editors(self) -> bool:
        """A team that may write issues can rewrite anybody's words there, though it cannot push."""
        return any(team.may_change("repo.issues") and not team.may_push for team in self._teams())

    def _events(self, issue: facts.Issue, kind: str) -> list[Event]:
        return [each for each in self.every(Event, f"issues/{issue.number}/timeline") if each.type == kind]

    def _commit_of(self, ref: str) -> str | None:
        with unless_refused(404):
            starting_so = self.api.page(Reference, self.at(f"git/refs/{quote(ref)}"))
            return next((each.object.sha for each in starting_so if each.ref == f"refs/{ref}"), None)
        return None

    def _until_empty(self, shape: type[Shape], path: str, **options: Any) -> list[Shape]:
        items = list(itertools.islice(self._entries(shape, path, **options), MOST_ENTRIES + 1))
        self.api.require_few(len(items), path)
        return items

    def _entries(self, shape: type[Shape], path: str, **options: Any) -> Iterator[Shape]:
        """Several of its lists name no next page, and a server may be set to give shorter ones."""
        for number in itertools.count(1):
            if not (page := self.api.page(shape, path, **options, limit=LIMIT, page=str(number))):
                return
            yield from page


def _result_of(status: Status) -> Result:
    return RESULTS.get(status.status, Result.PASSED)


def _output_of(status: Status) -> str:
    return f"{status.description}\n{status.target_url}".strip()
