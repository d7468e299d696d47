"""Giving a pooled checkout its submodules, its `copy` files and whatever `setup` makes."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from tendril.core.processes import Ending
from worktrees import disk, manifests
from worktrees.agent_work.exclusions import Exclusions
from worktrees.config import Config
from worktrees.errors import GitError, SetupFailed, Stopped
from worktrees.git import linked
from worktrees.pool import setup_inputs, subprocess_calls
from worktrees.pool.pooled_worktree import Phase, PooledWorktree, Setup
from worktrees.pool.running import Runner
from worktrees.pool.setup_inputs import Inputs
from worktrees.repositories import copies, submodules

logger = logging.getLogger(__name__)

SETUP_SECONDS = 3600
RECORD_VERSION = 2  # a checkout whose set-up was recorded in another way is set up again

Log = Callable[[str], object]


def setup_key(pooled: PooledWorktree, config: Config) -> str:
    given = config.variables(), config.copy_files, copies.digest(pooled.clone, config)
    return disk.short_hash(RECORD_VERSION, config.setup, given, config.sandbox, sorted(pooled.cache_editions.items()))


def reading_lock(folder: Path) -> FileLock:
    """Hold it to look through a busy checkout. Any read during `setup` counts as one of that command's inputs."""
    return FileLock(disk.lock_file(folder, "reading"))


def prepare(pooled: PooledWorktree, commit: str, config: Config, log: Log, should_stop: Callable[[], bool]) -> None:
    """Leave the pooled worktree READY, with exactly what a new checkout of `commit` would hold after its set-up."""
    if pooled.state.phase == Phase.USED:
        clean(pooled)
    key = setup_key(pooled, config)
    if pooled.state.phase == Phase.READY and pooled.state.setup.key not in ("", key):
        clean(pooled, keep_setup=False)
    try:
        try:
            pooled.move_to(commit)
        except (GitError, OSError, ValueError) as error:  # something has been at the idle checkout
            logger.info("Cannot move %s, so it is built anew: %s", pooled.path, error)
            pooled.enter(Phase.UNSOUND)
            pooled.move_to(commit)
    except GitError as error:
        raise SetupFailed(f"The commit {commit[:12]} cannot be checked out.", error.message) from None
    if pooled.state.setup.key != key:
        _set_up(pooled, config, key, log, should_stop)


def clean(pooled: PooledWorktree, *, keep_setup: bool = True) -> None:
    """A pooled worktree that cannot be cleaned becomes UNSOUND, and is built anew."""
    try:
        pooled.clean(keep_setup=keep_setup)
    except (GitError, OSError, ValueError) as error:
        logger.info("Cannot clean %s, so it will be built anew: %s", pooled.path, error)
        with suppress(OSError):  # on a full disk, building fails too
            pooled.enter(Phase.UNSOUND)


def _set_up(pooled: PooledWorktree, config: Config, key: str, log: Log, should_stop: Callable[[], bool]) -> None:
    clone, state = pooled.clone, pooled.state
    files = copies.find(clone, config)
    # uv, for one, reuses its last build of a project for as long as pyproject.toml keeps its time.
    pooled.renew(Inputs.load(pooled.inputs_record).files)
    Inputs().save(pooled.inputs_record)
    before, _ = pooled.read_manifest()
    tracked = [name for name in files if name in before]  # as `.env*` finds .env.example: the commit's own stays
    files = {name: source for name, source in files.items() if name not in before}
    inputs = [*tracked, submodules.FILE_NAME]
    state.setup = Setup(inputs=inputs, exclusions=Exclusions.for_copies(clone, config, files, pooled.git))
    try:
        _report_absences(pooled, config, log)
        if submodules.FILE_NAME in before and not _fill_submodules(pooled, log):
            key = "incomplete"  # so the next borrow tries again
        copies.place(files, pooled.path)
        if config.setup:
            _run_setup(pooled, config, before, log, should_stop)
    except (SetupFailed, Stopped):
        state.setup = Setup()
        pooled.enter(Phase.USED)  # cleaning removes the part that was made
        raise
    if files or config.setup or state.setup.submodules:
        _record(pooled, before)
    made = [
        top for top in state.setup.tops if top not in files and not manifests.is_within(top, state.setup.submodules)
    ]
    if setup_inputs.is_editable_install(pooled.path, made):
        replace(Inputs.load(pooled.inputs_record), only_installs=True).save(pooled.inputs_record)
    state.setup.key = key
    pooled.enter(Phase.READY)


def _report_absences(pooled: PooledWorktree, config: Config, log: Log) -> None:
    for entry in copies.absent(pooled.clone, config):
        log(f"copy: there is no {entry} in {copies.folder(pooled.clone)}, so the checkout goes without it.")
    if not linked.lfs_filter() and b"filter=lfs" in disk.read_plain(pooled.path / ".gitattributes", 1_000_000):
        log("git-lfs is not installed on this host, so LFS files hold only their pointers.")


def _fill_submodules(pooled: PooledWorktree, log: Log) -> bool:
    """Tell whether all of them could be filled."""
    disk.remove(pooled.pristine_modules)
    filler = submodules.Filler(pooled.clone, pooled.path, pooled.pristine_modules, log)
    filler.fill(pooled.git)
    for path, name in filler.git_dirs.items():
        linked.point_at(pooled.path / path, pooled.modules / name)
    setup = pooled.state.setup
    setup.submodules, setup.stores = filler.git_dirs, filler.stores
    setup.inputs += submodules.declared_in(pooled.git)
    return not filler.left_empty


def _run_setup(
    pooled: PooledWorktree, config: Config, tracked: manifests.Manifest, log: Log, should_stop: Callable[[], bool]
) -> None:
    assert config.setup
    log(f"Setting up: {config.setup}")
    pooled.lend_git(pooled.state.commit, "")
    pooled.lend_submodules()

    def on_line(_stream: str, line: str) -> None:
        log(line)

    runner = Runner(pooled, config)
    git_dir = pooled.private_git_dir
    with (
        reading_lock(pooled.folder),
        setup_inputs.recording(config.setup, pooled.path, tracked, git_dir, pooled.inputs_record) as env,
    ):
        outcome = runner.run(config.setup, env=env, timeout=SETUP_SECONDS, on_line=on_line, should_stop=should_stop)
    linked.point_at(pooled.path, Path(pooled.state.git_dir))
    if outcome.ending == Ending.STOPPED:
        raise Stopped
    if outcome.excess:
        raise SetupFailed(f"The set-up command was stopped because it {outcome.excess.what}.", outcome.output)
    if not outcome.ok:
        late = outcome.ending == Ending.TIMED_OUT
        how = f"took longer than {SETUP_SECONDS} s" if late else f"exited with {outcome.exit_code}"
        raise SetupFailed(f"The set-up command {how}: {config.setup}", outcome.output)
    pooled.homes.remember_setup()


def _record(pooled: PooledWorktree, before: manifests.Manifest) -> None:
    now = subprocess_calls.call(manifests.scan, pooled.path)
    # Bytecode beside tracked sources would outlive them, and Python judges it by a time in whole seconds.
    caches = {p for p in now.keys() - before.keys() if p == "__pycache__" or p.endswith("/__pycache__")}
    if caches := {path for path in caches if path.rpartition("/")[0] in before or "/" not in path}:
        for path in caches:
            disk.remove(pooled.path / path)
        now = {path: mark for path, mark in now.items() if not manifests.is_within(path, caches)}
    made = {path: before.get(path) for path in before.keys() | now.keys() if before.get(path) != now.get(path)}
    new = {path for path, mark in made.items() if mark is None}
    pooled.write_manifest(now, {path: mark for path, mark in made.items() if path.rpartition("/")[0] not in new})

    setup = pooled.state.setup
    setup.tops = [path for path in made if path.rpartition("/")[0] not in made]
    own = {path: mark for path, mark in made.items() if not manifests.is_within(path, setup.submodules)}
    setup.exclusions.add_setup(own, now)
