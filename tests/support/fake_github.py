"""A fake of GitHub's REST API on loopback, over a real bare repository. githubkit's schemas check every reply."""

import hashlib
import itertools
import json
import os
import re
import subprocess
import threading
import types
import typing
from base64 import b64encode
from dataclasses import dataclass, field
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from githubkit_schemas.latest import models
from pydantic import BaseModel

TOKEN = "fake-token-for-tests"
MOMENT = "2026-01-02T03:04:05Z"
BLANKS = {str: "x", int: 1, float: 1, bool: False, datetime: MOMENT}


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
    model.model_rebuild()
    required = {spec.alias or name: spec for name, spec in model.model_fields.items() if spec.is_required()}
    return {name: blank(spec.annotation) for name, spec in required.items() if name not in values} | values


def valid(model, **values):
    reply = filled(model, **values)
    model.model_validate_json(json.dumps(reply))
    return reply


def problem(status, message, **headers):
    return status, valid(models.BasicError, message=message), {k.replace("_", "-"): v for k, v in headers.items()}


@dataclass
class Pr:
    number: int
    head: str
    base: str = "main"
    title: str = "A change"
    body: str = ""
    state: str = "open"
    merge_commit: str | None = None
    last_head: str = ""
    last_base: str = ""
    mergeable: bool | None = None
    reviews: list = field(default_factory=list)
    comments: list = field(default_factory=list)
    conversation: list = field(default_factory=list)


class FakeGitHub(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self, origin, name="acme/shop"):
        super().__init__(("127.0.0.1", 0), Handler)
        self.origin, self.name, self.site = origin, name, f"http://127.0.0.1:{self.server_port}"
        self.url = self.links_to = f"{self.site}/api/v3"
        self.prs, self.check_runs, self.statuses, self.logs = [], {}, {}, {}
        self.permissions = {"maintainer": "write", "owner": "admin", "reader": "read"}
        self.ids = itertools.count(1)
        self.requests = []  # (method, path, status)
        self.next_replies = []  # given out before any real one
        self.lose_reply_to = None  # a method: the request takes effect, and its reply is a 502
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def server_close(self):
        self.shutdown()
        super().server_close()

    # What people and CI do

    def tip(self, pr):
        if pr.state == "open":
            pr.last_head, pr.last_base = self.branch(pr.head), self.branch(pr.base)
        return pr.last_head

    def branch(self, name):
        return self.origin.git("for-each-ref", "--format=%(objectname)", f"refs/heads/{name}")

    def files(self, pr):
        """What its page shows as changed."""
        return self.origin.git("diff", "--name-only", f"{pr.base}...{pr.head}").split()

    def open(self, head, **fields):
        self.prs.append(Pr(len(self.prs) + 1, head, **fields))
        self.tip(self.prs[-1])
        return self.prs[-1]

    def review(self, pr, login, state, body="", comments=()):
        user, number = filled(models.SimpleUser, login=login), next(self.ids)
        fields = {"id": number, "user": user, "state": state, "body": body, "commit_id": self.tip(pr)}
        pr.reviews.append(valid(models.PullRequestReview, **fields))
        for path, line, text in comments:
            place = {"pull_request_review_id": number, "path": path, "line": line}
            pr.comments.append(valid(models.PullRequestReviewComment, user=user, body=text, **place))

    def check(self, commit, name, conclusion, summary=None, log=None):
        run = {"id": next(self.ids), "name": name, "conclusion": conclusion}
        run["status"] = "completed" if conclusion else "in_progress"
        if log:
            self.logs[str(run["id"])], run["app"] = log, filled(models.Integration, slug="github-actions")
        output = filled(models.CheckRunPropOutput, summary=summary)
        self.check_runs.setdefault(commit, {})[name] = valid(models.CheckRun, output=output, **run)

    def status(self, commit, context, state, description=None):
        fields = {"context": context, "state": state, "description": description}
        self.statuses.setdefault(commit, {})[context] = valid(models.SimpleCommitStatus, **fields)

    def close(self, pr):
        self.tip(pr)
        pr.state = "closed"

    def squash(self, pr):
        return self.merge(pr, "squash")

    def merge(self, pr, method="merge"):
        self.close(pr)
        git, tip = self.origin.git, self.branch(pr.base)
        if method == "rebase":
            for commit in git("rev-list", "--reverse", "--no-merges", f"{tip}..{pr.last_head}").split():
                beside = git("commit-tree", f"{tip}^{{tree}}", "-p", f"{commit}^", "-m", "Rebase")
                message = f"{git('log', '-1', '--format=%B', commit)}\nRebased: yes"  # it always gets a new id
                tip = git("commit-tree", git("merge-tree", "--write-tree", beside, commit), "-p", tip, "-m", message)
        else:
            parents = ["-p", tip, "-p", pr.last_head] if method == "merge" else ["-p", tip]
            tip = git("commit-tree", git("merge-tree", "--write-tree", tip, pr.last_head), *parents, "-m", pr.title)
        pr.merge_commit = tip
        git("update-ref", f"refs/heads/{pr.base}", tip)
        return tip

    def delete_branch(self, pr, retarget=True):
        """GitHub's button retargets what is open against a merged branch. A deletion by git or the API closes it."""
        for other in self.prs:
            if other.state == "open" and other.base == pr.head:
                if retarget and pr.merge_commit:
                    other.base = pr.base
                else:
                    self.close(other)
        self.origin.git("update-ref", "-d", f"refs/heads/{pr.head}")

    # The API

    def answer(self, method, path, query, body):
        route = path.removeprefix(f"/api/v3/repos/{self.name}/")
        match method, route.split("/"):
            case "GET", ["pulls"]:
                found = [pr for pr in self.prs if query["head"] == f"{self.name.split('/')[0]}:{pr.head}"]
                found = [pr for pr in found if query.get("state", "open") in ("all", pr.state)]
                found = [pr for pr in found if query.get("base", pr.base) == pr.base]
                return self.paged(path, query, [self.shown(pr, "PullRequestSimple") for pr in reversed(found)])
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
                return self.paged(path, query, getattr(pr, rest[0])) if rest else (200, self.shown(pr), {})
            case _, ["issues", number, "comments"]:
                conversation = self.prs[int(number) - 1].conversation
                if method == "GET":
                    return self.paged(path, query, conversation)
                models.ReposOwnerRepoIssuesIssueNumberCommentsPostBody.model_validate(body)
                conversation.append(valid(models.IssueComment, **body))
                return 201, conversation[-1], {}
            case "GET", ["git", "ref", "heads", *name] if self.branch(unquote("/".join(name))):
                return 200, valid(models.GitRef, ref="/".join(["refs", "heads", *name])), {}
            case "GET", ["compare", span]:
                log = self.origin.git("log", "--reverse", "--format=%B%x01", span.replace("...", ".."))
                messages = [filled(models.CommitPropCommit, message=text.strip()) for text in log.split("\1")[:-1]]
                status, commits, headers = self.paged(path, query, [filled(models.Commit, commit=m) for m in messages])
                return status, valid(models.CommitComparison, commits=commits), headers
            case "GET", ["collaborators", login, "permission"] if login in self.permissions:
                return 200, valid(models.RepositoryCollaboratorPermission, permission=self.permissions[login]), {}
            case "GET", ["commits", commit, "check-runs"]:
                status, runs, headers = self.paged(path, query, list(self.check_runs.get(commit, {}).values()))
                return status, valid(models.ReposOwnerRepoCommitsRefCheckRunsGetResponse200, check_runs=runs), headers
            case "GET", ["commits", commit, "status"]:
                status, statuses, headers = self.paged(path, query, list(self.statuses.get(commit, {}).values()))
                return status, valid(models.CombinedCommitStatus, statuses=statuses), headers
            case "GET", ["actions", "jobs", job, "logs"]:
                return 302, b"", {"location": f"{self.site}/logs/{job}"}
        return problem(404, "Not Found")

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

    def paged(self, path, query, items):
        page, size = int(query.get("page", 1)), min(int(query.get("per_page", 30)), 100)
        following = f"{self.links_to}{path.removeprefix('/api/v3')}?{urlencode(query | {'page': page + 1})}"
        headers = {"link": f'<{following}>; rel="next"'} if page * size < len(items) else {}
        return 200, items[(page - 1) * size : page * size], headers


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        content = self.rfile.read(int(self.headers.get("content-length", 0)))
        if url.path.startswith(f"/{server.name}.git/"):
            status, reply, headers = self.git(url, content)
        elif url.path.startswith("/logs/"):
            status, reply, headers = 200, server.logs[url.path.removeprefix("/logs/")].encode(), {}
        elif self.headers["authorization"] != f"token {TOKEN}":
            status, reply, headers = problem(401, "Bad credentials")
        elif server.next_replies:
            status, reply, headers = server.next_replies.pop(0)
        else:
            query, body = dict(parse_qsl(url.query)), json.loads(content or "null")
            status, reply, headers = server.answer(self.command, url.path, query, body)
        if self.command == server.lose_reply_to:
            server.lose_reply_to, (status, reply, headers) = None, problem(502, "Bad Gateway")
        if not isinstance(reply, bytes):
            reply = json.dumps(reply).encode()
            headers["etag"] = f'W/"{hashlib.sha256(reply).hexdigest()}"'
            if status == 200 and self.headers["if-none-match"] == headers["etag"]:
                status, reply = 304, b""
        server.requests.append((self.command, url.path, status))
        self.send_response(status)
        for name, value in {**headers, "content-length": len(reply)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply)

    do_POST = do_PATCH = do_PUT = do_GET

    def git(self, url, content):
        """A private repository over git's HTTP protocol."""
        if self.headers["authorization"] != f"Basic {b64encode(f'x-access-token:{TOKEN}'.encode()).decode()}":
            return 401, b"", {"www-authenticate": 'Basic realm="GitHub"'}
        env = {
            "PATH": os.environ["PATH"],
            "GIT_HTTP_EXPORT_ALL": "1",
            "PATH_TRANSLATED": f"{self.server.origin.path}{url.path.partition('.git')[2]}",
            "REMOTE_USER": "tendril",
            "REQUEST_METHOD": self.command,
            "QUERY_STRING": url.query,
            "CONTENT_TYPE": self.headers.get("content-type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("content-encoding", ""),
        }
        output = subprocess.run(["git", "http-backend"], input=content, env=env, capture_output=True, check=True).stdout
        head, _, reply = output.partition(b"\r\n\r\n")
        return 200, reply, dict(re.findall(r"(\S+): ([^\r]*)", head.decode()))

    def log_message(self, *_):
        pass
