"""What the fakes of GitHub and GitLab share: a server on loopback over a real bare repository, and what people do.

`tests.support.gitea.GiteaProject` has the same steps for a real Gitea.
"""

import hashlib
import itertools
import json
import os
import re
import subprocess
import threading
from base64 import b64encode
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

TOKEN = "fake-token-for-tests"
MOMENT = "2026-01-02T03:04:05Z"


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
    versions: list = field(default_factory=list)  # each head, and since when
    mergeable: bool | None = None
    reviews: list = field(default_factory=list)
    comments: list = field(default_factory=list)
    conversation: list = field(default_factory=list)


@dataclass
class Issue:
    number: int
    author: str
    title: str
    body: str
    updated_at: str
    state: str = "open"
    labels: list = field(default_factory=list)
    blockers: list = field(default_factory=list)
    events: list = field(default_factory=list)  # (id, what, who, when, label)
    conversation: list = field(default_factory=list)


class Hosting:
    """What a forge shows of its `origin`, whether it is a fake one or a real one."""

    def branch(self, name):
        listed = self.origin.git("for-each-ref", "--format=%(refname) %(objectname)", f"refs/heads/{name}")
        return dict(map(str.split, listed.splitlines())).get(f"refs/heads/{name}", "")

    def files(self, pr):
        """What its page shows as changed."""
        return self.origin.git("diff", "--name-only", f"{pr.base}...{pr.head}").split()


class FakeForge(Hosting, ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self, origin, name="acme/shop"):
        super().__init__(("127.0.0.1", 0), Handler)
        self.origin, self.name, self.site = origin, name, f"http://127.0.0.1:{self.server_port}"
        self.remote, self.links_to = f"{self.site}/{name}.git", self.site
        self.prs, self.issues, self.labels, self.statuses, self.logs = [], {}, ["tendril"], {}, {}
        self.permissions = {"bot": "write", "maintainer": "write", "owner": "admin", "reader": "read"}
        self.ids = itertools.count(1)
        self.requests = []  # (method, path, status)
        self.next_replies = []  # given out before any real one
        self.lose_reply_to = None  # a method: the request takes effect, and its reply is a 502
        self.forbidden = None  # a pattern of "METHOD path" that the token lacks the permission for
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def server_close(self):
        self.shutdown()
        super().server_close()

    def now(self):
        """Its clock moves a second whenever it is read."""
        return f"{datetime(2026, 1, 3, tzinfo=UTC) + timedelta(seconds=next(self.ids)):%Y-%m-%dT%H:%M:%SZ}"

    def next_second(self):
        self.now()

    # What people do to pull requests

    def tip(self, pr):
        if pr.state == "open":
            pr.last_head, pr.last_base = self.branch(pr.head), pr.last_base or self.branch(pr.base)
        if pr.last_head not in dict(pr.versions):
            pr.versions.append((pr.last_head, self.now()))
        return pr.last_head

    def pr(self, number):
        return self.prs[number - 1]

    def open(self, head, **fields):
        self.prs.append(Pr(len(self.prs) + 1, head, **fields))
        self.tip(self.prs[-1])
        return self.prs[-1]

    def status(self, commit, context, state, description=None):
        self.statuses.setdefault(commit, {})[context] = (next(self.ids), state, description)

    def states(self, commit):
        return {context: state for context, (_, state, _) in self.statuses.get(commit, {}).items()}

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
        """The button retargets what is open against a merged branch. A deletion by git or the API closes it."""
        for other in self.prs:
            if other.state == "open" and other.base == pr.head:
                if retarget and pr.merge_commit:
                    other.base = pr.base
                else:
                    self.close(other)
        self.origin.git("update-ref", "-d", f"refs/heads/{pr.head}")

    # What people do to issues

    def file(self, login, title, body=""):
        number = 100 + len(self.issues)  # apart from those of pull requests
        self.issues[number] = Issue(number, login, title, body, self.now())
        return number

    def label(self, number, login="maintainer", label="tendril"):
        self.note(number, "label", login, label).labels.append(label)

    def unlabel(self, number, label="tendril"):
        self.note(number, "unlabel", "maintainer", label).labels.remove(label)

    def delete_label(self, label="tendril"):
        for labels in (self.labels, *(issue.labels for issue in self.issues.values())):
            labels[:] = [other for other in labels if other != label]

    def edit(self, number, login, **text):
        for part, value in text.items():
            setattr(self.note(number, part, login), part, value)

    def set_state(self, number, state):
        self.note(number, state, "maintainer").state = state

    def delete_issue(self, number):
        self.issues[number] = None

    def block(self, number, by):
        self.note(number, "block", "maintainer").blockers.append(by)

    def comment(self, number, login, body):
        self.say(self.issues[number], login, body)

    def said(self, number):
        """Tendril's comments on the issue."""
        return [comment["body"] for comment in self.issues[number].conversation if comment["by"] == "bot"]

    def is_open(self, number):
        return self.issues[number].state == "open"

    def note(self, number, what, login, label=None):
        issue = self.issues[number]
        issue.updated_at = self.now()
        issue.events.append((next(self.ids), what, login, issue.updated_at, label))
        return issue

    def say(self, thread, login, body, **more):
        thread.updated_at = self.now()
        thread.conversation.append({"id": next(self.ids), "by": login, "body": body, "at": thread.updated_at, **more})
        return thread.conversation[-1]

    # For the APIs

    def labelled(self, label):
        return [each for each in self.issues.values() if each and each.state == "open" and label in each.labels]

    def messages(self, span):
        log = self.origin.git("log", "--reverse", "--format=%B%x01", span)
        return [text.strip() for text in log.split("\1")[:-1]]

    def paged(self, path, query, items, show=lambda item: item):
        page, size = int(query.get("page", 1)), min(int(query.get("per_page", 20)), 100)
        following = f"{self.links_to}{path}?{urlencode(query | {'page': page + 1})}"
        headers = {"link": f'<{following}>; rel="next"'} if page * size < len(items) else {}
        return 200, [show(item) for item in items[(page - 1) * size : page * size]], headers


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        content = self.rfile.read(int(self.headers.get("content-length", 0)))
        if url.path.startswith(f"/{server.name}.git/"):
            status, reply, headers = self.git(url, content)
        elif url.path.startswith("/logs/"):
            status, reply, headers = 200, server.logs[url.path.removeprefix("/logs/")].encode(), {}
        elif self.headers["authorization"] not in (f"token {TOKEN}", f"Bearer {TOKEN}"):
            status, reply, headers = server.problem(401, "Bad credentials")
        elif server.next_replies:
            status, reply, headers = server.next_replies.pop(0)
        elif server.forbidden and re.search(server.forbidden, f"{self.command} {url.path}"):
            status, reply, headers = server.problem(403, "Resource not accessible by personal access token")
        else:
            query, body = dict(parse_qsl(url.query)), json.loads(content or "null")
            status, reply, headers = server.answer(self.command, url.path, query, body)
        if self.command == server.lose_reply_to:
            server.lose_reply_to, (status, reply, headers) = None, server.problem(502, "Bad Gateway")
        if not isinstance(reply, bytes):
            reply = json.dumps(reply).encode()
            headers["etag"] = f'W/"{hashlib.sha256(reply).hexdigest()}"'
            if status == 200 and server.has_etags and self.headers["if-none-match"] == headers["etag"]:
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
        if self.headers["authorization"] != f"Basic {b64encode(f'{self.server.git_user}:{TOKEN}'.encode()).decode()}":
            return 401, b"", {"www-authenticate": 'Basic realm="git"'}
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
