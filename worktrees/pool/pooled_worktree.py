"""One place in the pool: a checkout at a stable path, and a record of exactly what it should hold."""

import json
import logging
import math
import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from functools import cached_property, partial
from pathlib import Path, PurePosixPath

from filelock import FileLock

from tendril.core.ids import new_id
from tendril.core.processes.command import Editions
from worktrees import disk, manifests
from worktrees.agent_work.exclusions import Exclusions
from worktrees.git import linked, private_git
from worktrees.git.command import Git, nul_separated
from worktrees.git.history import Change
from worktrees.manifests import Manifest
from worktrees.models import Purpose
from worktrees.pool import cache_editions, cleaning, subprocess_calls
from worktrees.pool.homes import Homes
from worktrees.pool.setup_inputs import Inputs
from worktrees.repositories.clones import Clone

logger = logging.getLogger(__name__)

LARGE_MANIFEST_BYTES = 300_000  # some 5,000 paths, which take as long to look at as Python takes to start
MOST_MOVED = 200  # newer signatures that are kept in the state, so that the manifest is seldom written


class Phase(StrEnum):
    UNSOUND = "unsound"  # not built, or left half-way: it holds no work, and is built anew
    UNKNOWN = "unknown"  # its record is unreadable, as after a power cut
    READY = "ready"
    BORROWED = "borrowed"  # it may hold work that is nowhere else
    RETURNED = "returned"  # the agent's work is safe, but a person may have edited it since
    USED = "used"  # the work is safe, and it needs cleaning


@dataclass
class Setup:
    """What `setup`, `copy` and submodules have put in the checkout."""

    key: str = ""  # empty when nothing has been
    tops: list[str] = field(default_factory=list)  # the outermost paths that they made or changed
    inputs: list[str] = field(default_factory=list)  # tracked paths that `copy` and submodules depend on
    submodules: dict[str, str] = field(default_factory=dict)  # by path: the name of its git directory
    stores: list[str] = field(default_factory=list)
    exclusions: Exclusions = field(default_factory=Exclusions)


@dataclass
class State:
    phase: str = Phase.UNSOUND
    git_dir: str = ""
    commit: str = ""
    moved: dict[str, int | None] = field(default_factory=dict)  # signatures that are newer than the manifest's
    setup: Setup = field(default_factory=Setup)
    failed_warming: str = ""  # the set-up that last failed in the background
    key: str = ""  # of the borrower
    branch: str = ""
    tip: str = ""


class PooledWorktree:
    def __init__(self, clone: Clone, folder: Path, purpose: str = "") -> None:
        """`purpose` is for a folder outside the pool, whose name does not say."""
        self.clone, self.folder = clone, folder
        named, _, number = folder.name.partition("-")
        self.purpose, self.number = purpose or named, int(number or 0)
        self.path = folder / "work" / checkout_name(clone)
        self.private_git_dir = folder / "git"
        self.modules, self.pristine_modules = folder / "modules", folder / "modules-pristine"
        self.inputs_record = folder / "setup-inputs.json"  # apart from the state, since it can be long
        self._manifest_file = folder / "manifest.json"
        self.homes = Homes(folder)
        self.cache_editions: Editions = {}
        self.state = State()
        self.load()

    # A borrower holds both locks. Cleaning and warming hold only `busy`, so a borrower may claim and wait.
    @cached_property
    def claim(self) -> FileLock:
        return FileLock(self.folder.with_suffix(".claim"), thread_local=False)

    @cached_property
    def busy(self) -> FileLock:
        return FileLock(self.folder.with_suffix(".busy"), thread_local=False)

    @contextmanager
    def using_caches(self) -> Iterator[None]:
        """Around its set-up and all that follows, which must find the same downloads."""
        with cache_editions.held(self.purpose) as self.cache_editions:
            yield

    @property
    def git(self) -> Git:
        git = linked.git_for(self.clone, self.path, Path(self.state.git_dir))
        return git.with_config({"core.excludesFile": str(self.folder / "excludes")})

    @property
    def may_hold_work(self) -> bool:
        return self.state.phase in (Phase.BORROWED, Phase.RETURNED)

    @property
    def idle_seconds(self) -> float:
        note = self.folder.with_suffix(".used")
        return time.time() - note.stat().st_mtime if note.exists() else math.inf

    def load(self) -> State:
        try:
            fields = json.loads((self.folder / "state.json").read_bytes())
            setup = fields.pop("setup")
            setup["exclusions"] = Exclusions(**setup["exclusions"])
            self.state = State(**fields, setup=Setup(**setup))
        except FileNotFoundError:
            self.state = State()
        except (ValueError, KeyError, TypeError):
            self.state = State(Phase.UNKNOWN)
        return self.state

    def enter(self, phase: Phase) -> None:
        self.state.phase = phase
        disk.write_whole(self.folder / "state.json", json.dumps(asdict(self.state)).encode())

    def is_linked(self) -> bool:
        return bool(self.state.git_dir) and linked.belongs_to(Path(self.state.git_dir), self.path)

    def move_to(self, commit: str) -> None:
        """From READY or UNSOUND, come to hold `commit`. What `setup` made stays, if it is still right."""
        if self.state.phase != Phase.READY or not self.is_linked() or not self.path.is_dir():
            return self._build(commit)
        if commit == self.state.commit:
            return None
        changes = self.clone.changes(self.state.commit, commit)
        paths = [change.path for change in changes]
        if any(path.rpartition("/")[2] == ".gitattributes" for path in paths):  # it changes how other files are written
            return self._build(commit)
        if self._outdates_setup(changes, commit):
            self.clean(keep_setup=False)
        self.enter(Phase.UNSOUND)
        self.git.run("read-tree", "-m", "-u", self.state.commit, commit)
        self.set_head(commit)
        self.state.commit = commit
        self.state.moved |= manifests.signatures(self.path, paths)
        return self.enter(Phase.READY)

    def set_head(self, commit: str) -> None:
        if "extensions.refstorage" in self.clone.settings:
            self.git.run("update-ref", "--no-deref", "HEAD", commit)
        else:  # it is a plain file, and only the holder of this pooled worktree writes it
            disk.write_whole(Path(self.state.git_dir, "HEAD"), f"{commit}\n".encode())

    def clean(self, *, keep_setup: bool = True) -> None:
        """Undo whatever has happened since the manifest was taken. Any work must have been saved."""
        state = self.state
        self.path.chmod(self.folder.stat().st_mode)
        repairs = self._find_repairs(keep_setup)  # first, so that a worker that stops meanwhile costs no set-up
        self.enter(Phase.UNSOUND)
        self.homes.reset(keep_for=state.key)
        linked.point_at(self.path, Path(state.git_dir))
        disk.remove(self.private_git_dir)
        if state.tip and self.purpose == Purpose.AGENT:  # collecting its work has changed the index
            self.git.run("read-tree", "--reset", state.commit)
            self.set_head(state.commit)

        for path in repairs.to_remove:
            disk.remove(self.path / path)
        self._check_out(repairs.to_check_out)
        state.moved |= manifests.signatures(self.path, repairs.stale)
        if not repairs.keeps_setup:
            state.setup = Setup()
            self.homes.forget_setup()
        if not repairs.keeps_setup or len(state.moved) > MOST_MOVED:
            manifest, made = self.read_manifest()
            self.write_manifest(manifest, made if repairs.keeps_setup else {})
        state.key = state.branch = state.tip = ""
        self.enter(Phase.READY)

    def renew(self, files: list[str]) -> None:
        """Write tracked files again, so that they have new times. Leaves the pooled worktree UNSOUND."""
        self.enter(Phase.UNSOUND)
        manifest, _ = self.read_manifest()
        tracked = {
            path: manifest[path] for path in files if path in manifest and not manifests.is_folder(manifest[path])
        }
        for path in tracked:
            disk.remove(self.path / path)
        self._check_out(tracked)
        self.state.moved |= manifests.signatures(self.path, tracked)

    def discard(self) -> None:
        self._empty()
        disk.remove(self.folder)

    def read_manifest(self) -> tuple[Manifest, dict[str, int | None]]:
        """What the checkout should hold, and for each path that `setup` changed, its signature from before.

        A new folder stands there for all that it holds.
        """
        return cleaning.read_manifest(self._manifest_file, self.state.moved)

    def write_manifest(self, manifest: Manifest, made: dict[str, int | None]) -> None:
        disk.write_whole(self._manifest_file, json.dumps([manifest, made]).encode())
        self.state.moved = {}

    def lend_git(self, commit: str, branch: str) -> None:
        """Point the checkout at a new private git directory, in which `commit` is checked out."""
        clone, private = self.clone, self.private_git_dir
        private_git.create(private, clone.common_dir, commit, clone.settings | clone.identity, branch)
        refs = private_git.shared_refs(clone)
        for file in (private / "packed-refs", self.folder / "refs-given"):
            file.write_bytes(refs)
        shutil.copy2(Path(self.state.git_dir, "index"), private)
        rules = b"\n".join([*_users_ignore_rules(clone), self.state.setup.exclusions.ignore_rules()])
        for file in (private / "info/exclude", self.folder / "excludes"):
            file.write_bytes(rules)
        linked.point_at(self.path, private)

    def lend_submodules(self) -> None:
        disk.remove(self.modules)
        if self.state.setup.submodules:
            shutil.copytree(self.pristine_modules, self.modules)

    def _build(self, commit: str) -> None:
        self._empty()
        self.homes.forget_setup()
        self.state.commit = commit
        self.state.git_dir = str(linked.add(self.clone, self.path, "--detach", commit))
        linked.fill(self.git)
        self.write_manifest(manifests.scan(self.path), {})
        self.enter(Phase.READY)

    def _empty(self) -> None:
        if self.state.phase == Phase.UNKNOWN and self.purpose == Purpose.AGENT and self.path.is_dir():
            kept = self.path.rename(self.folder.with_name(f"kept-{new_id()}"))
            logger.warning("The record of %s is unreadable. It may hold work, so it is now at %s", self.path, kept)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.state = State(failed_warming=self.state.failed_warming)
        self.enter(Phase.UNSOUND)
        linked.remove(self.clone, self.path)

    def _find_repairs(self, keep_setup: bool) -> cleaning.Repairs:
        find = partial(cleaning.find_repairs, self.path, self._manifest_file, self.state.moved, keep_setup)
        return subprocess_calls.call(find) if self._manifest_file.stat().st_size > LARGE_MANIFEST_BYTES else find()

    def _check_out(self, tracked: Manifest) -> None:
        for path in sorted(tracked):
            if manifests.is_folder(tracked[path]):
                (self.path / path).mkdir()
        if files := [path for path in tracked if not manifests.is_folder(tracked[path])]:
            self.git.run("checkout-index", "--force", "--index", "-z", "--stdin", stdin=nul_separated(files))

    def _outdates_setup(self, changes: list[Change], commit: str) -> bool:
        setup = self.state.setup
        if not setup.key:
            return False
        paths = {change.path for change in changes}
        tops = set(setup.tops)
        if not paths.isdisjoint(setup.inputs) or any(manifests.is_within(path, tops) for path in paths):
            return True
        inputs = Inputs.load(self.inputs_record)
        came_or_went: set[str] = set()
        if (tops or inputs.command) and any(change.status != "M" for change in changes):
            with_folders = ("-r", "-t", "-z", "--name-only", "--no-renames", "--diff-filter=ADT")
            came_or_went.update(self.clone.git.fields("diff-tree", *with_folders, self.state.commit, commit))
        # A folder that the commit no longer has would stay, for the sake of what `setup` put in it.
        if any(folder in came_or_went for top in tops for folder in manifests.folders_above(top)):
            return True
        return inputs.are_among(self.path, paths, came_or_went)


def checkout_name(clone: Clone) -> str:
    """Tools name things after the folder, so it is called what the user's is."""
    name = PurePosixPath(clone.repository.source.rpartition(":")[2]).name.removesuffix(".git")
    return re.sub(r"[^A-Za-z0-9_-]+", "-", name).strip("-")[:40] or "repository"


def _users_ignore_rules(clone: Clone) -> list[bytes]:
    default = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "git/ignore")
    files = (Path(clone.settings.get("core.excludesfile", default)).expanduser(), clone.common_dir / "info/exclude")
    return [disk.read_plain(file.resolve(), 1_000_000) for file in files]
