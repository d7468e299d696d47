"""Pointing a registered repository at its new folder or URL."""

from pathlib import Path

from django.conf import settings
from django.db import IntegrityError, transaction

from tendril.core import events
from tendril.core.errors import Conflict, Invalid
from tendril.plain import some_of
from worktrees.errors import GitError
from worktrees.git import sources
from worktrees.git.command import Git
from worktrees.git.names import OWN_PREFIX
from worktrees.models import Purpose, Repository
from worktrees.repositories import candidates, clones

OF_THE_SOURCE = (
    *("source", "is_url", "login", "out_of_reach", "base_branch", "base_commit"),
    *("config", "config_error", "note", "base_is_missing", "defaults"),
)


def move(repository: Repository, source: str | Path, actor: str) -> Repository:
    """It is refused if the new place is another project, or if work would be left behind at the old one."""
    new = candidates.at(source)
    if new.source == repository.source and new.login in ("", repository.login):
        return repository
    if other := Repository.objects.filter(source=new.source).exclude(pk=repository.pk).first():
        raise _taken(new, other.name)
    new.name, new.base_branch, new.defaults = repository.name, repository.base_branch, repository.defaults
    with candidates.look_at(new, with_history=True) as clone:
        if not candidates.continues(clone, repository):
            lack = f"{repository.base_commit[:10]}, where {repository.base_branch} of {repository.name} was last seen"
            hint = "Fetch or push that there. If it is another project, register it by itself."
            raise Invalid("DIFFERENT_REPOSITORY", f"{new.source} lacks the commit {lack}.", hint)
    was, folder_has_moved = repository.source, clones.is_missing(repository) and not new.is_url
    old_branches = None if was == new.source else _plan_branches(repository)
    if old_branches:
        _require_branches(new, old_branches)
    if was != new.source and not clones.is_missing(repository):
        _require_no_worktrees(repository)
    try:
        with transaction.atomic():
            fields = {field: getattr(new, field) for field in OF_THE_SOURCE}
            if not Repository.objects.filter(pk=repository.pk, source=was).update(**fields):
                raise Conflict("VERSION_CHANGED", f"Somebody has just moved or removed {repository.name}.")
            if folder_has_moved:
                _follow_saved_work(repository, new.source)
            how = {"was_in_use": old_branches is not None, "keeps_remote": folder_has_moved or was == new.source}
            events.record("repository", repository.pk, "moved", actor, source=new.source, was=was, **how)
    except IntegrityError:
        raise _taken(new, "another repository") from None
    repository.refresh_from_db()
    return repository


def _plan_branches(repository: Repository) -> dict[str, str] | None:
    """The commit of each branch that Tendril has made there. None if the place cannot be read."""
    git = sources.signed_in(Git(settings.TENDRIL_HOME), repository.source, repository.login)
    try:
        listed = git.text("ls-remote", "--heads", "--", repository.source, f"refs/heads/{OWN_PREFIX}*")
    except GitError:
        return None
    return {ref.removeprefix("refs/heads/"): commit for commit, ref in map(str.split, listed.splitlines())}


def _require_branches(new: Repository, wanted: dict[str, str]) -> None:
    present = _plan_branches(new) or {}
    if lacking := [branch for branch, commit in wanted.items() if present.get(branch) != commit]:
        detail = f"{new.source} lacks the work on {some_of(lacking)}."
        hint = f"Copy those branches first, as with: git push NEW 'refs/heads/{OWN_PREFIX}*'"
        raise Conflict("BRANCHES_LEFT_BEHIND", detail, hint)


def _require_no_worktrees(repository: Repository) -> None:
    if worktree := repository.worktrees.filter(purpose=Purpose.USER).first():
        detail = f"The worktree at {worktree.path} belongs to the old place."
        raise Conflict("WORKTREES_LEFT_BEHIND", detail, "Push its work and remove it, as with any others.")


def _follow_saved_work(repository: Repository, folder: str) -> None:
    repository.saved_work.filter(clone_path=repository.source).update(clone_path=folder)


def _taken(new: Repository, name: str) -> Conflict:
    return Conflict("SOURCE_TAKEN", f"{new.source} is registered already, as {name}.", "Remove that one first.")
