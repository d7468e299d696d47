"""GitLab. A pull request is a merge request there, and a check a pipeline's job."""

from datetime import datetime
from typing import Any
from urllib.parse import quote

from plans.forges import facts
from plans.forges import gitlab_replies as replies
from plans.forges.api import Costs, Ignored
from plans.forges.errors import unless_refused
from plans.forges.facts import Act, Result, Thread, Verdict
from plans.forges.interface import Forge

DEVELOPER = 30  # the lowest access level that may push
STATES = {Result.PASSED: "success", Result.RUNNING: "pending", Result.FAILED: "failed"}
RESULTS = dict.fromkeys(("success", "skipped", "manual"), Result.PASSED)
RESULTS |= {"failed": Result.FAILED, "canceled": Result.CANCELLED}
# How its system notes begin. They alone say when these things happened.
APPROVED, CHANGES_REQUESTED = "approved this merge request", "requested changes"
EDITED = ("changed the description", "changed title from", "marked the checklist item", "marked the task")


class GitLab(Forge):
    COSTS = Costs(request=0.2, unchanged=0.2, creation=4)  # GitLab.com allows 2,000 requests and 60 notes a minute
    PULL_SIGN = "!"

    def at(self, path: str) -> str:
        return f"projects/{quote(self.name, safe='')}/{path}"

    def me(self) -> str:
        return self.api.get(replies.Account, "user").username

    def may_write(self, login: str) -> bool:
        for account in self.api.page(replies.Account, "users", username=login) if login else ():
            with unless_refused(404):
                member = self.api.get(replies.Member, self.at(f"members/all/{account.id}"))
                return member.access_level >= DEVELOPER and member.state == "active"
        return False

    def tip(self, branch: str) -> str | None:
        with unless_refused(404):
            return self.api.get(replies.Branch, self.at(f"repository/branches/{quote(branch, safe='')}")).commit.id
        return None

    def messages_between(self, start: str, end: str) -> list[str]:
        commits = self.api.all(replies.Commit, self.at("repository/commits"), ref_name=f"{start}..{end}")
        return [commit.message for commit in commits]

    def checks(self, commit: str) -> list[facts.Check]:
        statuses = self.api.all(replies.Status, self.at(f"repository/commits/{commit}/statuses"))
        latest = {each.name: each for each in sorted(statuses, key=lambda each: each.id)}  # across its pipelines
        return [
            facts.Check(each.name, _result_of(each), each.description, self.at(f"jobs/{each.id}/trace"))
            for each in latest.values()
        ]

    def set_status(self, commit: str, name: str, result: Result, description: str, url: str) -> None:
        """With no `ref`, it joins the commit's newest pipeline. A pipeline of its own would pass for the project's."""
        status = {"name": name, "state": STATES[result], "description": description, "target_url": url}
        self.api.write(Ignored, "POST", self.at(f"statuses/{commit}"), optional=True, **status)

    def pull(self, number: int) -> facts.PullRequest:
        return self._fact_of(self.api.get(replies.MergeRequest, self.at(f"merge_requests/{number}")))

    def pulls_from(self, head: str) -> list[facts.PullRequest]:
        listed = self.api.all(replies.MergeRequest, self.at("merge_requests"), source_branch=head, state="all")
        return [self._fact_of(each) for each in listed if each.source_project_id == each.target_project_id]

    def open_pull(self, head: str, base: str, title: str, body: str) -> facts.PullRequest:
        fields: dict[str, Any] = {"source_branch": head, "target_branch": base, "title": title, "description": body}
        return self._fact_of(self.api.write(replies.MergeRequest, "POST", self.at("merge_requests"), **fields))

    def edit_pull(
        self, number: int, *, body: str = "", base: str = "", is_open: bool | None = None
    ) -> facts.PullRequest:
        event = {True: "reopen", False: "close", None: ""}[is_open]
        given = {"description": body, "target_branch": base, "state_event": event}
        changes: dict[str, Any] = {name: value for name, value in given.items() if value}
        return self._fact_of(
            self.api.write(replies.MergeRequest, "PUT", self.at(f"merge_requests/{number}"), **changes)
        )

    def reviews(self, pr: facts.PullRequest) -> list[facts.Review]:
        """GitLab keeps only each person's present verdict."""
        path, found = self.at(f"merge_requests/{pr.number}"), []
        for reviewer in self.api.all(replies.Reviewer, f"{path}/reviewers"):
            if reviewer.state == "requested_changes":
                notes = self._system_notes(pr, reviewer.user, CHANGES_REQUESTED)
                found.append(facts.Review(notes[-1].id if notes else 0, reviewer.user, Verdict.CHANGES_REQUESTED))
        for approver in self.api.get(replies.Approvals, f"{path}/approvals").approved_by:
            for note in self._system_notes(pr, approver.user, APPROVED)[-1:]:
                versions = self.api.all(replies.Version, f"{path}/versions")  # newest first
                commit = next((each.head_commit_sha for each in versions if each.created_at <= note.created_at), "")
                found.append(facts.Review(note.id, approver.user, Verdict.APPROVED, commit))
        return sorted(found)

    def remarks(self, pr: facts.PullRequest, review: facts.Review) -> list[facts.Remark]:
        """What they have written since their previous request, unless its thread is resolved."""
        earlier = [note.id for note in self._system_notes(pr, review.author, CHANGES_REQUESTED) if note.id < review.id]
        found = []
        for note in self._notes(pr, review.author):
            if note.id > max(earlier, default=0) and not (note.system or note.resolved or note.internal):
                place = note.position or replies.Position()
                found.append(facts.Remark(note.body, place.new_path, place.new_line))
        return found

    def comments(self, thread: Thread) -> list[facts.Comment]:
        notes = (note for note in self.api.all(replies.Note, self._notes_of(thread), sort="asc") if not note.system)
        return [facts.Comment(note.id, note.known_author, note.body, bool(note.internal)) for note in notes]

    def add_comment(self, thread: Thread, body: str) -> None:
        self.api.write(Ignored, "POST", self._notes_of(thread), body=body)

    def edit_comment(self, thread: Thread, comment: int, body: str) -> None:
        self.api.write(Ignored, "PUT", f"{self._notes_of(thread)}/{comment}", body=body)

    def labels(self) -> list[str]:
        return [label.name for label in self.api.all(replies.Label, self.at("labels"))]

    def labelled(self, label: str) -> dict[int, datetime]:
        listed = self.api.all(replies.ListedIssue, self.at("issues"), state="opened", labels=label)
        return {each.iid: each.updated_at for each in listed if facts.is_among(label, each.labels)}

    def issue(self, number: int) -> facts.Issue | None:
        with unless_refused(404):
            found = self.api.get(replies.Issue, self.at(f"issues/{number}"))
            return facts.Issue(
                id=found.id,
                number=number,
                url=found.web_url,
                is_open=found.state == "opened",
                title=found.title,
                body=found.description,
                author=found.known_author,
                labels=found.labels,
                updated_at=found.updated_at,
                is_private=found.confidential,
            )
        return None

    def labelling(self, issue: facts.Issue, label: str) -> Act | None:
        events = self.api.all(replies.LabelEvent, self.at(f"issues/{issue.number}/resource_label_events"))
        added = (each for each in events if each.action == "add")
        acts = ((each.label.name, Act(each.user, each.created_at, each.id)) for each in added if each.label)
        return facts.last_labelling(label, acts)

    def edits(self, issue: facts.Issue) -> list[Act]:
        notes = self.api.all(replies.Note, self._notes_of(Thread("issue", issue.number)), sort="asc")
        return [
            Act(n.author, n.created_at) for n in notes if n.system and n.body.removeprefix("<p>").startswith(EDITED)
        ]

    def blockers(self, issue: facts.Issue) -> list[facts.Blocker]:
        links = self.api.page(replies.Link, self.at(f"issues/{issue.number}/links"))
        return [
            facts.Blocker(link.web_url, link.state == "opened") for link in links if link.link_type == "is_blocked_by"
        ]

    def close_issue(self, number: int) -> None:
        self.api.write(Ignored, "PUT", self.at(f"issues/{number}"), state_event="close")

    def _fact_of(self, mr: replies.MergeRequest) -> facts.PullRequest:
        return facts.PullRequest(
            number=mr.iid,
            url=mr.web_url,
            is_open=mr.state in ("opened", "locked"),  # locked while it is being merged
            body=mr.description,
            head=mr.source_branch,
            head_commit=mr.sha,
            checked_commit=self._trial_merge(mr) or mr.sha,
            base=mr.target_branch,
            created_at=mr.created_at,
            merged_at=(mr.merged_at or mr.updated_at) if mr.state == "merged" else None,
            landed_commit=mr.merge_commit_sha or mr.squash_commit_sha or mr.sha,
            may_conflict=mr.has_conflicts,
        )

    def _trial_merge(self, mr: replies.MergeRequest) -> str:
        """The commit of a merged results pipeline, unless that is of an earlier head."""
        if (
            mr.state != "opened"
            or not mr.head_pipeline
            or mr.head_pipeline.ref != f"refs/merge-requests/{mr.iid}/merge"
        ):
            return ""
        commit = self.api.get(replies.Commit, self.at(f"repository/commits/{mr.head_pipeline.sha}"))
        return commit.id if mr.sha in commit.parent_ids else ""

    def _notes(self, pr: facts.PullRequest, author: str) -> list[replies.Note]:
        discussions = self.api.all(replies.Discussion, self.at(f"merge_requests/{pr.number}/discussions"))
        own = (note for discussion in discussions for note in discussion.notes if note.author == author)
        return sorted(own, key=lambda note: note.id)

    def _system_notes(self, pr: facts.PullRequest, author: str, start: str) -> list[replies.Note]:
        return [note for note in self._notes(pr, author) if note.system and note.body.startswith(start)]

    def _notes_of(self, thread: Thread) -> str:
        return self.at(f"{'issues' if thread.kind == 'issue' else 'merge_requests'}/{thread.number}/notes")


def _result_of(status: replies.Status) -> Result:
    return Result.PASSED if status.allow_failure else RESULTS.get(status.status, Result.RUNNING)
