"""The git directory that an untrusted process works in. It borrows the repository's objects and shares nothing else.

Tendril writes it from nothing and reads it as plain files. It never runs git in it, for its config may run anything.
"""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from tendril.core import git_config
from worktrees import disk
from worktrees.git import linked
from worktrees.git.history import OBJECT_ID, History

# Only what decides how files are stored. The rest of the user's config may hold logins.
SHARED_SETTINGS = re.compile(
    r"core\.(autocrlf|eol|symlinks|ignorecase|precomposeunicode)|extensions\.objectformat|user\.(name|email)"
)
OWN_SETTINGS = {
    "core.repositoryformatversion": "1",
    "gc.auto": "0",
    "maintenance.auto": "false",
    "submodule.active": ".",
}
SHARED_REFS = (b"refs/heads/", b"refs/tags/", b"refs/remotes/")
MAX_REFS_BYTES = 50_000_000
MAX_SIDE_TIPS = 20


def create(git_dir: Path, lender: Path, commit: str, settings: Mapping[str, str], branch: str = "") -> None:
    """The few files that `git init` and `git switch` would write, without their two processes."""
    disk.remove(git_dir)
    values = OWN_SETTINGS | {key: value for key, value in settings.items() if SHARED_SETTINGS.fullmatch(key)}
    files = {
        "HEAD": f"ref: refs/heads/{branch}\n" if branch else f"{commit}\n",
        "config": git_config.text_of(values | linked.lfs_filter()),
        "objects/info/alternates": f"{lender / 'objects'}\n",
        **({f"refs/heads/{branch}": f"{commit}\n"} if branch else {}),
    }
    for name, content in files.items():
        (git_dir / name).parent.mkdir(parents=True, exist_ok=True)
        (git_dir / name).write_bytes(os.fsencode(content))
    for name in ("refs/heads", "info", "hooks"):
        (git_dir / name).mkdir(parents=True, exist_ok=True)
    if (lender / "shallow").exists():
        shutil.copy(lender / "shallow", git_dir)


def shared_refs(clone: History) -> bytes:
    """The repository's branches and tags, as a packed-refs file."""
    lines = clone.git.attempt("show-ref").output.splitlines(keepends=True)
    return b"".join(line for line in lines if line.partition(b" ")[2].startswith(SHARED_REFS))


def borrowed_folders(objects: Path) -> list[Path]:
    """A folder of objects, and those that it borrows from in turn."""
    folders = [objects]
    for folder in folders:
        lines = os.fsdecode(disk.read_plain(folder / "info" / "alternates", 65536)).splitlines()
        folders += {(folder / line).resolve() for line in lines if line and line[0] != "#"}.difference(folders)
    return folders


def head(git_dir: Path) -> str | None:
    """The commit that the process has checked out, or None if it has wrecked that."""
    value = _text(git_dir / "HEAD")
    if value.startswith("ref: refs/") and ".." not in value and "\0" not in value:
        ref = value.removeprefix("ref: ")
        value = _text(git_dir / ref) or _packed(git_dir).get(ref, "")
    return value if OBJECT_ID.fullmatch(value) else None


def side_tips(git_dir: Path, given: bytes) -> dict[str, str]:
    """The commits of branches, stashes and detached worktrees that are not among the `given` refs, with names."""
    refs = {} if disk.read_plain(git_dir / "packed-refs", MAX_REFS_BYTES) == given else _packed(git_dir)
    if disk.is_plain_folder(git_dir / "refs") and disk.is_plain_folder(git_dir / "refs/heads"):
        for folder, _, names in os.walk(git_dir / "refs/heads"):
            refs |= {str(Path(folder, name).relative_to(git_dir)): _text(Path(folder, name)) for name in names}
    tips = {_text(file): f"worktree {file.parent.name}" for file in sorted(git_dir.glob("worktrees/*/HEAD"))}
    tips |= {commit: f"branch {ref[11:]}" for ref, commit in refs.items() if ref.startswith("refs/heads/")}
    stashes = (line.split(" ") for line in _text(git_dir / "logs/refs/stash", MAX_REFS_BYTES).splitlines())
    tips |= {words[1]: "stash" for words in stashes if len(words) > 1}
    known = {line.partition(" ")[0] for line in given.decode(errors="replace").splitlines()} if tips else set()
    new = [(commit, name) for commit, name in tips.items() if OBJECT_ID.fullmatch(commit) and commit not in known]
    return dict(new[-MAX_SIDE_TIPS:])


def _packed(git_dir: Path) -> dict[str, str]:
    lines = (line.partition(" ") for line in _text(git_dir / "packed-refs", MAX_REFS_BYTES).splitlines())
    return {ref: commit for commit, _, ref in lines}


def _text(path: Path, limit: int = 4096) -> str:
    return disk.read_plain(path, limit).decode(errors="replace").strip()
