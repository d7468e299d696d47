"""Bringing an agent's commits from its private git directory into the repository, without what may not be there."""

import hashlib
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from django.conf import settings

from tendril.core.masking import Masker
from worktrees import disk
from worktrees.agent_work.exclusions import GIVEN, Exclusions
from worktrees.agent_work.scrubbing import is_in_identity
from worktrees.agent_work.tool_output import ToolFolders
from worktrees.git import large_files, raw_diff, rewriting, trees
from worktrees.git.command import Git
from worktrees.repositories import copies
from worktrees.repositories.clones import Clone

# Git would believe these files, which the agent could have written among its objects.
NO_SHORTCUTS = {"core.commitGraph": "false", "core.multiPackIndex": "false", "pack.useBitmaps": "false"}


class Imported(NamedTuple):
    head: str  # as the repository now has it: another commit, if its history had to be rewritten
    dropped: dict[str, str]  # the paths that were taken out of that history, each with a phrase that says why


def import_commits(
    clone: Clone, git_dir: Path, head: str, start: str, exclusions: Exclusions, checkout: Path
) -> Imported:
    with TemporaryDirectory(dir=settings.TENDRIL_HOME) as folder:
        # New objects wait here, so that nothing reaches the repository before it is looked at.
        quarantine = Path(folder)
        (quarantine / "info").mkdir()
        (quarantine / "info/alternates").write_bytes(b"%s/objects\n%s/objects\n" % (clone.common_dir, git_dir))
        git = clone.git.with_config(NO_SHORTCUTS | {"core.fsync": "none"})
        git = git.with_env(GIT_OBJECT_DIRECTORY=quarantine, GIT_INDEX_FILE=quarantine / "index")

        parents = rewriting.commits_since(git, head, start, "--branches", "--remotes", "--tags")
        if not parents:
            return Imported(head, {})
        forbidden = _forbidden_paths(clone, git, list(parents), exclusions, checkout)
        secrets = copies.secrets_in(copies.folder(clone) / name for name in exclusions.copied)
        messages = git.text("cat-file", "--batch", stdin="\n".join(parents).encode()) if secrets else ""
        told = [secret for secret in secrets if secret in messages and not is_in_identity(clone, secret)]
        if told or forbidden:
            entries = _as_at_start(git, set(forbidden), start)
            head = rewriting.rewrite(git, parents, lambda _: entries, Masker(told))[head]
        edge = {parent for some in parents.values() for parent in some if parent not in parents}
        wanted = "".join([f"{head}\n", *(f"^{commit}\n" for commit in edge)]).encode()
        name = git.text("pack-objects", "--quiet", "--revs", "--window=0", quarantine / "new", stdin=wanted)
        with (quarantine / f"new-{name}.pack").open("rb") as pack:
            clone.git.run("unpack-objects", "-q", "--strict", stdin=pack)
    clone.git.run("rev-list", "--quiet", "--objects", head, "--not", *edge)  # whole, and what its name says
    _import_lfs_objects(clone, git_dir, head, edge)
    return Imported(head, forbidden)


def _forbidden_paths(
    clone: Clone, git: Git, commits: list[str], exclusions: Exclusions, checkout: Path
) -> dict[str, str]:
    changes = raw_diff.of_commits(git, commits)
    added = {change.path for change in changes if change.status == "A"}
    forbidden = ToolFolders(checkout, added).phrases(added)
    sizes = large_files.among_blobs(git, (change.blob for change in changes))
    for path, status, _, blob, old_blob in changes:
        if blob in exclusions.secret_blobs or (status == "A" and exclusions.forbids_adding(path)):
            forbidden[path] = GIVEN
        elif blob in sizes and large_files.is_new(clone.git, blob, old_blob):
            forbidden[path] = f"{large_files.phrase(sizes[blob])}, as the agent committed it"
    return forbidden


def _as_at_start(git: Git, paths: set[str], start: str) -> list[str]:
    """The index entries that put these paths back as `start` has them."""
    kept = (entry.at(path) for path, entry in trees.entries(git, start) if path in paths)
    return [*(trees.removal(path, start) for path in paths), *kept]


def _import_lfs_objects(clone: Clone, git_dir: Path, head: str, edge: set[str]) -> None:
    """Only those that the imported commits point to: a `copy` file may be among the others."""
    if not disk.is_plain_folder(git_dir / "lfs" / "objects"):
        return
    small = ("--objects", "--no-object-names", "--filter=blob:limit=1024")
    listing = clone.git.run("rev-list", *small, head, "--not", *edge)
    pointers = clone.git.run("cat-file", "--batch", stdin=listing)
    for file in (git_dir / "lfs" / "objects").glob("??/??/*"):
        target = clone.common_dir / "lfs" / "objects" / file.name[:2] / file.name[2:4] / file.name
        if (
            file.is_symlink()
            or not file.is_file()
            or target.exists()
            or b"sha256:%s\n" % Path(file.name) not in pointers
        ):
            continue
        with file.open("rb") as content:
            if hashlib.file_digest(content, "sha256").hexdigest() == file.name:
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, target.with_suffix(".draft"))
                target.with_suffix(".draft").replace(target)
