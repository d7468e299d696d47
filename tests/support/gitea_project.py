"""A repository on a real Gitea, with the steps that `FakeForge` has for people and CI."""

import time
import uuid

from tests.support.fake_forge import Hosting
from tests.support.repos import Repo
from tests.support.waiting import wait_for

EVENTS = {"APPROVED": "APPROVED", "CHANGES_REQUESTED": "REQUEST_CHANGES", "COMMENTED": "COMMENT"}


class LivePull:
    """Reading or setting an attribute asks the server."""

    def __init__(self, project, number):
        vars(self).update(project=project, number=number, path=f"pulls/{number}")

    def __getattr__(self, name):
        if name == "conversation":
            return self.project.call("owner", "GET", f"issues/{self.number}/comments")
        pull = self.project.call("owner", "GET", self.path)
        if name not in pull:
            raise AttributeError(name)
        return pull[name]["label"] if name in ("head", "base") else pull[name]

    def __setattr__(self, name, value):
        if name != "mergeable":
            self.project.call("maintainer", "PATCH", self.path, **{name: value})
        elif value is False:
            wait_for(lambda: not self.mergeable)


class GiteaProject(Hosting):
    def __init__(self, gitea):
        self.gitea, self.site, self.name, self._pulls = gitea, gitea.url, f"acme/shop{uuid.uuid4().hex[:6]}", {}
        self.remote, self.ssh_remote = (
            f"{gitea.url}/{self.name}.git",
            f"ssh://git@127.0.0.1:{gitea.ssh_port}/{self.name}.git",
        )
        self.variables = {"TENDRIL_GITEA_URL": gitea.url, "TENDRIL_GITEA_TOKEN": gitea.tokens["bot"]}
        self.origin = Repo(gitea.folder / "data" / "gitea-repositories" / f"{self.name}.git")  # only to read
        gitea.call("owner", "POST", "orgs/acme/repos", name=self.name.partition("/")[2], private=True)
        for login, permission in {"bot": "write", "maintainer": "write", "reader": "read"}.items():
            self.call("owner", "PUT", f"collaborators/{login}", permission=permission)
        self.label_id = self.call("owner", "POST", "labels", name="tendril", color="#2da44e")["id"]

    def call(self, login, method, path, **body):
        return self.gitea.call(login, method, f"repos/{self.name}/{path}", **body)

    def remote_for(self, login):
        return self.remote.replace("://", f"://{login}:{self.gitea.tokens[login]}@")

    def protect(self, *statuses):
        rule = {"enable_status_check": True, "status_check_contexts": statuses, "required_approvals": 1}
        self.call("owner", "POST", "branch_protections", rule_name="main", block_on_rejected_reviews=True, **rule)

    # Pull requests

    @property
    def prs(self):
        numbers = sorted(pull["number"] for pull in self.call("owner", "GET", "pulls?state=all"))
        return [self.pr(number) for number in numbers]

    def pr(self, number):
        return self._pulls.setdefault(number, LivePull(self, number))

    def open(self, head, base="main"):
        return self.pr(self.call("owner", "POST", "pulls", head=head, base=base, title="A change")["number"])

    def tip(self, pr):
        """Gitea takes a moment to pass a push on to the pull request."""
        tip = self.branch(pr.head)
        wait_for(lambda: self.origin.head(f"refs/pull/{pr.number}/head") == tip)
        return tip

    def review(self, pr, login, state, body="", comments=()):
        lines = [{"path": path, "new_position": line, "body": text} for path, line, text in comments]
        review = {"event": EVENTS[state], "body": body or "Seen", "comments": lines, "commit_id": self.tip(pr)}
        self.call(login, "POST", f"{pr.path}/reviews", **review)

    def status(self, commit, context, state, description=None):
        self.call("maintainer", "POST", f"statuses/{commit}", context=context, state=state, description=description)

    def states(self, commit):
        statuses = self.call("owner", "GET", f"commits/{commit}/status")["statuses"] or []
        return {status["context"]: status["status"] for status in statuses}

    def close(self, pr):
        pr.state = "closed"

    def squash(self, pr):
        return self.merge(pr, "squash")

    def try_to_merge(self, pr, method="merge"):
        self.tip(pr)
        wait_for(lambda: pr.mergeable)
        return self.gitea.attempt("maintainer", "POST", f"repos/{self.name}/{pr.path}/merge", Do=method)

    def merge(self, pr, method="merge"):
        def answered():
            reply = self.try_to_merge(pr, method)
            assert reply.is_success or "try again later" in reply.text, reply.text
            return reply.is_success

        wait_for(answered)
        return pr.merge_commit_sha

    def delete_branch(self, pr):
        """Gitea then retargets what is open against it."""
        head = pr.head
        self.call("maintainer", "DELETE", f"branches/{head}")
        wait_for(lambda: not any(other.state == "open" and other.base == head for other in self.prs))

    # Issues

    def issue_url(self, number):
        return f"{self.site}/{self.name}/issues/{number}"

    def file(self, login, title, body=""):
        return self.call(login, "POST", "issues", title=title, body=body)["number"]

    def label(self, number, login="maintainer", label="tendril"):
        self.call(login, "POST", f"issues/{number}/labels", labels=[label])

    def unlabel(self, number):
        self.call("maintainer", "DELETE", f"issues/{number}/labels/{self.label_id}")

    def delete_label(self):
        self.call("owner", "DELETE", f"labels/{self.label_id}")

    def edit(self, number, login, **text):
        self.next_second()
        self.call(login, "PATCH", f"issues/{number}", **text)

    def next_second(self):
        time.sleep(1 - time.time() % 1)  # its times are whole seconds

    def add_team(self, *members, code, issues):
        units, name = {"repo.code": code, "repo.issues": issues, "repo.pulls": code}, uuid.uuid4().hex[:8]
        team = self.gitea.call("owner", "POST", "orgs/acme/teams", name=name, units_map=units)
        for path in (f"repos/{self.name}", *(f"members/{login}" for login in members)):
            self.gitea.call("owner", "PUT", f"teams/{team['id']}/{path}")

    def set_state(self, number, state):
        self.call("maintainer", "PATCH", f"issues/{number}", state=state)

    def delete_issue(self, number):
        self.call("owner", "DELETE", f"issues/{number}")

    def block(self, number, by):
        owner, _, repo = self.name.partition("/")
        self.call("maintainer", "POST", f"issues/{number}/dependencies", owner=owner, repo=repo, index=by)

    def comment(self, number, login, body):
        self.call(login, "POST", f"issues/{number}/comments", body=body)

    def said(self, number):
        comments = self.call("owner", "GET", f"issues/{number}/comments")
        return [comment["body"] for comment in comments if comment["user"]["login"] == "bot"]

    def is_open(self, number):
        return self.call("owner", "GET", f"issues/{number}")["state"] == "open"
