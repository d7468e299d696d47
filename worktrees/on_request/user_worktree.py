"""A worktree made on request. It is its owner's: Tendril looks at it, and removes it only when told."""

import json
import logging
import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

from tendril.core.errors import DomainError, Invalid
from worktrees import disk, manifests
from worktrees.agent_work import conversions, ignored_work, nested_repositories, saving, snapshots
from worktrees.agent_work.exclusions import Exclusions
from worktrees.config import Config
from worktrees.errors import GitError, SetupFailed
from worktrees.git import linked, pointers
from worktrees.git.command import Git, nul_separated
from worktrees.models import Purpose, SavedWork
from worktrees.pool import preparing
from worktrees.pool.pooled_worktree import PooledWorktree
from worktrees.repositories import copies, submodules
from worktrees.repositories.clones import Clone

logger = logging.getLogger(__name__)

RECORD = "workbench.json"  # in homes since the first release
# One thread each, because many are looked at side by side. The cache spares git from listing unchanged folders.
QUICK_LOOK = {"core.untrackedCache": "true", "core.preloadIndex": "false", "core.fsync": "none"}
STATUS = (
    "status",
    "--porcelain=v2",
    "-z",
    "--branch",
    "--no-ahead-behind",
    "--no-renames",
    "-unormal",
    "--ignore-submodules=dirty",
)


class UserWorktree:
    def __init__(self, clone: Clone, path: Path) -> None:
        self.clone, self.path, self.folder = clone, path, path.parents[1]

    @cached_property
    def _record(self) -> dict[str, Any]:
        return json.loads((self.folder / RECORD).read_bytes())

    @property
    def git(self) -> Git:
        return linked.git_for(self.clone, self.path, Path(self._record["git_dir"]))

    @property
    def _modules(self) -> dict[str, Path]:
        return {path: self.folder / "modules-pristine" / name for path, name in self._record["submodules"].items()}

    @property
    def _exclusions(self) -> Exclusions:
        return Exclusions(**self._record["exclusions"])

    def build(self, branch: str, config: Config) -> list[str]:
        """Check the branch out, and return notes on what it goes without."""
        git_dir = linked.add(self.clone, self.path, branch)
        git = linked.git_for(self.clone, self.path, git_dir)
        linked.fill(git)
        notes = self._notes_on_absent_copies(config)
        filler = submodules.Filler(self.clone, self.path, self.folder / "modules-pristine", notes.append)
        files: dict[str, Path] = {}
        try:
            files = self._ignored_among(git, copies.find(self.clone, config), notes)
            copies.place(files, self.path)
            filler.fill(git)
        except DomainError as error:
            notes.append(error.detail)
        for path, name in filler.git_dirs.items():
            linked.point_at(self.path / path, shutil.copytree(filler.folder / name, self.folder / "modules" / name))
        self._write_record(git_dir, filler.git_dirs, Exclusions.for_copies(self.clone, config, files, git))
        return notes

    def set_up(self, branch: str, config: Config, should_stop: Callable[[], bool]) -> list[str]:
        """Like `build`, but as an agent would find it: `setup` has run there, in the sandbox."""
        pooled, ref = PooledWorktree(self.clone, self.folder, Purpose.AGENT), f"refs/heads/{branch}"
        try:
            with pooled.using_caches():
                preparing.prepare(pooled, self.clone.git.text("rev-parse", ref), config, logger.debug, should_stop)
        except SetupFailed as failure:  # mending that may be what the worktree is for
            self.discard()
            return [f"It is not set up. {failure.detail}", *self.build(branch, config)]
        pooled.lend_submodules()
        pooled.git.run("symbolic-ref", "HEAD", ref)
        setup = pooled.state.setup
        self._write_record(Path(pooled.state.git_dir), setup.submodules, setup.exclusions)
        notes = self._notes_on_absent_copies(config)
        tracked = set(self.clone.files(pooled.state.commit))
        copied = {name: source for name, source in copies.find(self.clone, config).items() if name not in tracked}
        for name in copied.keys() - self._ignored_among(self.git, copied, notes):
            disk.remove(self.path / name)
        return notes

    def look(self) -> tuple[str, bool]:
        """Its branch, and whether it is clean, from the files as they are now."""
        if not self._is_linked():
            raise GitError("status", "the repository has forgotten this worktree")
        git = self.git
        fields = git.with_config(QUICK_LOOK).with_env(GIT_INDEX_FILE=self._own_index()).fields(*STATUS)
        branch = next(field.removeprefix("# branch.head ") for field in fields if field.startswith("# branch.head "))
        clean = all(field.startswith("# ") for field in fields) and not snapshots.submodule_edits(git, self._modules)
        return branch, clean

    def snapshot(self, message: str) -> str:
        """HEAD plus the uncommitted edits, as a commit of them would be."""
        with snapshots.spare_index(self.git) as git:
            snapshots.distrust_marks(git)
            snapshots.stage(self.clone, git, self._exclusions)
            return self._commit(git.text("write-tree"), self._head(), message)

    def save(self, branch: str, actor: str) -> SavedWork | None:
        reason = "Its worktree was removed."
        if not self.path.is_dir():
            return None
        if not self._is_linked():
            start = self.clone.git.commit_id(f"refs/heads/{branch}") or self.clone.base(fetch=False).commit
            self._record["git_dir"] = str(linked.relink(self.clone, self.path, start))
        self._refuse_what_cannot_be_saved()
        commit = self._everything(f"Save unfinished work\n\n{reason}")
        return saving.keep(self.clone, commit, branch=branch, reason=reason, actor=actor)

    def follow_move(self) -> None:
        """Find its git directory again, once the repository's folder has moved."""
        if not self._is_linked() and self.path.is_dir() and (git_dir := linked.git_dir_of(self.clone, self.path)):
            linked.point_at(self.path, git_dir)
            self._write_record(git_dir, self._record["submodules"], self._exclusions)

    def discard(self) -> None:
        linked.remove(self.clone, self.path)
        disk.remove(self.folder)

    def _write_record(self, git_dir: Path, modules: dict[str, str], exclusions: Exclusions) -> None:
        self._record = {"git_dir": str(git_dir), "submodules": modules, "exclusions": asdict(exclusions)}
        disk.write_whole(self.folder / RECORD, json.dumps(self._record).encode())

    def _notes_on_absent_copies(self, config: Config) -> list[str]:
        return [f"copy: there is no {entry}." for entry in copies.absent(self.clone, config)]

    def _head(self) -> list[str]:
        """As parents: there is none on a branch without commits."""
        head = self.git.commit_id("HEAD")
        return [head] if head else []

    def _commit(self, tree: str, parents: list[str], message: str) -> str:
        if len(parents) == 1 and tree == self.clone.tree(parents[0]):
            return parents[0]
        return self.clone.commit_tree(tree, parents, message)

    def _everything(self, message: str) -> str:
        """The files byte for byte, with ignored sources and edits in submodules. What is only staged is a parent."""
        clone, head = self.clone, self._head()
        with snapshots.spare_index(self.git) as git:
            staged = git.attempt("write-tree").output.decode().strip()  # none during a conflict
            snapshots.distrust_marks(git)
            omissions = snapshots.stage(clone, git, self._exclusions, unlock=True).omissions
            if omissions.too_much:
                detail = f"With {omissions.too_much[0]}, the ignored source files come to over {ignored_work.LIMIT}."
                raise Invalid(
                    "WORK_CANNOT_BE_SAVED", detail, "Delete it or move it out of the worktree, and try again."
                )
            others = (*omissions.to_save, *snapshots.submodule_edits(git, self._modules), *submodules.stray_files(git))
            snapshots.add_for_saving(clone, git, others, self._exclusions)
            tree = git.text("write-tree")
            parents = head
            if staged not in ("", tree, *map(clone.tree, head)):
                parents = [*head, clone.commit_tree(staged, head, "Save what was staged")]
            commit = self._commit(tree, parents, message)
            changed = {path for _, path in clone.changes(head[0], commit)} if head else set(clone.files(commit))
            if conversions.keep_exact_bytes(git, clone.hash_name, changed, never=self._exclusions.secret_blobs):
                return self._commit(git.text("write-tree"), [commit], "Save the bytes that git would convert")
        return commit

    def _refuse_what_cannot_be_saved(self) -> None:
        declared = submodules.declared_in(self.git)
        for path in nested_repositories.everywhere(self.path):
            if path in declared and path not in self._modules:
                detail = f"The submodule {path} was added in this worktree, and Tendril cannot save what is in it."
                raise Invalid("WORK_CANNOT_BE_SAVED", detail, "Push its work, empty that folder, and try again.")
            git_dir = pointers.git_dir(self.path / path)
            if nested_repositories.may_hold_only_copy(self.clone, git_dir, self._modules.get(path)):
                detail = f"The repository at {path} in this worktree has commits or stashes that may be nowhere else."
                hint = "Push them and empty that folder, or move it out of the worktree. Then try again."
                raise Invalid("WORK_CANNOT_BE_SAVED", detail, hint)

    def _is_linked(self) -> bool:
        return linked.belongs_to(Path(self._record["git_dir"]), self.path)

    def _own_index(self) -> Path:
        """A copy, which git may keep fresh without ever taking the lock that the owner's commands need."""
        theirs = Path(self._record["git_dir"], "index")
        ours = self.folder / f"index-{manifests.signature(theirs)}"
        if not ours.exists():
            for outdated in self.folder.glob("index-*[0-9]"):
                outdated.unlink(missing_ok=True)
            with suppress(FileNotFoundError), tempfile.TemporaryDirectory(dir=self.folder) as draft:
                Path(shutil.copy2(theirs, draft)).replace(ours)
        return ours

    def _ignored_among(self, git: Git, files: dict[str, Path], notes: list[str]) -> dict[str, Path]:
        """The owner commits with plain git, which only .gitignore keeps from adding them."""
        if not files:
            return {}
        reply = git.attempt("check-ignore", "-z", "--stdin", stdin=nul_separated(files))
        ignored = os.fsdecode(reply.output).split("\0")
        notes += [f"copy: {name} is left out, because git would not ignore it." for name in files.keys() - ignored]
        return {name: files[name] for name in files.keys() & ignored}
