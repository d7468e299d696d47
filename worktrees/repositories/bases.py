"""Finding a repository's base branch, and the config that it holds.

Only the first look guesses. After that the base changes when a remote's HEAD or the config says so, or work waits.
"""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from tendril.core.errors import Invalid
from worktrees import config as config_file
from worktrees.config import FILE_NAME, Config, bad_config
from worktrees.errors import Temporary
from worktrees.git import sources
from worktrees.git.branches import Branches
from worktrees.git.command import Git
from worktrees.git.names import ORIGIN, OWN_PREFIX

USUAL_NAMES = ("main", "master")


class BaseMissing(Temporary):
    def __init__(self, detail: str, hint: str = "") -> None:
        super().__init__("BASE_MISSING", detail, hint)


class Base(NamedTuple):
    branch: str
    commit: str
    config: Config
    remote: str | None = None
    note: str = ""
    default_branch: str = ""  # this and the next are for the repository's row, where the next look starts from
    followed_head: str = ""


class Branch(NamedTuple):
    name: str
    commit: str
    upstream: str  # such as origin/main
    remote: str
    standing: str  # "<" or "<>" when it lacks commits of its upstream


class Default(NamedTuple):
    """The branch whose config is read first."""

    name: str
    branch: Branch | None  # None if it is gone
    followed_head: str = ""


def find(clone: Branches, *, fetch: bool) -> Base:
    """The default branch's config may name another base, and that one's config a remote."""
    default = _default_by_url(clone, fetch=fetch) if clone.repository.is_url else _default_by_path(clone)
    base = _named_by(clone, default, fetch=fetch)
    return base._replace(default_branch=default.name, followed_head=default.followed_head)


def _named_by(clone: Branches, default: Default, *, fetch: bool) -> Base:
    repository, branch = clone.repository, default.branch
    if branch:
        config = _committed(clone.common_dir, branch.commit) or _uncommitted(clone) or Config()
    elif repository.config.get("remote") and not repository.is_url:  # the base is the remote's, and may still be there
        config = Config.model_validate(repository.config)
    else:
        raise _missing(clone, default.name, ORIGIN if repository.is_url else None)
    pinned = config.base
    name = pinned or default.name
    if name != default.name and (branch := _branch(clone, name)):
        config = _committed(clone.common_dir, branch.commit) or config

    if repository.is_url:
        remote: str | None = ORIGIN
    else:
        remote = config.remote or ((branch and branch.remote.strip(".")) or ORIGIN if config.land == "pr" else None)
    config = config.model_copy(update={"remote": remote, "base": pinned})
    if remote and not repository.is_url:
        return _on_remote(clone, remote, name, config, fetch=fetch)
    if not branch:
        if name == repository.base_branch:
            raise _missing(clone, name, remote, is_pinned=True)
        raise bad_config(f"base: there is no branch named {name!r}")
    note = ""
    if "<" in branch.standing:
        note = f"{name} is behind {branch.upstream}. Pull it, or set `remote` in {FILE_NAME} to work from the remote."
    return Base(name, branch.commit, config, remote, note)


def _on_remote(clone: Branches, remote: str, name: str, config: Config, *, fetch: bool) -> Base:
    repository, pinned = clone.repository, config.base
    if not (url := clone.remote_url(remote)):
        raise bad_config(f"remote: the repository has no remote named {remote!r}")
    if config.land == "pr":
        clone.git = sources.signed_in(clone.git, url, "")
    if not pinned and repository.config.get("remote") == remote:
        name = repository.base_branch  # it may have followed the remote, while the local branch kept its name
    commit = None if fetch or repository.base_is_missing else clone.git.commit_id(f"refs/remotes/{remote}/{name}")
    if not commit:
        name, commit = (name, clone.fetch_branch(remote, name)) if pinned else _fetch_default(clone, remote, name)
    if not commit:
        if name == repository.base_branch:
            raise _missing(clone, name, remote, is_pinned=bool(pinned))
        raise bad_config(f"base: the remote {remote} has no branch named {name!r}")
    config = _committed(clone.common_dir, commit) or config
    return Base(name, commit, config.model_copy(update={"remote": remote, "base": pinned}), remote)


def _fetch_default(clone: Branches, remote: str, known: str) -> tuple[str, str | None]:
    """The remote's default branch, or the base that its config names, with its tip."""
    commit = clone.fetch_branch(remote, known)
    name = clone.remote_head(remote) or known
    if name != known:
        commit = clone.fetch_branch(remote, name)
    config = _committed(clone.common_dir, commit) if commit else None
    if config and config.base and config.base != name:
        return config.base, clone.fetch_branch(remote, config.base)
    return name, commit


def _missing(clone: Branches, name: str, remote: str | None, *, is_pinned: bool = False) -> BaseMissing:
    if is_pinned:
        way_out = f"commit another `base` in {FILE_NAME}"
    elif remote:
        way_out = "make its successor the remote's default branch"
    elif clone.is_bare:
        way_out = "point the repository's HEAD at its successor"
    else:
        way_out = f'check out its successor and commit `base = "NAME"` in {FILE_NAME} there'
    place = f"the remote {remote}" if remote else clone.path
    return BaseMissing(
        f"The base branch {name} is gone from {place}.", f"Work waits until you restore it, or {way_out}."
    )


# The default branch


def _default_by_url(clone: Branches, *, fetch: bool) -> Default:
    """The remote is asked each time, because a fetch leaves origin/HEAD as it was."""
    head = clone.remote_head(ORIGIN) if fetch else None
    name = head or clone.repository.default_branch or _first_default(clone)
    return Default(name, _branch(clone, name))


def _default_by_path(clone: Branches) -> Default:
    repository = clone.repository
    name = repository.default_branch or _first_default(clone)
    rows = _refs(clone, f"refs/remotes/{ORIGIN}/HEAD", clone.branch_prefix + name)
    # A bare repository is its own remote.
    head = _checked_out(clone) if clone.is_bare else next(iter(_remote_defaults(rows)), "")
    # Only a change counts: origin/HEAD may have been stale all along, and a branch of that name may turn up later.
    followed = repository.followed_head if repository.default_branch else head
    if head and head != followed and (branch := _branch(clone, head)):
        return Default(head, branch, head)
    branch = _as_branches(clone, rows).get(name) or _successor(clone)
    return Default(branch.name if branch else name, branch, followed)


def _successor(clone: Branches) -> Branch | None:
    """For a default branch that is gone: the base, if that was another, or the one that the user's config names."""
    if base := _branch(clone, clone.repository.base_branch):
        return base
    with suppress(Invalid):
        if (config := _uncommitted(clone)) and config.base:
            return _branch(clone, config.base)
    return None


def _first_default(clone: Branches) -> str:
    """What is checked out comes last, since the user may be working on a feature."""
    known = clone.repository.base_branch  # a row may have a base, and no record of the branch that named it
    found = {name: branch for name, branch in _branches(clone, "").items() if not name.startswith(OWN_PREFIX)}
    likely = [*_remote_defaults(_refs(clone, "refs/remotes/*/HEAD")), *USUAL_NAMES, _checked_out(clone), *found]
    branch = next((found[name] for name in likely if name in found), None)
    if known and branch:
        with suppress(Invalid):
            config = _committed(clone.common_dir, branch.commit) or _uncommitted(clone)
            if config and config.base == known:
                return branch.name
    if known:
        return known
    if branch:
        return branch.name
    detail = f"The repository {clone.repository.source} has no branch with a commit."
    raise Invalid("NO_COMMITS", detail, "Make a first commit on a branch, and try again.")


def _remote_defaults(rows: list[list[str]]) -> list[str]:
    """As last noted here, origin's first."""
    heads = [(ref, target) for ref, target, *_ in rows if target and ref.startswith("refs/remotes/")]
    heads.sort(key=lambda head: not head[0].startswith(f"refs/remotes/{ORIGIN}/"))
    return [target.split("/", 3)[-1] for _, target in heads]


def _checked_out(clone: Branches) -> str:
    return (clone.git.ask("symbolic-ref", "--quiet", "HEAD") or "").removeprefix("refs/heads/")


# Refs and files


def _branch(clone: Branches, name: str) -> Branch | None:
    return _branches(clone, name).get(name)


def _branches(clone: Branches, *names: str) -> dict[str, Branch]:
    return _as_branches(clone, _refs(clone, *(clone.branch_prefix + name for name in names)))


def _refs(clone: Branches, *patterns: str) -> list[list[str]]:
    columns = ("refname", "symref", "objectname", "upstream:short", "upstream:remotename", "upstream:trackshort")
    lines = clone.git.text("for-each-ref", "--format=" + "".join(f"%({name}):" for name in columns), *patterns)
    return [line.split(":")[: len(columns)] for line in lines.split("\n") if line]


def _as_branches(clone: Branches, rows: list[list[str]]) -> dict[str, Branch]:
    own = ((ref.removeprefix(clone.branch_prefix), rest) for ref, target, *rest in rows if not target)
    return {name: Branch(name, *rest) for name, rest in own}


@lru_cache(maxsize=64)
def _committed(common_dir: Path, commit: str) -> Config | None:
    # Unlike `cat-file blob`, this tells a missing file from a failure, which must not pass for "no config".
    request = f"{commit}:{FILE_NAME}\n".encode()
    reply = Git(common_dir, common_dir).run("cat-file", "--batch", "--follow-symlinks", stdin=request)
    header, _, content = reply.partition(b"\n")
    if header.endswith(b" missing"):
        return None
    if b" blob " not in header:
        raise bad_config("it must be a file, or a link to one in the repository")
    return config_file.parse(content[:-1])


def _uncommitted(clone: Branches) -> Config | None:
    path = clone.path / FILE_NAME
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return config_file.parse(file.read(config_file.MAX_BYTES + 1))
