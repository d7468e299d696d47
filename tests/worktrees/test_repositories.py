"""Repositories of every shape, their base and their config."""

import base64
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tendril.core.errors import DomainError, Invalid
from tendril.core.models import Event
from tests.support.checkouts import sh
from tests.support.repos import Repo, make_repo
from worktrees.models import Repository
from worktrees.pool import allocation, checkouts
from worktrees.repositories import clones, registry

pytestmark = pytest.mark.django_db


def opened(source):
    return clones.open_clone(registry.register(source, "test"))


def can_be_worked_in(clone):
    base = clone.base()
    with checkouts.borrow(clone, base.commit, base.config, branch="tendril/a") as checkout:
        sh(checkout, "echo 1 > a; git add a; git commit -qm A; git log; echo 2 > b")
        clone.publish("tendril/a", checkout.commit_work("B"), None)
    return clone.changes(base.commit, clone.plan_tip("tendril/a")) == [("A", "a"), ("A", "b")]


@pytest.mark.parametrize(
    "making",
    [
        ("clone", "--bare", "{url}", "{to}"),
        ("clone", "--separate-git-dir", "{to}.elsewhere", "{url}", "{to}"),
        ("clone", "--depth=1", "{url}", "{to}"),
        ("clone", "--shared", ".", "{to}"),
        ("clone", "--sparse", "-c", "core.splitIndex=true", "{url}", "{to}"),
        ("worktree", "add", "-b", "side", "{to}"),
    ],
    ids=lambda words: words[1],
)
def test_every_shape_of_repository_works(repo, tmp_path, making):
    repo.commit({"deep/file": ""})
    repo.git(*(word.format(url=f"file://{repo.path}", to=tmp_path / "my shop") for word in making))
    assert can_be_worked_in(opened(tmp_path / "my shop"))


def test_a_sha256_repository_works(tmp_path, repo):
    repo.git("init", "--object-format=sha256", tmp_path / "long")
    Repo(tmp_path / "long").commit({"file": ""})
    assert can_be_worked_in(opened(tmp_path / "long"))


def test_any_path_inside_names_the_same_repository(repo, repository):
    (repo.path / "src").mkdir()
    assert {registry.register(repo.path / inner, "test") for inner in ("src", ".git", ".")} == {repository}
    assert repository.name == "local/shop"


def test_what_is_not_a_usable_repository_is_refused(tmp_path, repo, repository):
    repo.git("init", tmp_path / "empty")
    twin = make_repo(tmp_path / "other/shop")
    cases = {
        tmp_path: "BAD_SOURCE",
        f"file://{tmp_path}/none": "BAD_SOURCE",
        "--upload-pack=touch": "BAD_SOURCE",
        tmp_path / "empty": "NO_COMMITS",
        f"file://{tmp_path}/empty": "NO_COMMITS",
        twin.path: "REPOSITORY_NAME_TAKEN",
    }
    for source, code in cases.items():
        with pytest.raises(Invalid) as refusal:
            registry.register(source, "test")
        assert refusal.value.code == code
    assert Repository.objects.count() == 1


@pytest.mark.parametrize("name", ["main", "master", "trunk"])
def test_the_base_stays_put_while_the_user_works_on_a_feature(tmp_path, name):
    repo = make_repo(tmp_path / "any", branch=name)
    clone = opened(repo.path)
    repo.git("switch", "-c", "a-feature")
    repo.commit({"a": ""})
    assert clone.base()[:2] == (name, repo.head(name))


def test_the_remotes_default_branch_beats_the_usual_names(repo, remote):
    repo.git("branch", "develop")
    repo.git("push", "origin", "develop")
    repo.git("remote", "set-head", "origin", "develop")
    assert opened(repo.path).base().branch == "develop"


def test_config_comes_from_the_checkout_only_until_it_is_committed(repo, clone):
    repo.write({".tendril.toml": "attempts = 5"})
    assert clone.base().config.attempts == 5
    repo.commit({".tendril.toml": "attempts = 6"})
    repo.write({".tendril.toml": "attempts = 7"})
    assert registry.known_config(clone.repository).attempts == 6


def test_config_may_name_another_base_whose_own_config_then_holds(repo, clone):
    repo.git("switch", "-c", "next")
    repo.commit({".tendril.toml": 'attempts = 9\nname = "acme/next"'})
    repo.git("switch", "main")
    repo.commit({".tendril.toml": 'base = "next"'})
    base = clone.base()
    assert (base.branch, base.config.attempts, Repository.objects.get().name) == ("next", 9, "acme/next")


@pytest.mark.parametrize("key", ["base", "remote", "typo"])
def test_a_config_error_is_raised_and_remembered_until_mended(repo, clone, key):
    repo.commit({".tendril.toml": f'{key} = "nowhere"'})
    with pytest.raises(Invalid, match=f"{key}: "):
        clone.base()
    assert key in Repository.objects.get().config_error
    repo.commit({".tendril.toml": ""})
    clone.base()
    assert Repository.objects.get().config_error == ""


def test_without_remote_a_stale_base_gets_a_note(repo, teammate, clone):
    assert (clone.repository.name, clone.base().note) == ("local/shop", "")
    teammate.commit({"theirs": ""})
    teammate.git("push")
    repo.git("fetch")
    assert clone.base().commit == repo.head()
    assert "main is behind origin/main" in clone.base().note


@pytest.mark.parametrize("setting", ['remote = "origin"', 'land = "pr"'])
def test_with_remote_the_base_is_the_remotes_without_unpushed_commits(repo, teammate, clone, setting):
    unpushed = repo.commit({".tendril.toml": setting})
    theirs = teammate.commit({"theirs": ""})
    teammate.git("push")
    base = clone.base()
    assert (base.commit, base.remote, base.config.remote, repo.head()) == (theirs, "origin", "origin", unpushed)


def test_a_url_is_registered_without_keeping_a_clone(remote, teammate, home):
    teammate.git("switch", "-c", "trunk")
    teammate.commit({".tendril.toml": "attempts = 5"})
    teammate.git("push", "origin", "trunk")
    remote.git("symbolic-ref", "HEAD", "refs/heads/trunk")
    repository = registry.register(f"file://{remote.path}", "test")
    assert (repository.name, repository.base_branch) == ("acme/shop", "trunk")
    assert registry.known_config(repository).attempts == 5
    assert not list(home.rglob("objects"))

    clone = clones.open_clone(repository)
    teammate.commit({".tendril.toml": "attempts = 6"})
    teammate.git("push", "origin", "trunk")
    assert can_be_worked_in(clone)
    assert "b" in remote.files("tendril/a")
    assert registry.known_config(Repository.objects.get()).attempts == 6


class GitOverHttp(BaseHTTPRequestHandler):
    """`git http-backend`, for one login."""

    protocol_version = "HTTP/1.0"

    def do_GET(self):
        if self.headers["Authorization"] != "Basic " + base64.b64encode(b"me:hunter2@pass").decode():
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="git"')
            return self.end_headers()
        path, _, query = self.path.partition("?")
        env = {
            "GIT_PROJECT_ROOT": self.server.root,
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "me",
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers["Content-Type"] or "",
            "PATH": os.environ["PATH"],
        }
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        reply = subprocess.run(["git", "http-backend"], env=env, input=body, capture_output=True).stdout
        return self.wfile.write(b"HTTP/1.0 200 OK\r\n" + reply)

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def git_server(remote, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), GitOverHttp) as server:
        server.root = str(tmp_path)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_login_in_the_url_works_and_is_written_nowhere(api, git_server, home):
    refused = api.post("/api/v1/repositories", {"source": f"http://me:hunter2-wrong@{git_server}/acme/shop.git"})
    accepted = api.post("/api/v1/repositories", {"source": f"http://me:hunter2%40pass@{git_server}/acme/shop.git"})
    assert (refused.status_code, accepted.status_code) == (400, 201)
    assert can_be_worked_in(clones.open_clone(Repository.objects.get()))
    allocation.settle()
    shown = [refused.content, accepted.content, api.get("/api/v1/repositories").content]
    shown += [str(list(Event.objects.values())).encode(), *(f.read_bytes() for f in home.rglob("*") if f.is_file())]
    assert not any(b"hunter2" in text for text in shown)


def test_a_missing_login_fails_instead_of_prompting(git_server):
    with pytest.raises(DomainError, match="terminal prompts disabled"):
        registry.register(f"http://{git_server}/acme/shop.git", "test")
