"""Collecting what an agent did in a pooled checkout."""

import logging
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from worktrees import disk, manifests
from worktrees.agent_work import conversions, nested_repositories, saving, snapshots
from worktrees.agent_work.importing import import_commits
from worktrees.agent_work.omissions import Omissions, on_one_line
from worktrees.errors import GitError
from worktrees.git import large_files, linked, pointers, private_git
from worktrees.git.history import Change
from worktrees.pool.pooled_worktree import Phase, PooledWorktree
from worktrees.repositories import submodules

logger = logging.getLogger(__name__)

LEFT_OUT = "It was left out of the change."


@dataclass
class Collector:
    pooled: PooledWorktree
    log: Callable[[str], object] = logger.info
    # After `commit_work`: each path that is not in the commit although it looks like work, with a phrase that says why.
    left_out: dict[str, str] = field(default_factory=dict)
    _omissions: Omissions = field(default_factory=Omissions)
    _logged: set[str] = field(default_factory=set)

    def commit_work(self, message: str) -> str:
        """Return a commit of the files as they are now. It descends from the last, whatever the agent did with git."""
        tip = self._collect(message)
        self._log_omissions()
        return tip

    def _collect(self, message: str) -> str:
        self._omissions = Omissions()
        pooled, clone, state = self.pooled, self.pooled.clone, self.pooled.state
        start, seen = state.tip, private_git.head(pooled.private_git_dir)
        # Its own commits lack the user's filters, so with git-crypt they would put clear text in the history.
        keeps_history = seen != start and not (pooled.path.is_dir() and linked.users_filters(clone))
        head = (seen and keeps_history and self._import(seen)) or start
        edited = pooled.path.is_dir() and self._stage([*clone.changes(start, head), *self._staged_since(start)])
        tip = start
        if edited or head != start:
            tree = pooled.git.text("write-tree") if pooled.path.is_dir() else clone.tree(head)
            parents = self._parents(start, head)
            unchanged = len(parents) == 1 and tree == clone.tree(parents[0])
            tip = parents[0] if unchanged else clone.commit_tree(tree, parents, message)
        for commit, name in private_git.side_tips(pooled.private_git_dir, self._refs_given()).items():
            if commit not in (start, seen) and (side := self._import(commit)) and not clone.is_ancestor(side, tip):
                self.save(side, on_one_line(f"The agent left it in its {name}."))
        if tip != start:
            state.tip = tip
            pooled.enter(Phase.BORROWED)  # until this commit is known to be safe
            pooled.set_head(tip)
        self._set_aside(tip)
        self.left_out = self._omissions.for_author()
        return tip

    def save_all(self, reason: str, *, worker_lost: bool = False) -> None:
        state = self.pooled.state
        self._relink()
        was_collected = state.phase == Phase.RETURNED
        safe = state.tip if was_collected else state.commit
        tip = self._collect(f"Save unfinished work\n\n{reason}")
        if not was_collected:  # or the run's log has these lines already
            self._log_omissions()
        self._save_what_was_set_aside()
        if tip != safe:
            self.save(tip, reason, worker_lost=worker_lost)
        self._note.unlink(missing_ok=True)

    def save_tip(self, reason: str) -> None:
        self._save_what_was_set_aside()
        if self.pooled.state.tip != self.pooled.state.commit:
            self.save(self.pooled.state.tip, reason)

    def save(self, commit: str, reason: str, *, worker_lost: bool = False) -> None:
        clone, branch = self.pooled.clone, self.pooled.state.branch
        if saved := saving.keep(clone, commit, branch=branch, reason=reason, worker_lost=worker_lost):
            self.log(f"Saved work that is on no branch. {reason} Restore it with: {saved.restore_command}")

    def _stage(self, chosen: list[Change]) -> bool:
        """Whether an ignored file is tracked is the agent's choice, as with `git add -f` and `git rm --cached`."""
        pooled, last_word = self.pooled, {path: status for status, path in chosen}
        added, modified, dropped = ({path for path in last_word if last_word[path] == status} for status in "AMD")
        snapshots.unlock_path(pooled.path)
        exclusions = pooled.state.setup.exclusions
        staged = snapshots.stage(
            pooled.clone, pooled.git, exclusions, added=added, modified=modified, unlock=True, screen=True
        )
        staged.omissions.routine |= self._omissions.routine  # of its commits
        self._omissions = staged.omissions
        self._note_submodule_edits()
        for path in staged.repositories:
            self._save_commits_in(path, pooled.path / path / ".git")
        return snapshots.untrack_ignored(pooled.git, dropped) or staged.edited

    def _note_submodule_edits(self) -> None:
        pooled, filled = self.pooled, self.pooled.state.setup.submodules
        pristine = {path: pooled.pristine_modules / name for path, name in filled.items()}
        moved = {}
        for path, name in filled.items():
            self._save_commits_in(path, pooled.modules / name, pristine[path])
            head = private_git.head(pooled.modules / name)
            if head and head != private_git.head(pristine[path]) and submodules.has(pristine[path], head):
                moved[path] = head
        for path in submodules.declared_in(pooled.git).difference(filled):
            git_dir = pointers.git_dir(pooled.path / path).resolve()
            if git_dir.is_relative_to(pooled.folder.resolve()) and git_dir.is_dir():
                self._omissions.routine[f"{path}/"] = "is a new submodule, of which only the link is committed"
                self._save_commits_in(path, git_dir)
        if paths := [*snapshots.submodule_edits(pooled.git, pristine, moved), *submodules.stray_files(pooled.git)]:
            after_setup, _ = pooled.read_manifest()
            for path in paths:
                if manifests.signature(pooled.path / path) != after_setup.get(path):
                    self._omissions.add_work(path, "is in a submodule, whose files a change here cannot hold")

    def _save_commits_in(self, path: str, git_dir: Path, pristine: Path | None = None) -> None:
        """A change holds at most the files of a repository inside the checkout."""
        if not disk.is_plain_folder(git_dir):
            return
        if not nested_repositories.may_hold_only_copy(self.pooled.clone, git_dir, pristine):
            return
        for commit, name in nested_repositories.unpushed_tips(git_dir).items():
            if pristine and submodules.has(pristine, commit):
                continue
            if imported := self._import(commit, git_dir):
                self.save(imported, on_one_line(f"The agent left it in the {name} of the repository at {path}."))

    @property
    def _note(self) -> Path:
        """Names the commit of what was left out. That is saved only when the run ends: a later turn may add it."""
        return self.pooled.folder / "left-out"

    def _set_aside(self, tip: str) -> None:
        pooled, clone = self.pooled, self.pooled.clone
        sizes = {
            path: (pooled.path / path).lstat().st_size
            for path in self._omissions.to_save
            if os.path.lexists(pooled.path / path)
        }
        large = {path: size for path, size in sizes.items() if size > large_files.MAX_BYTES}
        for path, size in large.items():
            reasons = self._omissions.notable if path in self._omissions.notable else self._omissions.routine
            reasons[path] = large_files.phrase_when_left_out(size)
        if sizes.keys() == large.keys():
            self._note.unlink(missing_ok=True)
            return
        with snapshots.spare_index(pooled.git) as git:
            files = snapshots.add_for_saving(clone, git, sizes.keys() - large.keys(), pooled.state.setup.exclusions)
            conversions.keep_exact_bytes(git, clone.hash_name, files, only=True)
            tree = git.text("write-tree")
        if self._noted()[:2] != [tip, tree]:
            commit = clone.commit_tree(tree, [tip], f"Save unfinished work\n\n{LEFT_OUT}") if files else tip
            disk.write_whole(self._note, f"{tip} {tree} {commit}".encode())

    def _save_what_was_set_aside(self) -> None:
        if noted := self._noted():
            self.save(noted[-1], LEFT_OUT)

    def _noted(self) -> list[str]:
        return disk.read_plain(self._note, 1000).decode().split()

    def _log_omissions(self) -> None:
        for line in self._omissions.lines():
            if line not in self._logged:
                self._logged.add(line)
                self.log(line)

    def _staged_since(self, start: str) -> list[Change]:
        index = self.pooled.private_git_dir / "index"
        given = Path(self.pooled.state.git_dir, "index")  # the copy kept its time
        if not index.is_file() or index.is_symlink() or index.stat().st_mtime_ns == given.stat().st_mtime_ns:
            return []
        with suppress(GitError, OSError), snapshots.spare_index(self.pooled.git, index) as git:
            fields = git.fields("diff-index", "--cached", "--name-status", "--no-renames", "-z", start)
            return list(map(Change, fields[::2], fields[1::2]))
        return []  # it has wrecked its index

    def _parents(self, start: str, head: str) -> list[str]:
        meeting = self.pooled.clone.merge_base(start, head)
        if meeting == start:
            return [head]
        return [start] if meeting == head else [start, head]  # after a reset; after an amend or a switch

    def _import(self, commit: str, git_dir: Path | None = None) -> str | None:
        pooled, state = self.pooled, self.pooled.state
        git_dir = git_dir or pooled.private_git_dir
        try:
            imported = import_commits(pooled.clone, git_dir, commit, state.tip, state.setup.exclusions, pooled.path)
        except GitError as error:
            self.log(f"The agent's commit {commit[:12]} is unusable, so only its files are taken: {error.message}")
            return None
        self._omissions.routine |= imported.dropped
        return imported.head

    def _refs_given(self) -> bytes:
        return disk.read_plain(self.pooled.folder / "refs-given", private_git.MAX_REFS_BYTES)

    def _relink(self) -> None:
        """Mend what a killed worker, or a `git worktree prune`, has done to the repository's side of the link."""
        pooled = self.pooled
        if not pooled.is_linked():
            pooled.state.git_dir = str(linked.relink(pooled.clone, pooled.path, pooled.state.tip))
        for name in ("index.lock", "HEAD.lock"):
            Path(pooled.state.git_dir, name).unlink(missing_ok=True)
