"""Moving and removing a repository. The agent is a shell script."""

from pathlib import Path

import pytest

from plans import jobs
from plans.models import Plan
from tasks.models import Task
from tendril.core.admin.display import url_for, url_of
from tests.support.repos import Repo, make_repo
from worktrees import former_places, upkeep
from worktrees.errors import GitError
from worktrees.models import Purpose, Repository, SavedWork, Worktree
from worktrees.pool import allocation
from worktrees.repositories import clones, registry

REPOSITORIES = "/api/v1/repositories"


def only(api):
    [repository] = api.get(REPOSITORIES).json()
    return repository


def move(api, source):
    return api.patch(f"{REPOSITORIES}/{only(api)['id']}", {"source": str(source)})


def remove(api):
    return api.delete(f"{REPOSITORIES}/{only(api)['id']}")


def land(shop, plan):
    shop.post(plan, "merge")
    jobs.merges.drain()
    return shop.get(plan)["standing"]


def held_plan(shop):
    plan = shop.run()
    jobs.admissions.drain()
    allocation.settle()
    upkeep.tend_all(lambda: False)
    return plan


@pytest.mark.slow
def test_work_goes_on_in_a_folder_that_was_renamed(make_factory, api, tmp_path):
    shop = make_factory()
    plan = held_plan(shop)
    mine = Repo(Path(api.post("/api/v1/worktrees", {"branch": "mine"}).json()["path"]))
    (mine.path / "notes").write_text("half done")
    pooled = [Path(row.path) for row in Worktree.objects.exclude(purpose=Purpose.USER)]
    (Path(Worktree.objects.get(purpose=Purpose.AGENT).path) / "stray.py").write_text("by hand")

    store = Repo(shop.repo.path.rename(tmp_path / "store"))
    assert only(api)["state"] == "unreachable"
    moved = move(api, store.path).json()
    assert (moved["name"], moved["source"], moved["state"]) == ("local/shop", str(store.path), "valid")
    assert mine.git("status", "--porcelain") == "?? notes"

    former_places.tidy()
    assert len(pooled) == 2 and not any(path.exists() for path in pooled)
    assert store.git("show", f"{SavedWork.objects.get().commit}:stray.py") == "by hand"
    assert store.git("worktree", "list").count("\n") == 1
    assert land(shop, plan) == "merged"
    assert (store.path / "answer").read_text() == "42\n"


def test_a_missing_folder_is_not_valid_and_does_not_block_its_name(api, admin_client, repo, tmp_path):
    repository = registry.register(repo.path, "test")
    (tmp_path / "projects").mkdir()
    now_at = repo.path.rename(tmp_path / "projects" / repo.path.name)
    for url in (url_for(Repository, "changelist"), url_of(repository)):
        page = admin_client.get(url).text
        assert "Unreachable" in page and "Valid" not in page

    stranger = make_repo(tmp_path / "other" / repo.path.name, {"other": "project"})
    assert api.post(REPOSITORIES, {"source": str(stranger.path)}).json()["code"] == "REPOSITORY_NAME_TAKEN"
    assert move(api, stranger.path).json()["code"] == "DIFFERENT_REPOSITORY"
    assert api.post(REPOSITORIES, {"source": str(now_at)}).json()["id"] == repository.pk
    assert only(api)["state"] == "valid"


def test_a_url_that_cannot_be_fetched_says_so_until_it_is_moved(api, remote, tmp_path):
    repository = registry.register(f"file://{remote.path}", "test")
    clone = clones.open_clone(repository)
    now_at = remote.path.rename(tmp_path / "elsewhere.git")
    with pytest.raises(GitError):
        clone.base()
    assert only(api)["state"] == "unreachable"
    assert move(api, f"file://{now_at}").json()["state"] == "valid"
    assert clones.open_clone(Repository.objects.get()).base().branch == "main"


@pytest.mark.slow
def test_a_move_leaves_no_work_behind(make_factory, api, tmp_path):
    shop = make_factory()
    shop.repo.git("clone", shop.repo.path, tmp_path / "copy")
    plan = shop.start()
    assert move(api, tmp_path / "copy").json()["code"] == "REPOSITORY_IN_USE"
    shop.work(plan)
    jobs.admissions.drain()
    allocation.settle()
    assert move(api, tmp_path / "copy").json()["code"] == "BRANCHES_LEFT_BEHIND"
    shop.repo.git("push", tmp_path / "copy", "refs/heads/tendril/*")
    worktree = api.post("/api/v1/worktrees", {"branch": "mine"}).json()
    assert move(api, tmp_path / "copy").json()["code"] == "WORKTREES_LEFT_BEHIND"
    api.delete(f"/api/v1/worktrees/{worktree['id']}")

    assert move(api, tmp_path / "copy").status_code == 200
    former_places.tidy()
    assert "\n" not in shop.repo.git("worktree", "list")
    assert land(shop, plan) == "merged"
    assert [(top / "answer").read_text() for top in (shop.repo.path, tmp_path / "copy")] == ["0\n", "42\n"]


@pytest.mark.slow
def test_a_removed_repository_keeps_its_history_and_can_come_back(make_factory, api, admin_client, tmp_path):
    shop = make_factory()
    running = shop.start()
    assert remove(api).json()["code"] == "REPOSITORY_IN_USE"
    shop.post(running, "cancel")
    plan = held_plan(shop)
    mine = Path(api.post("/api/v1/worktrees", {"branch": "mine"}).json()["path"])
    api.post("/tasks", {"id": "later", "title": "t", "status": "pending", "assignee": "tendril"})

    removed = remove(api).json()
    assert (removed["state"], api.get(REPOSITORIES).json()) == ("removed", [])
    assert api.delete(f"{REPOSITORIES}/{removed['id']}").status_code == 404
    former_places.tidy()
    assert [row.path for row in Worktree.objects.all()] == [str(mine)] and (mine / "answer").exists()
    assert shop.get(plan)["state"] == "Icebox"
    assert shop.repo.git("show", f"{shop.get(plan)['branch']}:answer") == "42"
    pages = (
        "/admin/",
        "/admin/charts/",
        url_of(Plan.objects.get(pk=plan["id"])),
        url_of(Repository.with_removed.get()),
    )
    assert {admin_client.get(url).status_code for url in pages} == {200}
    shop.post(plan, "approve")
    assert shop.post(plan, "run", status=400)["code"] == "REPOSITORY_REMOVED"

    registry.register(
        make_repo(tmp_path / "web", {".tendril.toml": shop.repo.git("show", "main:.tendril.toml")}).path, "t"
    )
    jobs.dispatch.drain()
    assert Task.objects.values_list("status", "repo").get() == ("pending", "local/shop")

    assert api.post(REPOSITORIES, {"source": str(shop.repo.path)}).json()["id"] == removed["id"]
    assert shop.then(plan, "verify")["state"] == "Completed"


def test_the_name_of_a_removed_repository_is_free(api, repo, tmp_path):
    name = registry.register(repo.path, "test").name
    remove(api)
    assert registry.register(make_repo(tmp_path / "new" / repo.path.name, {"a": "b"}).path, "test").name == name
    assert api.post(REPOSITORIES, {"source": str(repo.path)}).json()["code"] == "REPOSITORY_NAME_TAKEN"


def test_only_an_admin_changes_a_repository_and_only_its_source(api, api_for, repo):
    path = f"{REPOSITORIES}/{registry.register(repo.path, 'test').pk}"
    other = api_for(scopes=["plans:write", "worktrees:write"])
    assert other.delete(path).status_code == other.patch(path, {"source": "/"}).status_code == 403
    assert api.patch(path, {"source": str(repo.path), "name": "a/b"}).json()["detail"].startswith("name:")
    assert api.patch(path, {"source": "/nowhere"}).json()["code"] == "BAD_SOURCE"
    assert api.delete(f"{REPOSITORIES}/{10**30}").status_code == 404


def test_the_console_shows_a_worktree_as_it_is_now(api, admin_client, repo):
    registry.register(repo.path, "test")
    path = Path(api.post("/api/v1/worktrees", {"branch": "mine"}).json()["path"])
    pages = (url_for(Worktree, "changelist"), url_of(Worktree.objects.get()))
    assert all("is-clean" in admin_client.get(url).text for url in pages)
    (path / "edit").write_text("new")
    assert all("is-dirty" in admin_client.get(url).text for url in pages)


@pytest.mark.slow
def test_a_run_that_lost_its_folder_goes_on_after_the_move(make_factory, api, tmp_path):
    shop = make_factory()
    plan = shop.start()
    now_at = shop.repo.path.rename(tmp_path / "store")
    assert shop.work(plan)["waiting"]["code"] == "REPOSITORY"
    assert move(api, now_at).status_code == 200
    assert shop.work(plan)["state"] == "Completed"
