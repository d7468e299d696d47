"""A fake of GitHub's API. githubkit's schemas, which are made from GitHub's description, check every REST reply."""

import json
import types
import typing
from datetime import datetime
from functools import cache
from urllib.parse import unquote

from githubkit_schemas.latest import models
from pydantic import BaseModel

from tests.support.fake_forge import MOMENT, TOKEN, FakeForge

BLANKS = {type(None): None, str: "x", int: 1, float: 1, bool: False, datetime: MOMENT}


def blank(kind):
    origin, options = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        return None if type(None) in options else blank(options[0])
    if origin is typing.Literal:
        return options[0]
    if origin is list:
        return []
    return filled(kind) if issubclass(kind, BaseModel) else BLANKS[kind]


def filled(model, **values):
    """`values`, and a blank for whatever else the schema requires."""
    return {name: blank(kind) for name, kind in required(model).items() if name not in values} | values


@cache
def required(model):
    model.model_rebuild()
    return {spec.alias or name: spec.annotation for name, spec in model.model_fields.items() if spec.is_required()}


def valid(model, **values):
    reply = filled(model, **values)
    model.model_validate_json(json.dumps(reply))
    return reply


def problem(status, message, **headers):
    return status, valid(models.BasicError, message=message), {k.replace("_", "-"): v for k, v in headers.items()}


def user(login):
    return filled(models.SimpleUser, login=login)


class FakeGitHub(FakeForge):
    git_user, has_etags, problem = "x-access-token", True, staticmethod(problem)

    def __init__(self, origin, name="acme/shop"):
        super().__init__(origin, name)
        self.url, self.check_runs, self.annotations = f"{self.site}/api/v3", {}, {}
        self.variables = {"TENDRIL_GITHUB_URL": self.url, "TENDRIL_GITHUB_TOKEN": TOKEN}

    def issue_url(self, number):
        return f"{self.site}/{self.name}/issues/{number}"

    def review(self, pr, login, state, body="", comments=()):
        number = next(self.ids)
        fields = {"id": number, "user": user(login), "state": state, "body": body, "commit_id": self.tip(pr)}
        pr.reviews.append(valid(models.PullRequestReview, **fields))
        for path, line, text in comments:
            place = {"pull_request_review_id": number, "path": path, "line": line}
            pr.comments.append(valid(models.PullRequestReviewComment, user=user(login), body=text, **place))

    def check(self, commit, name, conclusion, summary=None, log=None, suite=1, annotation=None):
        """With a log, it is a job of Actions. GitHub lists the latest of each name in each suite."""
        run = {"id": next(self.ids), "name": name, "conclusion": conclusion, "check_suite": {"id": suite}}
        run["status"] = "completed" if conclusion else "in_progress"
        if log:
            self.logs[str(run["id"])], run["app"] = log, filled(models.Integration, slug="github-actions")
        self.annotations[str(run["id"])] = [valid(models.CheckAnnotation, message=annotation)] if annotation else []
        output = filled(models.CheckRunPropOutput, summary=summary)
        self.check_runs.setdefault(commit, {})[suite, name] = valid(models.CheckRun, output=output, **run)

    # The API. Any repository of the owner's is this one.

    def answer(self, method, path, query, body):
        match path.removeprefix("/api/").split("/"):
            case ["graphql"]:
                return self.answer_on_edits(self.issues[body["variables"]["number"]])
            case ["v3", "user"]:
                return 200, valid(models.PublicUser, login="bot"), {}
            case ["v3", "repos", owner, _, *route] if self.name.startswith(f"{owner}/"):
                for answer in (self.answer_on_pulls, self.answer_on_commits, self.answer_on_issues):
                    if reply := answer(method, route, body, query, lambda *what: self.paged(path, query, *what)):
                        return reply
        return problem(404, "Not Found")

    def answer_on_pulls(self, method, route, body, query, paged):
        match method, route:
            case "GET", ["pulls"]:
                found = [pr for pr in self.prs if query["head"] == f"{self.name.split('/')[0]}:{pr.head}"]
                found = [pr for pr in found if query.get("state", "open") in ("all", pr.state)]
                found = [pr for pr in found if query.get("base", pr.base) == pr.base]
                return paged([self.shown(pr, "PullRequestSimple") for pr in reversed(found)])
            case "POST", ["pulls"]:
                models.ReposOwnerRepoPullsPostBody.model_validate(body)
                if any(pr.head == body["head"] and pr.state == "open" for pr in self.prs):
                    return problem(422, "A pull request already exists")
                if not self.branch(body["base"]):
                    return problem(422, "The base is invalid")
                return 201, self.shown(self.open(**body)), {}
            case _, ["pulls", number, *rest] if int(number) <= len(self.prs):
                pr = self.prs[int(number) - 1]
                if method == "PATCH":
                    models.ReposOwnerRepoPullsPullNumberPatchBody.model_validate(body)
                    if refusal := self.refusal_to_change(pr, body):
                        return problem(422, refusal)
                    self.tip(pr)
                    vars(pr).update(body)
                return paged(getattr(pr, rest[0])) if rest else (200, self.shown(pr), {})
            case "GET", ["collaborators", login, "permission"] if login in self.permissions:
                return 200, valid(models.RepositoryCollaboratorPermission, permission=self.permissions[login]), {}

    def answer_on_commits(self, method, route, body, query, paged):
        def inside(schema, key, items):
            status, page, headers = paged(items)
            return status, valid(schema, **{key: page}), headers

        match method, route:
            case "GET", ["git", "ref", "heads", *name] if tip := self.branch(unquote("/".join(name))):
                target = filled(models.GitRefPropObject, sha=tip)
                return 200, valid(models.GitRef, ref="/".join(["refs", "heads", *name]), object=target), {}
            case "GET", ["compare", span]:
                messages = [
                    filled(models.CommitPropCommit, message=m) for m in self.messages(span.replace("...", ".."))
                ]
                return inside(models.CommitComparison, "commits", [filled(models.Commit, commit=m) for m in messages])
            case "GET", ["commits", commit, "check-runs"]:
                runs = list(self.check_runs.get(commit, {}).values())[::-1]
                return inside(models.ReposOwnerRepoCommitsRefCheckRunsGetResponse200, "check_runs", runs)
            case "GET", ["check-runs", run, "annotations"]:
                return paged(self.annotations[run])
            case "GET", ["commits", commit, "status"]:
                statuses = [
                    valid(models.SimpleCommitStatus, context=context, state=state, description=description)
                    for context, (_, state, description) in self.statuses.get(commit, {}).items()
                ]
                return inside(models.CombinedCommitStatus, "statuses", statuses)
            case "POST", ["statuses", commit]:
                models.ReposOwnerRepoStatusesShaPostBody.model_validate(body)
                self.status(commit, body["context"], body["state"], body["description"])
                return 201, valid(models.Status, **body), {}
            case "GET", ["actions", "runs"]:  # one workflow run for each commit that has jobs
                places = [place for place, commit in enumerate(self.check_runs) if commit == query["head_sha"]]
                runs = [filled(models.WorkflowRun, id=place) for place in places]
                return inside(models.ReposOwnerRepoActionsRunsGetResponse200, "workflow_runs", runs)
            case "GET", ["actions", "runs", place, "jobs"]:
                runs = [run for run in list(self.check_runs.values())[int(place)].values() if run["app"]]
                jobs = [filled(models.Job, **{key: run[key] for key in ("id", "name", "conclusion")}) for run in runs]
                return inside(models.ReposOwnerRepoActionsRunsRunIdJobsGetResponse200, "jobs", jobs)
            case "GET", ["actions", "jobs", job, "logs"]:
                return 302, b"", {"location": f"{self.site}/logs/{job}"}

    def answer_on_issues(self, method, route, body, query, paged):
        match method, route:
            case "GET", ["labels"]:
                return paged([valid(models.Label, name=name) for name in self.labels])
            case "GET", ["issues"]:
                return paged(self.labelled(query["labels"]), self.shown_issue)
            case "PATCH", ["issues", "comments", number]:
                threads = filter(None, self.issues.values())
                (comment,) = (each for thread in threads for each in thread.conversation if each["id"] == int(number))
                comment["body"] = body["body"]
                return 200, self.shown_comment(comment), {}
            case _, ["issues", number, "comments"]:
                thread = self.issues.get(int(number)) or self.prs[int(number) - 1]
                if method == "GET":
                    return paged(thread.conversation, self.shown_comment)
                models.ReposOwnerRepoIssuesIssueNumberCommentsPostBody.model_validate(body)
                return 201, self.shown_comment(self.say(thread, "bot", body["body"])), {}
            case _, ["issues", number] if issue := self.issues.get(int(number)):
                if method == "PATCH":
                    models.ReposOwnerRepoIssuesIssueNumberPatchBody.model_validate(body)
                    self.set_state(issue.number, body["state"])
                return 200, self.shown_issue(issue), {}
            case "GET", ["issues", number, "events"]:
                names = {"label": "labeled", "unlabel": "unlabeled", "title": "renamed"}
                events = [
                    valid(models.IssueEvent, id=key, event=names[what], actor=user(who), created_at=when)
                    | ({"label": filled(models.IssueEventLabel, name=label)} if label else {})
                    for key, what, who, when, label in self.issues[int(number)].events
                    if what in names
                ]
                return paged(events)
            case "GET", ["issues", number, "dependencies", "blocked_by"]:
                return paged([self.issues[other] for other in self.issues[int(number)].blockers], self.shown_issue)

    def answer_on_edits(self, issue):
        edits = [
            {"editedAt": when, "editor": {"login": who}} for _, what, who, when, _ in issue.events if what == "body"
        ]
        return 200, {"data": {"repository": {"issue": {"userContentEdits": {"nodes": edits[::-1]}}}}}, {}

    def shown_comment(self, comment):
        fields = {"id": comment["id"], "user": user(comment["by"]), "body": comment["body"]}
        return valid(models.IssueComment, **fields) | comment.get("more", {})

    def shown_issue(self, issue):
        return valid(
            models.Issue,
            **{name: getattr(issue, name) for name in ("number", "title", "body", "state", "updated_at")},
            id=issue.number + 7000,
            comments=len(issue.conversation),
            issue_dependencies_summary=valid(models.IssueDependenciesSummary, total_blocked_by=len(issue.blockers)),
            user=user(issue.author),
            labels=[{"name": name} for name in issue.labels],
            html_url=self.issue_url(issue.number),
        )

    def refusal_to_change(self, pr, body):
        if pr.state == "closed" and "base" in body:
            return "Cannot change the base branch of a closed pull request."
        if body.get("state") == "open" and (pr.merge_commit or not (self.branch(pr.base) and self.branch(pr.head))):
            return "The state cannot be changed."
        return None

    def shown(self, pr, schema="PullRequest"):
        def side(part, ref, sha):
            return filled(getattr(models, f"{schema}Prop{part}"), ref=ref, sha=sha)

        return valid(
            getattr(models, schema),
            **{name: getattr(pr, name) for name in ("number", "title", "body", "state")},
            **({"mergeable": pr.mergeable, "merged": bool(pr.merge_commit)} if schema == "PullRequest" else {}),
            html_url=f"{self.site}/{self.name}/pull/{pr.number}",
            head=side("Head", pr.head, self.tip(pr)),
            base=side("Base", pr.base, pr.last_base),
            merged_at=MOMENT if pr.merge_commit else None,
            merge_commit_sha=pr.merge_commit,  # of API version 2022-11-28; githubkit's schemas are of the next
        )
