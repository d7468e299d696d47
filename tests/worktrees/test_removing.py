"""Removing a person's worktree saves their work byte for byte, or refuses."""

import subprocess
import venv
from pathlib import Path

import pytest

from tendril.core.errors import Invalid
from tests.support.repos import Repo, make_repo
from worktrees.on_request import managing


class Mine(Repo):
    def __init__(self, repository):
        self.row = managing.create(repository, "mine", actor="test")
        super().__init__(Path(self.row.path))

    def remove(self):
        return [saved.ref for saved in managing.delete(self.row.pk, actor="test")]


def stored(repo, ref, path):
    return subprocess.check_output(["git", "cat-file", "blob", f"{ref}:{path}"], cwd=repo.path)


@pytest.mark.parametrize("rule", ["", "*\n"])
def test_work_beside_a_virtual_environment_is_saved(repo, repository, rule):
    mine = Mine(repository)
    venv.create(mine.path / "backend", symlinks=True)
    mine.write({"backend/server.py": "1", "backend/lib/data.json": "2", "backend/.gitignore": rule})
    (ref,) = mine.remove()
    assert set(repo.files(ref)) - {"backend/.gitignore"} == {"README.md", "backend/lib/data.json", "backend/server.py"}


def test_ignored_sources_are_saved_and_output_is_not(repo, repository):
    repo.commit({".gitignore": "lib/\ndist/\n"})
    mine = Mine(repository)
    mine.write({"web/lib/api.js": "1", "dist/api.js": "2"})
    assert repo.files(mine.remove()[0]) == [".gitignore", "README.md", "web/lib/api.js"]


@pytest.mark.parametrize("then", [(), ("add", "-A"), ("commit", "-am", "Edit")])
@pytest.mark.parametrize(
    ("rule", "content"),
    [("* text=auto", b"a\r\nb\r\n"), ("* ident", b"$Id: mine $\n"), ("* filter=strip", b"code\noutput\n")],
)
def test_bytes_that_git_would_convert_are_saved(repo, repository, rule, content, then):
    repo.git("config", "filter.strip.clean", "sed /output/d")
    repo.commit({".gitattributes": rule})
    mine = Mine(repository)
    mine.write({"README.md": content, "new": content})
    if then:
        mine.git(*then)
    (ref,) = mine.remove()
    assert (stored(repo, ref, "README.md"), stored(repo, ref, "new")) == (content, content)


def test_a_conversion_that_a_checkout_undoes_is_kept(repo, repository, tmp_path):
    for direction in ("clean", "smudge"):
        repo.git("config", f"filter.hide.{direction}", "tr a-z n-za-m")
    repo.commit({".gitattributes": "*.enc filter=hide\n*.ini working-tree-encoding=UTF-16LE\n"})
    files = {"a.enc": b"clear", "a.ini": "é\r\n".encode("utf-16-le")}
    mine = Mine(repository)
    mine.write(files)
    (ref,) = mine.remove()
    assert stored(repo, ref, "a.enc") == b"pyrne"
    repo.git("worktree", "add", tmp_path / "restored", ref)
    assert {name: (tmp_path / "restored" / name).read_bytes() for name in files} == files


def test_line_endings_that_the_checkout_wrote_are_no_work(repo, repository):
    repo.git("config", "core.autocrlf", "true")
    assert Mine(repository).remove() == []


@pytest.mark.parametrize("folder", ["app", "ignored/deep/app"])
def test_a_nested_repository_with_commits_of_its_own_is_not_removed(repo, repository, tmp_path, folder):
    repo.commit({".gitignore": "ignored/\n"})
    mine = Mine(repository)
    nested = make_repo(mine.path / folder, {"code": "1"})
    with pytest.raises(Invalid, match=f"repository at {folder} "):
        mine.remove()
    nested.git("init", "--bare", tmp_path / "app.git")
    nested.git("remote", "add", "origin", tmp_path / "app.git")
    nested.commit({"code": "2"})
    nested.git("push", "origin", "main")
    nested.git("checkout", "HEAD~")
    mine.remove()
    assert not mine.path.exists()


@pytest.mark.parametrize("command", [("commit", "-am", "Edit"), ("stash",)])
def test_a_submodule_with_commits_of_its_own_is_not_removed(repo, repository, tmp_path, command):
    make_repo(tmp_path / "library", {"code": "1\n"})
    repo.git("submodule", "add", "../library", "lib")
    repo.git("commit", "-m", "Add the library")
    mine = Mine(repository)
    mine.write({"lib/code": "2\n"})
    mine.git("-C", "lib", *command)
    with pytest.raises(Invalid, match="repository at lib "):
        mine.remove()
