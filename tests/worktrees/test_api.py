import shutil
from datetime import timedelta
from pathlib import Path

import pytest
from django.utils import timezone

from tendril.core.models import Event, Worker
from tests.support.checkouts import sh
from tests.support.repos import Repo, make_repo
from tests.support.waiting import wait_for
from worktrees import remote_calls
from worktrees.models import RemoteCall, Worktree
from worktrees.on_request.inspection import present_content
from worktrees.repositories import registry

URL = "/api/v1/worktrees"


@pytest.fixture
def create(api, repository):
    def create(branch="feature", **more):
        reply = api.post(URL, {"branch": branch, **more})
        assert reply.status_code == 201, reply.content
        return reply.json()["id"], Repo(Path(reply.json()["path"]))

    return create


def listed(api, query=""):
    return {worktree["branch"]: worktree["clean"] for worktree in api.get(URL + query).json()}


def test_a_new_branch_starts_at_base_ref(api, repo, create):
    first = repo.head()
    repo.commit({"later": ""})
    _, at_head = create("at-head")
    _, earlier = create("earlier/é", base_ref=first[:10])
    assert (at_head.head(), earlier.head()) == (repo.head(), first)
    assert at_head.git("status", "--short", "--branch") == "## at-head"
    assert listed(api) == {"at-head": True, "earlier/é": True}
    assert Event.objects.filter(subject_type="worktree", action="created").count() == 2


def test_an_existing_branch_is_never_reset(repo, create):
    repo.git("branch", "feature")
    kept = repo.head()
    repo.commit({"later": ""})
    assert create("feature", base_ref="main")[1].head() == kept == repo.head("feature")


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ({"branch": "--force"}, "BAD_BRANCH"),
        ({"branch": "a b"}, "BAD_BRANCH"),
        ({"branch": " a"}, "BAD_BRANCH"),
        ({"branch": "../a"}, "BAD_BRANCH"),
        ({"branch": "refs/heads/a"}, "BAD_BRANCH"),
        ({"branch": "x" * 300}, "BAD_BRANCH"),
        ({"branch": "tendril"}, "BAD_BRANCH"),
        ({"branch": "main"}, "BRANCH_CHECKED_OUT"),
        ({"branch": "main/below"}, "WORKTREE_REFUSED"),
        ({"branch": "a", "base_ref": "nowhere"}, "UNKNOWN_REF"),
        ({"branch": "a", "base_ref": "--all"}, "UNKNOWN_REF"),
        ({"branch": "a", "base_ref": "^main"}, "UNKNOWN_REF"),
        ({"branch": "a", "base_ref": "HEAD:README.md"}, "UNKNOWN_REF"),
        ({"branch": "a", "repo": "acme/other"}, "UNKNOWN_REPOSITORY"),
        ({"branch": "a\0"}, None),
        ({"branch": 1}, None),
        ({}, None),
        ([], None),
    ],
)
def test_bad_input_is_refused_and_leaves_nothing(api, repo, repository, home, body, code):
    refs = repo.git("show-ref")
    reply = api.post(URL, body)
    assert reply.status_code == 400
    assert code in (None, reply.json()["code"])
    assert repo.git("show-ref") == refs
    assert len(repo.git("worktree", "list").splitlines()) == 1
    assert not Worktree.objects.exists()
    assert not list(home.glob("worktrees/*/*"))


def test_a_checkout_that_fails_takes_its_new_branch_with_it(api, repo, repository):
    repo.commit({".gitattributes": "README.md filter=broken"})
    repo.git("config", "filter.broken.smudge", "false")
    repo.git("config", "filter.broken.required", "true")
    assert "smudge" in api.post(URL, {"branch": "a"}).json()["detail"]
    assert repo.git("branch", "--format=%(refname:short)") == "main"
    assert not list(repo.path.glob(".git/worktrees/*"))


def test_the_list_is_never_stale(api, create):
    _, worktree = create()
    steps = [
        (lambda: worktree.write({"README.md": "B project.\n"}), False),  # the same size, in the same second
        (lambda: worktree.write({"README.md": "A project.\n"}), True),
        (lambda: worktree.write({"deep/down/new": ""}), False),
        (lambda: worktree.git("add", "."), False),
        (lambda: worktree.git("commit", "-m", "New"), True),
        (lambda: worktree.write({"deep/down/other": ""}), False),
        (lambda: worktree.write({"deep/down/other": None}), True),
        (lambda: worktree.git("reset", "--soft", "HEAD~"), False),
    ]
    for change, clean in steps:
        change()
        assert listed(api) == {"feature": clean}
    worktree.git("switch", "-c", "renamed")
    assert listed(api) == {"renamed": False}
    shutil.rmtree(worktree.path)
    assert listed(api) == {}


def test_the_filter_and_an_unreadable_one(api, create):
    create("tidy")
    create("untidy")[1].write({"new": ""})
    assert listed(api, "?clean=true") == {"tidy": True}
    assert listed(api, "?clean=false") == {"untidy": False}
    assert len(listed(api, "?clean=%00")) == 2


def test_an_agents_checkout_is_listed_only_while_it_has_it(api, borrow, clone, repo):
    with borrow(branch="tendril/a") as checkout, borrow(purpose="gates"):
        assert listed(api) == {"tendril/a": True}
        for script, clean in [("echo 1 > a", False), ("git add a", False), ("git commit -qm A", True)]:
            sh(checkout, script)
            assert listed(api) == {"tendril/a": clean}
        assert repo.files(present_content(clone, "tendril/a")) == ["README.md", "a"]
        assert api.delete(f"{URL}/{api.get(URL).json()[0]['id']}").json()["code"] == "WORKTREE_IN_USE"
        assert api.post(URL, {"branch": "tendril/a"}).json()["code"] == "BRANCH_CHECKED_OUT"
    assert listed(api) == {}


def test_removing_saves_every_kind_of_work_but_no_copy_file(api, repo, create):
    repo.commit({".tendril.toml": 'copy = [".env"]', ".gitignore": ".env", "marked": "old"})
    repo.write({".env": "KEY=value"})
    worktree_id, worktree = create()
    assert (worktree.path / ".env").read_text() == "KEY=value"
    worktree.git("switch", "--detach")
    worktree.commit({"committed": "1"})
    worktree.write({"both": "staged"})
    worktree.git("add", "both")
    worktree.git("update-index", "--assume-unchanged", "marked")
    worktree.write({"both": "edited", "new": "2", "marked": "3", ".gitignore": ""})

    (saved,) = api.delete(f"{URL}/{worktree_id}").json()["saved"]

    assert [repo.show(saved["ref"], name) for name in ("committed", "new", "marked")] == ["1", "2", "3"]
    assert (repo.show(saved["ref"], "both"), repo.show(saved["ref"] + "^2", "both")) == ("edited", "staged")
    assert ".env" not in repo.files(saved["ref"])
    assert not worktree.path.exists()
    assert repo.head("feature") == repo.head()
    assert api.delete(f"{URL}/{worktree_id}").status_code == 404


def test_removing_a_clean_one_saves_nothing(api, repo, create):
    worktree_id, worktree = create()
    worktree.commit({"a": ""})
    assert api.delete(f"{URL}/{worktree_id}").json()["saved"] == []
    assert len(repo.git("worktree", "list").splitlines()) == 1


def test_work_is_saved_after_git_has_forgotten_the_worktree(api, repo, create):
    worktree_id, worktree = create()
    worktree.write({".git": None, "new": "1"})
    repo.git("worktree", "prune")
    assert listed(api) == {"feature": False}
    assert repo.show(api.delete(f"{URL}/{worktree_id}").json()["saved"][0]["ref"], "new") == "1"


def test_present_content_includes_edits_and_leaves_them_alone(repo, clone, create):
    _, worktree = create()
    assert present_content(clone, "feature") == repo.head()
    for checkout, branch in ((worktree, "feature"), (repo, "main")):
        checkout.write({"new": branch})
        assert repo.show(present_content(clone, branch), "new") == branch
        assert checkout.git("status", "--short") == "?? new"


def test_scopes(api_for, repository):
    reader = api_for(scopes=["worktrees:read"])
    assert reader.get(URL).status_code == 200
    assert reader.post(URL, {"branch": "a"}).status_code == 403
    assert reader.delete(f"{URL}/a").status_code == 403
    assert api_for(scopes=["worktrees:read", "worktrees:write"]).get("/api/v1/repositories").status_code == 403


def test_registering_and_choosing_repositories(api, repository, tmp_path):
    other = make_repo(tmp_path / "other", {".tendril.toml": 'name = "acme/other"'})
    assert api.post("/api/v1/repositories", {"source": str(other.path)}).status_code == 201
    assert api.post("/api/v1/repositories", {"source": str(tmp_path / "no")}).json()["code"] == "BAD_SOURCE"
    other.commit({".tendril.toml": "atempts = 2"})
    first, second = api.get("/api/v1/repositories").json()
    assert (first["name"], second["name"], second["base_branch"]) == ("acme/other", "local/shop", "main")
    assert "atempts" in first["config_error"]
    assert api.post(URL, {"branch": "a"}).json()["code"] == "REPOSITORY_REQUIRED"
    assert api.post(URL, {"branch": "a", "repo": "acme/other"}).json()["repo"] == "acme/other"


def test_a_host_that_is_gone(api, repository, monkeypatch):
    monkeypatch.setattr(remote_calls, "PICK_UP_SECONDS", 0)
    row = Worktree.objects.create(repository=repository, host="gone", path="/a/b/c", branch="a")
    assert [(worktree["branch"], worktree["reachable"]) for worktree in api.get(URL).json()] == [("a", False)]
    assert api.delete(f"{URL}/{row.pk}").json()["code"] == "NO_WORKER"
    assert not RemoteCall.objects.exists()
    assert api.delete(f"{URL}/{row.pk}?forget=true").status_code == 200
    assert listed(api) == {}


def test_calls_reach_the_host_that_has_the_worktree(api, db, remote, settings, home, tmp_path, monkeypatch):
    def be_the_worker(_):
        """The web host is waiting, so the worker has its turn: another name, and another disk."""
        web = settings.TENDRIL_HOST, settings.TENDRIL_HOME
        settings.TENDRIL_HOST, settings.TENDRIL_HOME = "worker", tmp_path / "worker"
        remote_calls.lane.drain()
        settings.TENDRIL_HOST, settings.TENDRIL_HOME = web

    monkeypatch.setattr(remote_calls, "rest", be_the_worker)
    Worker.objects.create(name="worker:1", host="worker", slots=1, seen_at=timezone.now() + timedelta(hours=1))
    remote.git("branch", "theirs")
    registry.register(f"file://{remote.path}", "test")

    made = api.post(URL, {"branch": "theirs"}).json()
    assert (made["host"], Repo(Path(made["path"])).head()) == ("worker", remote.head())
    assert api.post(URL, {"branch": "theirs"}).json()["code"] == "BRANCH_CHECKED_OUT"
    assert api.post(URL, {"branch": "new", "base_ref": "main"}).status_code == 201
    Path(made["path"], "edit").touch()
    assert listed(api) == {"theirs": False, "new": True}
    assert api.delete(f"{URL}/{made['id']}").json()["saved"][0]["host"] == "worker"
    assert not list(home.rglob("objects"))
    assert not RemoteCall.objects.exists()


@pytest.mark.slow
def test_a_worker_on_another_host_answers_for_its_worktrees(start_serve, start_worker, remote):
    web, worker = start_serve(), start_worker()
    assert web.client.post("/api/v1/repositories", json={"source": f"file://{remote.path}"}).status_code == 201
    made = web.client.post(URL, json={"branch": "mine"}).json()
    assert Path(made["path"]).is_relative_to(worker.home)
    Path(made["path"], "edit").touch()
    wait_for(lambda: [(w["clean"], w["reachable"]) for w in web.client.get(URL).json()] == [(False, True)])
    assert len(web.client.delete(f"{URL}/{made['id']}").json()["saved"]) == 1
    assert not (web.home / "clones").exists()
