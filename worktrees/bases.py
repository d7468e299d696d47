"""Finding a repository's base branch, and the config that it holds."""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tendril.core.errors import Invalid
from worktrees import config as config_file
from worktrees import sources
from worktrees.config import FILE_NAME, Config, bad_config
from worktrees.git import Git
from worktrees.names import OWN_PREFIX

if TYPE_CHECKING:
    from worktrees.clones import Clone

USUAL_NAMES = ("main", "master")
ORIGIN = "origin"


class Base(NamedTuple):
    branch: str
    commit: str
    config: Config
    remote: str | None = None
    note: str = ""


class Branch(NamedTuple):
    name: str
    commit: str
    upstream: str  # such as origin/main
    remote: str
    standing: str  # "<" or "<>" when it lacks commits of its upstream


def find(clone: "Clone", *, fetch: bool) -> Base:
    """The default branch's config may name another base, and that one's config a remote."""
    branch: Branch | None = _default_branch(clone)
    assert branch
    config = _committed(clone.common_dir, branch.commit) or _uncommitted(clone) or Config()
    name = config.base or branch.name
    if name != branch.name and (branch := _branches(clone, name).get(name)):
        config = _committed(clone.common_dir, branch.commit) or config

    if clone.repository.is_url:
        remote: str | None = ORIGIN
    else:
        remote = config.remote or ((branch and branch.remote.strip(".")) or ORIGIN if config.land == "pr" else None)
    if remote and not clone.repository.is_url:
        return _on_remote(clone, remote, name, config, fetch=fetch)
    if not branch:
        raise bad_config(f"base: there is no branch named {name!r}")
    note = ""
    if "<" in branch.standing:
        note = f"{name} is behind {branch.upstream}. Pull it, or set `remote` in {FILE_NAME} to work from the remote."
    return Base(name, branch.commit, config.model_copy(update={"remote": remote}), remote, note)


def _on_remote(clone: "Clone", remote: str, name: str, config: Config, *, fetch: bool) -> Base:
    if not (url := clone.remote_url(remote)):
        raise bad_config(f"remote: the repository has no remote named {remote!r}")
    if config.land == "pr":
        clone.git = sources.signed_in(clone.git, url, "")
    known = None if fetch else clone.git.commit_id(f"refs/remotes/{remote}/{name}")
    if not (commit := known or clone.fetch_branch(remote, name)):
        raise bad_config(f"base: the remote {remote} has no branch named {name!r}")
    config = _committed(clone.common_dir, commit) or config
    return Base(name, commit, config.model_copy(update={"remote": remote}), remote)


def _default_branch(clone: "Clone") -> Branch:
    """What is checked out comes last, so that the base stays put while the user works on a feature."""
    likely = [*USUAL_NAMES, *filter(None, [clone.repository.base_branch])]
    rows = _refs(clone, "refs/remotes/*/HEAD", *(clone.branch_prefix + name for name in likely))
    heads = sorted((not ref.startswith(f"refs/remotes/{ORIGIN}/"), target) for ref, target, *_ in rows if target)
    remote_defaults = [target.split("/", 3)[-1] for _, target in heads]
    found = _as_branches(clone, rows)
    if unseen := [name for name in remote_defaults if name not in likely]:
        found |= _branches(clone, *unseen)
    for name in (*remote_defaults, *likely):
        if name in found:
            return found[name]

    found = {name: branch for name, branch in _branches(clone, "").items() if not name.startswith(OWN_PREFIX)}
    current = clone.git.ask("symbolic-ref", "--quiet", "HEAD") or ""
    if branch := found.get(current.removeprefix("refs/heads/")) or next(iter(found.values()), None):
        return branch
    detail = f"The repository {clone.repository.source} has no branch with a commit."
    raise Invalid("NO_COMMITS", detail, "Make a first commit on a branch, and try again.")


def _branches(clone: "Clone", *names: str) -> dict[str, Branch]:
    return _as_branches(clone, _refs(clone, *(clone.branch_prefix + name for name in names)))


def _refs(clone: "Clone", *patterns: str) -> list[list[str]]:
    columns = ("refname", "symref", "objectname", "upstream:short", "upstream:remotename", "upstream:trackshort")
    lines = clone.git.text("for-each-ref", "--format=" + "".join(f"%({name}):" for name in columns), *patterns)
    return [line.split(":")[: len(columns)] for line in lines.split("\n") if line]


def _as_branches(clone: "Clone", rows: list[list[str]]) -> dict[str, Branch]:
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


def _uncommitted(clone: "Clone") -> Config | None:
    path = clone.path / FILE_NAME
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return config_file.parse(file.read(config_file.MAX_BYTES + 1))
