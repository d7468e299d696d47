"""Collecting what an agent did in a pooled checkout."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from worktrees import disk, linked, private_git, saving, snapshots
from worktrees.berths import Berth, Phase
from worktrees.errors import GitError
from worktrees.history import Change
from worktrees.importing import import_commits

logger = logging.getLogger(__name__)


@dataclass
class Collector:
    berth: Berth
    log: Callable[[str], object] = logger.info
    # After `commit_work`: each path that is not in the commit although it looks like work, with a phrase that says why.
    left_out: dict[str, str] = field(default_factory=dict)

    def commit_work(self, message: str) -> str:
        """Return a commit of the files as they are now. It descends from the last, whatever the agent did with git."""
        berth, clone, state = self.berth, self.berth.clone, self.berth.state
        start, seen = state.tip, private_git.head(berth.private_git_dir)
        # Its own commits lack the user's filters, so with git-crypt they would put clear text in the history.
        keeps_history = seen != start and not (berth.path.is_dir() and linked.users_filters(clone))
        head = (seen and keeps_history and self._import(seen)) or start
        edited = berth.path.is_dir() and self._stage([*clone.changes(start, head), *self._staged_since(start)])
        tip = start
        if edited or head != start:
            tree = berth.git.text("write-tree") if berth.path.is_dir() else clone.tree(head)
            parents = self._parents(start, head)
            unchanged = len(parents) == 1 and tree == clone.tree(parents[0])
            tip = parents[0] if unchanged else clone.commit_tree(tree, parents, message)
        for commit, name in private_git.side_tips(berth.private_git_dir, self._refs_given()).items():
            if commit not in (start, seen) and (side := self._import(commit)) and not clone.is_ancestor(side, tip):
                self.save(side, f"The agent left it in its {name}.")
        if tip != start:
            state.tip = tip
            berth.enter(Phase.BORROWED)  # until this commit is known to be safe
            berth.set_head(tip)
        return tip

    def save_all(self, reason: str) -> None:
        berth, state = self.berth, self.berth.state
        self._relink()
        message = f"Save unfinished work\n\n{reason}"
        safe = state.tip if state.phase == Phase.RETURNED else state.commit
        tip = self.commit_work(message)
        git_dirs = {path: berth.pristine_modules / name for path, name in state.setup.submodules.items()}
        if berth.path.is_dir() and snapshots.stage_submodule_edits(berth.git, git_dirs):
            self.save(berth.clone.commit_tree(berth.git.text("write-tree"), [tip], message), "Edits in a submodule.")
        if tip != safe:
            self.save(tip, reason)

    def save_tip(self, reason: str) -> None:
        if self.berth.state.tip != self.berth.state.commit:
            self.save(self.berth.state.tip, reason)

    def save(self, commit: str, reason: str) -> None:
        if saved := saving.keep(self.berth.clone, commit, branch=self.berth.state.branch, reason=reason):
            self.log(f"Saved work that is on no branch. {reason} Restore it with: {saved.restore_command}")

    def _stage(self, chosen: list[Change]) -> bool:
        """Whether an ignored file is tracked is the agent's choice, as with `git add -f` and `git rm --cached`."""
        berth, last_word = self.berth, {path: status for status, path in chosen}
        added, dropped = ([path for path in last_word if last_word[path] == status] for status in "AD")
        snapshots.unlock_path(berth.path)
        edited = snapshots.stage(berth.clone, berth.git, berth.state.setup.exclusions, added=added, unlock=True)
        return snapshots.untrack_ignored(berth.git, dropped) or edited

    def _staged_since(self, start: str) -> list[Change]:
        index = self.berth.private_git_dir / "index"
        given = Path(self.berth.state.git_dir, "index")  # the copy kept its time
        if not index.is_file() or index.is_symlink() or index.stat().st_mtime_ns == given.stat().st_mtime_ns:
            return []
        with suppress(GitError, OSError), snapshots.spare_index(self.berth.git, index) as git:
            fields = git.fields("diff-index", "--cached", "--name-status", "--no-renames", "-z", start)
            return list(map(Change, fields[::2], fields[1::2]))
        return []  # it has wrecked its index

    def _parents(self, start: str, head: str) -> list[str]:
        meeting = self.berth.clone.merge_base(start, head)
        if meeting == start:
            return [head]
        return [start] if meeting == head else [start, head]  # after a reset; after an amend or a switch

    def _import(self, commit: str) -> str | None:
        berth, state = self.berth, self.berth.state
        try:
            return import_commits(berth.clone, berth.private_git_dir, commit, state.tip, state.setup.exclusions)
        except GitError as error:
            self.log(f"The agent's commit {commit[:12]} is unusable, so only its files are taken: {error.message}")
            return None

    def _refs_given(self) -> bytes:
        return disk.read_plain(self.berth.folder / "refs-given", private_git.MAX_REFS_BYTES)

    def _relink(self) -> None:
        """Mend what a killed worker, or a `git worktree prune`, has done to the repository's side of the link."""
        berth = self.berth
        if not berth.is_linked():
            berth.state.git_dir = str(linked.relink(berth.clone, berth.path, berth.state.tip))
        for name in ("index.lock", "HEAD.lock"):
            Path(berth.state.git_dir, name).unlink(missing_ok=True)
