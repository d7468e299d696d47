"""A fake of GitLab's REST API, written from its documentation and source. No schema checks its replies."""

from urllib.parse import unquote

from tests.support.fake_forge import MOMENT, TOKEN, FakeForge

LEVELS = {"read": 20, "write": 30, "admin": 50}
USERS = ["nobody", "bot", "maintainer", "owner", "reader", "stranger"]
STATES = {"open": "opened", "closed": "closed"}
STATUSES = {"success": "success", "pending": "pending", "failure": "failed", "error": "failed"}
EDITS = {"title": "<p>changed title from <code>a</code> to <code>b</code></p>", "body": "changed the description"}


def user(login):
    return {"id": USERS.index(login), "username": login}


def note(comment):
    fields = {"id": comment["id"], "author": user(comment["by"]), "body": comment["body"], "created_at": comment["at"]}
    return fields | {"system": False, "internal": False} | comment.get("more", {})


class FakeGitLab(FakeForge):
    git_user, has_etags = "oauth2", False

    def __init__(self, origin, name="acme/shop"):
        super().__init__(origin, name)
        self.variables = {"TENDRIL_GITLAB_URL": self.site, "TENDRIL_GITLAB_TOKEN": TOKEN}
        self.may_fail, self.pipelines = set(), {}  # the names of jobs; a head pipeline by merge request

    def problem(self, status, message, **headers):
        return status, {"message": f"{status} {message}"}, headers

    def issue_url(self, number):
        return f"{self.site}/{self.name}/-/issues/{number}"

    def review(self, pr, login, state, body="", comments=()):
        self.tip(pr)
        for path, line, text in comments:
            self.say(pr, login, text, more={"position": {"new_path": path, "new_line": line}, "resolved": False})
        if body:
            self.say(pr, login, body)
        if verdict := {"APPROVED": "approved this merge request", "CHANGES_REQUESTED": "requested changes"}.get(state):
            self.say(pr, login, verdict, more={"system": True})
            pr.reviews.append((login, "approved" if state == "APPROVED" else "requested_changes"))

    def edit(self, number, login, **text):
        super().edit(number, login, **text)
        for part in text:
            self.say(self.issues[number], login, EDITS[part], more={"system": True})

    def merge(self, pr, method="merge"):
        pr.method = method
        return super().merge(pr, method)

    # The API. Any project of the group's is this one.

    def answer(self, method, path, query, body):
        match [unquote(part) for part in path.removeprefix("/api/v4/").split("/")]:
            case ["user"]:
                return 200, user("bot"), {}
            case ["users"]:
                return 200, [user(login) for login in USERS if login == query["username"]], {}
            case ["projects", project, *route] if project.startswith(self.name.partition("/")[0]):
                for answer in (self.answer_on_commits, self.answer_on_merge_requests, self.answer_on_issues):
                    if reply := answer(method, route, body, query, lambda *what: self.paged(path, query, *what)):
                        return reply
        return self.problem(404, "Not found")

    def answer_on_commits(self, method, route, body, query, paged):
        match method, route:
            case "GET", ["members", "all", number] if USERS[int(number)] in self.permissions:
                return 200, {"access_level": LEVELS[self.permissions[USERS[int(number)]]], "state": "active"}, {}
            case "GET", ["repository", "branches", name] if tip := self.branch(name):
                return 200, {"name": name, "commit": {"id": tip}}, {}
            case "GET", ["repository", "commits"]:
                return paged([{"id": "x", "message": message} for message in self.messages(query["ref_name"])[::-1]])
            case "GET", ["repository", "commits", commit]:
                return 200, {"id": commit, "parent_ids": self.origin.git("rev-parse", f"{commit}^@").split()}, {}
            case "GET", ["repository", "commits", commit, "statuses"]:
                return paged(list(self.statuses.get(commit, {}).items()), self.shown_status)
            case "POST", ["statuses", commit]:
                state = {"success": "success", "pending": "pending", "failed": "failure"}[body["state"]]
                if state == self.states(commit).get(body["name"]) == "pending":
                    return self.problem(400, "Cannot transition status via :enqueue from :pending")
                self.status(commit, body["name"], state, body["description"])
                return 201, body, {}
            case "GET", ["jobs", job, "trace"] if job in self.logs:
                return 200, self.logs[job].encode(), {}

    def answer_on_merge_requests(self, method, route, body, query, paged):
        match method, route:
            case "GET", ["merge_requests"]:
                return paged([pr for pr in reversed(self.prs) if pr.head == query["source_branch"]], self.shown)
            case "POST", ["merge_requests"]:
                if any(pr.head == body["source_branch"] and pr.state == "open" for pr in self.prs):
                    return 409, {"message": ["Another open merge request already exists for this source branch"]}, {}
                fields = {"base": body["target_branch"], "title": body["title"], "body": body["description"]}
                return 201, self.shown(self.open(body["source_branch"], **fields)), {}
            case _, ["merge_requests", number, *rest] if int(number) <= len(self.prs):
                return self.answer_on_one(method, rest, body, paged, self.prs[int(number) - 1])

    def answer_on_one(self, method, route, body, paged, pr):
        self.tip(pr)
        match method, route:
            case "PUT", []:
                pr.body, pr.base = body.get("description", pr.body), body.get("target_branch", pr.base)
                if not pr.merge_commit:
                    pr.state = {"close": "closed", "reopen": "open", None: pr.state}[body.get("state_event")]
                return 200, self.shown(pr), {}
            case "GET", []:
                return 200, self.shown(pr), {}
            case "GET", ["reviewers"]:
                return paged([{"user": user(login), "state": state} for login, state in dict(pr.reviews).items()])
            case "GET", ["approvals"]:
                approvers = [login for login, state in dict(pr.reviews).items() if state == "approved"]
                return 200, {"approved_by": [{"user": user(login)} for login in approvers]}, {}
            case "GET", ["versions"]:
                return paged([{"head_commit_sha": commit, "created_at": at} for commit, at in reversed(pr.versions)])
            case "GET", ["discussions"]:
                return paged([{"id": "x", "notes": [note(comment)]} for comment in pr.conversation])
            case _, ["notes"]:
                return self.answer_on_notes(method, body, paged, pr)

    def answer_on_issues(self, method, route, body, query, paged):
        match method, route:
            case "GET", ["labels"]:
                return paged([{"name": name} for name in self.labels])
            case "GET", ["issues"]:
                return paged(self.labelled(query["labels"]), self.shown_issue)
            case _, ["issues", number] if issue := self.issues.get(int(number)):
                if method == "PUT":
                    self.set_state(issue.number, {"close": "closed"}[body["state_event"]])
                return 200, self.shown_issue(issue), {}
            case _, ["issues", number, "notes"]:
                return self.answer_on_notes(method, body, paged, self.issues[int(number)])
            case "PUT", ["issues", number, "notes", key]:
                (comment,) = (each for each in self.issues[int(number)].conversation if each["id"] == int(key))
                comment["body"] = body["body"]
                return 200, note(comment), {}
            case "GET", ["issues", number, "resource_label_events"]:
                actions = {"label": "add", "unlabel": "remove"}
                events = [
                    {"id": key, "action": actions[what], "user": user(who), "created_at": at, "label": {"name": label}}
                    for key, what, who, at, label in self.issues[int(number)].events
                    if what in actions
                ]
                return paged(events)
            case "GET", ["issues", number, "links"]:
                links = [(other, "is_blocked_by") for other in self.issues[int(number)].blockers]
                links += [
                    (each.number, "blocks") for each in self.issues.values() if each and int(number) in each.blockers
                ]
                return 200, [self.shown_issue(self.issues[other]) | {"link_type": kind} for other, kind in links], {}

    def answer_on_notes(self, method, body, paged, thread):
        if method == "GET":
            return paged(thread.conversation, note)
        return 201, note(self.say(thread, "bot", body["body"])), {}

    def shown_status(self, named):
        name, (key, state, description) = named
        fields = {"id": key, "name": name, "status": STATUSES.get(state, state), "description": description}
        return fields | {"allow_failure": name in self.may_fail}

    def shown(self, pr):
        landed = "merge_commit_sha" if getattr(pr, "method", "") == "merge" else "squash_commit_sha"
        return {
            "iid": pr.number,
            "web_url": f"{self.site}/{self.name}/-/merge_requests/{pr.number}",
            "state": "merged" if pr.merge_commit else STATES[pr.state],
            "description": pr.body,
            "source_branch": pr.head,
            "target_branch": pr.base,
            "source_project_id": 1,
            "target_project_id": 1,
            "sha": self.tip(pr),
            "created_at": MOMENT,
            "updated_at": MOMENT,
            "merged_at": MOMENT if pr.merge_commit else None,
            "merge_commit_sha": None,
            "squash_commit_sha": None,
            "has_conflicts": pr.mergeable is False,
            "head_pipeline": self.pipelines.get(pr.number),
        } | {landed: pr.merge_commit}

    def shown_issue(self, issue):
        return {
            "id": issue.number + 7000,
            "iid": issue.number,
            "web_url": self.issue_url(issue.number),
            "state": STATES[issue.state],
            "title": issue.title,
            "description": issue.body,
            "author": user(issue.author),
            "labels": issue.labels,
            "updated_at": issue.updated_at,
        }
