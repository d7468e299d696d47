"""Finding a repository's base branch, and the config that it holds. If a known base is gone, work waits."""

from functools import cache
from typing import NamedTuple

from tendril.core.errors import DomainError, Invalid
from worktrees.config import FILE_NAME, Config, bad_config
from worktrees.errors import Temporary
from worktrees.git import sources
from worktrees.git.branches import Branches
from worktrees.git.names import ORIGIN, OWN_PREFIX, checked
from worktrees.repositories import config_files, default_branches
from worktrees.repositories.default_branches import OWN, Branch, Default

Defaults = dict[str, list[str]]

# What another base branch says for itself. Anybody may have pushed it, so it grants nothing and lifts no protection.
OF_EACH_BRANCH = ("setup", "preview", "services", "gates", "profiles")


class BaseMissing(Temporary):
    def __init__(self, detail: str, hint: str = "") -> None:
        super().__init__("BASE_MISSING", detail, hint)


class Base(NamedTuple):
    branch: str
    commit: str
    config: Config
    remote: str | None = None
    note: str = ""
    defaults: Defaults | None = None  # for the repository's row, where the next look starts from
    is_default: bool = True  # and not one that a plan names


def find(clone: Branches, *, fetch: bool) -> Base:
    """The default branch's config may name another base, and that one's config a remote."""
    repository = clone.repository
    default, branch = default_branches.own(clone, fetch=fetch)
    defaults = repository.defaults | {OWN: list(default)}
    if branch:
        config = _config_at(clone, branch.commit) or config_files.uncommitted(clone.path) or Config()
    elif repository.config.get("remote") and not repository.is_url:  # the base is the remote's, and may still be there
        config = Config.model_validate(repository.config)
    else:
        raise _missing(clone, default.name, ORIGIN if repository.is_url else None, is_pinned=False)

    pinned = config.base
    name = pinned or default.name
    if name != default.name:
        branch = default_branches.branch(clone, name)
        config = _config_at(clone, branch.commit if branch else None) or config
    remote = ORIGIN if repository.is_url else _remote_of(config, branch)
    config = config.model_copy(update={"remote": remote, "base": pinned})
    if remote and not repository.is_url:
        return _on_remote(clone, remote, name, config, defaults, fetch=fetch or repository.base_is_missing)
    if not branch:
        raise _not_found(clone, name, remote, is_pinned=True)
    note = ""
    if "<" in branch.standing:
        note = f"{name} is behind {branch.upstream}. Pull it, or set `remote` in {FILE_NAME} to work from the remote."
    return Base(name, branch.commit, config, remote, note, defaults)


def other(clone: Branches, default: Base, name: str, *, fetch: bool) -> Base:
    """A branch that a plan names as its base, under the rules of the repository's own."""
    remote = None if clone.repository.is_url else default.remote  # a URL's branches have all been fetched
    checked_name(name)
    commit = _tip_on(clone, remote, name, fetch=fetch) if remote else clone.tip(name)
    if not commit:
        place = f"The remote {default.remote}" if default.remote else clone.repository.name
        raise Invalid("UNKNOWN_BASE", f"{place} has no branch named {name}.", "Create it, or correct `base`.")
    config = default.config
    if own := _config_at(clone, commit):
        update = {key: getattr(own, key) for key in OF_EACH_BRANCH}
        more = tuple(pattern for pattern in own.protect if not pattern.startswith("!"))
        config = config.model_copy(update=update | {"protect": (*config.protect, *more)})
    return Base(name, commit, config, default.remote, is_default=False)


def checked_name(name: str) -> str:
    if checked(name).startswith((OWN_PREFIX, "refs/")):
        raise Invalid("BAD_BRANCH", f"{name} cannot be a base.", "Name a branch of the team's, such as release/1.x.")
    return name


def _tip_on(clone: Branches, remote: str, branch: str, *, fetch: bool) -> str | None:
    last_seen = None if fetch else clone.git.commit_id(f"refs/remotes/{remote}/{branch}")
    return last_seen or clone.fetch_branch(remote, branch)


def _remote_of(config: Config, branch: Branch | None) -> str | None:
    if config.remote or config.land != "pr":
        return config.remote
    return branch.remote if branch and branch.remote not in ("", ".") else ORIGIN


def _on_remote(clone: Branches, remote: str, name: str, config: Config, defaults: Defaults, *, fetch: bool) -> Base:
    """The remote has a default branch of its own, which may move on while the local one keeps its name."""
    if not (url := clone.remote_url(remote)):
        raise bad_config(f"remote: the repository has no remote named {remote!r}")
    if config.land == "pr":
        clone.git = sources.signed_in(clone.git, url, "")

    @cache
    def tip(branch: str) -> str | None:
        return _tip_on(clone, remote, branch, fetch=fetch)

    pinned = config.base
    if not pinned:
        default = Default(*defaults.get(remote, [name]))
        if not tip(default.name) or fetch:
            default = default_branches.follow(default, clone.remote_head(remote), tip)
        defaults = defaults | {remote: list(default)}
        if commit := tip(default.name):
            name = (_config_at(clone, commit) or config).base or default.name
        else:  # the base that it named may outlive it
            name = clone.repository.base_branch or name
    if not (commit := tip(name)):
        raise _not_found(clone, name, remote, is_pinned=bool(pinned))
    config = (_config_at(clone, commit) or config).model_copy(update={"remote": remote, "base": pinned})
    return Base(name, commit, config, remote, "", defaults)


def _config_at(clone: Branches, commit: str | None) -> Config | None:
    return config_files.committed(clone.common_dir, commit) if commit else None


def _not_found(clone: Branches, name: str, remote: str | None, *, is_pinned: bool) -> DomainError:
    """A branch that has never been the base is a mistake in the config."""
    if name == clone.repository.base_branch:
        return _missing(clone, name, remote, is_pinned=is_pinned)
    lack = f"the remote {remote} has" if remote else "there is"
    return bad_config(f"base: {lack} no branch named {name!r}")


def _missing(clone: Branches, name: str, remote: str | None, *, is_pinned: bool) -> BaseMissing:
    if remote and not is_pinned and not clone.remote_checkout(remote):
        way_out = "make its successor the remote's default branch"
    elif is_pinned or (remote and not clone.repository.is_url):
        way_out = f"commit another `base` in {FILE_NAME}"
    elif clone.is_bare and not remote:
        way_out = "point the repository's HEAD at its successor"
    else:
        way_out = f'check out its successor and commit `base = "NAME"` in {FILE_NAME} there'
    place = f"the remote {remote}" if remote else clone.path
    return BaseMissing(
        f"The base branch {name} is gone from {place}.", f"Work waits until you restore it, or {way_out}."
    )
