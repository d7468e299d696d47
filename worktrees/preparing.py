"""Giving a pooled checkout its submodules, its `copy` files and whatever `setup` makes."""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from tendril.core.processes import Ending
from worktrees import copies, disk, linked, manifests, setup_inputs, submodules
from worktrees.berths import Berth, Phase, Setup
from worktrees.config import Config
from worktrees.errors import GitError, SetupFailed, Stopped
from worktrees.exclusions import Exclusions
from worktrees.running import Runner
from worktrees.setup_inputs import Inputs

logger = logging.getLogger(__name__)

SETUP_SECONDS = 3600
RECORD_VERSION = 2  # a checkout whose set-up was recorded in another way is set up again

Log = Callable[[str], object]


def setup_key(berth: Berth, config: Config) -> str:
    given = config.variables(), config.copy_files, copies.digest(berth.clone, config)
    return disk.short_hash(RECORD_VERSION, config.setup, given, config.sandbox)


def prepare(berth: Berth, commit: str, config: Config, log: Log, should_stop: Callable[[], bool]) -> None:
    """Leave the berth READY, with exactly what a new checkout of `commit` would hold after its set-up."""
    if berth.state.phase == Phase.USED:
        clean(berth)
    key = setup_key(berth, config)
    if berth.state.phase == Phase.READY and berth.state.setup.key not in ("", key):
        clean(berth, keep_setup=False)
    try:
        try:
            berth.move_to(commit)
        except (GitError, OSError, ValueError) as error:  # something has been at the idle checkout
            logger.info("Cannot move %s, so it is built anew: %s", berth.path, error)
            berth.enter(Phase.UNSOUND)
            berth.move_to(commit)
    except GitError as error:
        raise SetupFailed(f"The commit {commit[:12]} cannot be checked out.", error.message) from None
    if berth.state.setup.key != key:
        _set_up(berth, config, key, log, should_stop)


def clean(berth: Berth, *, keep_setup: bool = True) -> None:
    """A berth that cannot be cleaned stays UNSOUND, and is built anew."""
    try:
        berth.clean(keep_setup=keep_setup)
    except (GitError, OSError, ValueError) as error:
        logger.info("Cannot clean %s, so it will be built anew: %s", berth.path, error)


def _set_up(berth: Berth, config: Config, key: str, log: Log, should_stop: Callable[[], bool]) -> None:
    clone, state = berth.clone, berth.state
    files = copies.find(clone, config)
    # uv, for one, reuses its last build of a project for as long as pyproject.toml keeps its time.
    berth.renew(Inputs.load(berth.inputs_record).files)
    Inputs().save(berth.inputs_record)
    before, _ = berth.read_manifest()
    tracked = [name for name in files if name in before]  # as `.env*` finds .env.example: the commit's own stays
    files = {name: source for name, source in files.items() if name not in before}
    inputs = [*tracked, submodules.FILE_NAME]
    state.setup = Setup(inputs=inputs, exclusions=Exclusions.for_copies(clone, config, files, berth.git))
    try:
        _report_absences(berth, config, log)
        if submodules.FILE_NAME in before and not _fill_submodules(berth, log):
            key = "incomplete"  # so the next borrow tries again
        copies.place(files, berth.path)
        if config.setup:
            _run_setup(berth, config, before, log, should_stop)
    except (SetupFailed, Stopped):
        state.setup = Setup()
        berth.enter(Phase.USED)  # cleaning removes the part that was made
        raise
    if files or config.setup or state.setup.submodules:
        _record(berth, before)
    made = [
        top for top in state.setup.tops if top not in files and not manifests.is_within(top, state.setup.submodules)
    ]
    if setup_inputs.is_editable_install(berth.path, made):
        replace(Inputs.load(berth.inputs_record), only_installs=True).save(berth.inputs_record)
    state.setup.key = key
    berth.enter(Phase.READY)


def _report_absences(berth: Berth, config: Config, log: Log) -> None:
    for entry in copies.absent(berth.clone, config):
        log(f"copy: there is no {entry} in {copies.folder(berth.clone)}, so the checkout goes without it.")
    if not linked.lfs_filter() and b"filter=lfs" in disk.read_plain(berth.path / ".gitattributes", 1_000_000):
        log("git-lfs is not installed on this host, so LFS files hold only their pointers.")


def _fill_submodules(berth: Berth, log: Log) -> bool:
    """Tell whether all of them could be filled."""
    disk.remove(berth.pristine_modules)
    filler = submodules.Filler(berth.clone, berth.path, berth.pristine_modules, log)
    filler.fill(berth.git)
    for path, name in filler.git_dirs.items():
        linked.point_at(berth.path / path, berth.modules / name)
    setup = berth.state.setup
    setup.submodules, setup.stores = filler.git_dirs, filler.stores
    setup.inputs += submodules.declared_in(berth.git)
    return not filler.left_empty


def _run_setup(
    berth: Berth, config: Config, tracked: manifests.Manifest, log: Log, should_stop: Callable[[], bool]
) -> None:
    assert config.setup
    log(f"Setting up: {config.setup}")
    berth.lend_git(berth.state.commit, "")
    berth.lend_submodules()

    def on_line(_stream: str, line: str) -> None:
        log(line)

    runner = Runner(berth, config)
    with setup_inputs.recording(config.setup, berth.path, tracked, berth.private_git_dir, berth.inputs_record):
        outcome = runner.run(config.setup, timeout=SETUP_SECONDS, on_line=on_line, should_stop=should_stop)
    linked.point_at(berth.path, Path(berth.state.git_dir))
    if outcome.ending == Ending.STOPPED:
        raise Stopped
    if not outcome.ok:
        late = outcome.ending == Ending.TIMED_OUT
        how = f"took longer than {SETUP_SECONDS} s" if late else f"exited with {outcome.exit_code}"
        raise SetupFailed(f"The set-up command {how}: {config.setup}", outcome.output)
    berth.homes.remember_setup()


def _record(berth: Berth, before: manifests.Manifest) -> None:
    now = manifests.scan(berth.path)
    # Bytecode beside tracked sources would outlive them, and Python judges it by a time in whole seconds.
    caches = {p for p in now.keys() - before.keys() if p == "__pycache__" or p.endswith("/__pycache__")}
    if caches := {path for path in caches if path.rpartition("/")[0] in before or "/" not in path}:
        for path in caches:
            disk.remove(berth.path / path)
        now = {path: mark for path, mark in now.items() if not manifests.is_within(path, caches)}
    made = {path: before.get(path) for path in before.keys() | now.keys() if before.get(path) != now.get(path)}
    berth.write_manifest(now, made)

    setup = berth.state.setup
    setup.tops = [path for path in made if path.rpartition("/")[0] not in made]
    own = {path: mark for path, mark in made.items() if not manifests.is_within(path, setup.submodules)}
    setup.exclusions.add_setup(own, now)
