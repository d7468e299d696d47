"""Filling a checkout's submodules, each with a git directory of its own that borrows its objects."""

import os
import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from django.conf import settings

from worktrees import disk, manifests
from worktrees.errors import GitError, SetupFailed
from worktrees.git import index, linked, private_git, sources
from worktrees.git.branches import FETCH
from worktrees.git.command import GITLINK, Git, without_logins
from worktrees.git.names import ORIGIN
from worktrees.repositories import bases
from worktrees.repositories.clones import Clone

FILE_NAME = ".gitmodules"
_PATH_KEY = re.compile(r"submodule\.(.+)\.path")


@dataclass
class Filler:
    """Fills the submodules of one checkout. Their git directories go in `folder`."""

    clone: Clone
    checkout: Path
    folder: Path
    log: Callable[[str], object]
    git_dirs: dict[str, str] = field(default_factory=dict)  # by path: the name of its git directory
    stores: list[str] = field(default_factory=list)  # the object folders that they borrow from
    left_empty: bool = False

    def fill(self, git: Git) -> None:
        """An agent can edit .gitmodules, so only the base says where Tendril may fetch from."""
        if not os.path.lexists(git.folder / FILE_NAME):
            return
        origin = self.clone.settings.get(f"remote.{ORIGIN}.url", str(self.clone.path))
        base = bases.find(self.clone, fetch=False).commit
        self._fill(git, base, origin, self.clone.common_dir, self.clone.settings)

    def _fill(self, git: Git, trusted: str, origin: str, user_dir: Path, overrides: dict[str, str]) -> None:
        links = _links(git)
        known = _entries(git, "--blob", f"{trusted}:{FILE_NAME}") if links else {}
        for path, commit in links.items():
            target = git.folder / path
            name = str(target.relative_to(self.checkout))
            if path not in known:
                self.log(f"The submodule {name} stays empty until the base branch has it in {FILE_NAME}.")
                self.left_empty = True
                continue
            module, url = known[path]
            url = overrides.get(f"submodule.{module}.url") or _absolute(url, origin)
            users_own = user_dir / "modules" / module
            try:
                store = users_own if has(users_own, commit) else self._mirror(url, commit)
                git_dir = self.folder / str(len(self.git_dirs))
                private_git.create(git_dir, store, commit, self.clone.settings)
                inner = self._signed_in(Git(target, config=git.config)).at(target, git_dir)
                linked.fill(inner.with_config({f"remote.{ORIGIN}.url": url}))  # for LFS
            except GitError as error:
                problem = f"The submodule {name} cannot be had at {commit[:12]} from {without_logins(url)}."
                raise SetupFailed(problem, error.message) from None
            self.git_dirs[name] = git_dir.name
            self.stores.append(str(store / "objects"))
            self._fill(inner, commit, url, users_own, {})

    def _mirror(self, url: str, commit: str) -> Path:
        store = settings.TENDRIL_HOME / "clones" / f"module-{disk.short_hash(url)}.git"
        git = self._signed_in(Git(store, store))
        if self.clone.repository.is_url and not self.clone.repository.source.startswith("file:"):
            git = git.with_config({"protocol.file.allow": "never"})  # a remote repository may not name this disk
        with disk.locked(store, "remote"):
            if not has(store, commit):
                store.mkdir(parents=True, exist_ok=True)
                git.run("init", "--quiet", "--bare", "--template=")
                git.run(*FETCH, "--", url, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
            if not has(store, commit):
                git.run(*FETCH, "--", url, f"{commit}:refs/pinned/{commit}")
        return store

    def _signed_in(self, git: Git) -> Git:
        return sources.signed_in(git, self.clone.repository.source, self.clone.repository.login)


def declared_in(git: Git) -> set[str]:
    """The paths in the checkout's own .gitmodules."""
    file = git.folder / FILE_NAME
    return set(_entries(git, "--file", file)) if file.is_file() and not file.is_symlink() else set()


def has(store: Path, commit: str) -> bool:
    return (store / "objects").is_dir() and Git(store, store).commit_id(commit) is not None


def stray_files(git: Git) -> list[str]:
    """The files in the folders of submodules that were never filled. Git does not look there."""
    if not (declared := declared_in(git)):
        return []
    now = manifests.signatures(git.folder, declared.intersection(_links(git)))
    folders = [git.folder / path for path in declared if manifests.is_folder(now.get(path))]
    empty = [folder for folder in folders if not os.path.lexists(folder / ".git")]
    return [path for folder in empty for path in files_under(git.folder, folder)]


def files_under(root: Path, folder: Path) -> list[str]:
    """As paths from `root`, and without what is in a `.git`."""
    files = (Path(top, name).relative_to(root) for top, _, names in os.walk(folder) for name in names)
    return [str(file) for file in files if ".git" not in file.parts]


def _links(git: Git) -> dict[str, str]:
    if not os.path.lexists(git.folder / FILE_NAME):
        return {}
    return {entry.path: entry.blob for entry in index.entries(git) if entry.mode == GITLINK}


def _entries(git: Git, *source: str | Path) -> dict[str, tuple[str, str]]:
    """By path, each submodule's name and URL."""
    try:
        values = git.settings("--no-includes", *source)
    except GitError:  # there is no such file, or it is broken
        return {}
    names = (match[1] for key in values if (match := _PATH_KEY.fullmatch(key)))
    sound = (name for name in names if ".." not in name and not name.startswith("/"))
    return {values[f"submodule.{name}.path"]: (name, values.get(f"submodule.{name}.url", "")) for name in sound}


def _absolute(url: str, origin: str) -> str:
    """A URL that starts with ./ or ../ is relative to that of the repository around it."""
    if not url.startswith(("./", "../")):
        return url
    server, path = re.fullmatch(r"(\w+://[^/]*|[^/]*:|)(.*)", origin, re.DOTALL).groups()  # type: ignore[union-attr]
    return server + posixpath.normpath(f"{path}/{url}")
