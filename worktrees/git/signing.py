"""Signing, where the user's git config has `commit.gpgsign`, the commits that Tendril pushes or lands.

A signature changes a commit's id, and verdicts and consent belong to ids. So a commit is signed before it is judged.
"""

import os
from tempfile import TemporaryDirectory

from worktrees.errors import GitError, Temporary
from worktrees.git import rewriting
from worktrees.git.branches import Branches
from worktrees.git.command import Git
from worktrees.git.history import History

SETTING = "commit.gpgsign"


class SigningFailed(Temporary):
    def __init__(self, message: str) -> None:
        detail = f"{SETTING} is set, but git cannot sign: {' '.join(message.split())}"
        hint = "Make the key usable, with no prompt, by the user who runs the worker."
        super().__init__("SIGNING_FAILED", detail, hint)


def is_on(clone: History) -> bool:
    return SETTING in clone.settings and clone.git.text("config", "--type=bool", SETTING) == "true"


def signed(clone: History, commit: str) -> str:
    """This one commit, signed if the user's git would."""
    return _signed_copy(clone, commit, {}) if is_on(clone) else commit


def sign_for_plan_branch(clone: Branches, commit: str, *known: str) -> dict[str, str]:
    """Sign the history that publishing `commit` would push, but for what `known` have. Return each new id.

    The plan branches of a repository at a path never leave it, so its work goes on while the key is locked.
    """
    if not clone.repository.is_url or not is_on(clone):
        return {}
    new_ids: dict[str, str] = {}
    present = [other for other in known if other and clone.git.commit_id(other)]
    for old in rewriting.commits_since(clone.git, commit, "--remotes", *present):
        new_ids[old] = _signed_copy(clone, old, new_ids)
    return new_ids


def for_plan_branch(clone: Branches, commit: str, *known: str) -> str:
    return sign_for_plan_branch(clone, commit, *known).get(commit, commit)


def try_out(clone: History) -> None:
    """Raise if signing fails. It leaves nothing in the repository."""
    with TemporaryDirectory() as folder:
        git = clone.git.with_config(clone.identity).with_env(GIT_OBJECT_DIRECTORY=folder)
        _commit(git, git.text("mktree"), message=b"A trial of the signing key\n")


def _signed_copy(clone: History, commit: str, new_ids: dict[str, str]) -> str:
    """As a rebase would: the author stays, and the committer is the user, whom forges match with the key."""
    layout = "--pretty=format:%T%x00%P%x00%an%x00%ae%x00%ad%x00%B"
    shown = clone.git.run("log", "-1", "--no-show-signature", "--encoding=UTF-8", "--date=raw", layout, commit, "--")
    *facts, message = shown.split(b"\0", 5)
    tree, parents, name, email, date = map(os.fsdecode, facts)
    git = clone.git.with_config(clone.identity | {"i18n.commitEncoding": "UTF-8"})
    if any(letter.isalnum() for letter in name) and date:  # git would refuse any other
        git = git.with_env(GIT_AUTHOR_NAME=name, GIT_AUTHOR_EMAIL=email, GIT_AUTHOR_DATE=f"@{date}")
    options = [word for parent in parents.split() for word in ("-p", new_ids.get(parent, parent))]
    return _commit(git, *options, tree, message=message)


def _commit(git: Git, *arguments: str, message: bytes) -> str:
    try:
        return git.text("commit-tree", "--gpg-sign", *arguments, stdin=message)
    except GitError as error:
        raise SigningFailed(error.message) from None
