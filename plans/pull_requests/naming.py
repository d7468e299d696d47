"""What a repository, and a plan's pull request's branch, are called on GitHub."""

import re
from urllib.parse import urlsplit

from plans.models import Plan
from plans.pull_requests.models import Submission
from tasks.models import Task
from tendril.core.errors import Invalid
from worktrees.git import github_host, sources
from worktrees.git.names import ORIGIN, checked
from worktrees.models import Repository
from worktrees.repositories.bases import Base
from worktrees.repositories.clones import Clone, open_clone

NAME = re.compile(r"[\w-]+/(?!\.+\Z)[\w.-]+", re.ASCII)
HOST = re.compile(r"(?:\w+://)?(?:[^/@]*@)?([^/:]+)")


def on_github(repository: Repository) -> str:
    """`owner/name`: from the remote's URL if that names one, and otherwise the repository's own name."""
    url = _remote_url(repository)
    name = _name_in(url) or repository.name
    is_a_strangers = name.startswith("local/") and github_host.origin() == github_host.PUBLIC  # the default name
    if not NAME.fullmatch(name) or (is_a_strangers and not _name_in(url)):
        hint = 'Point the remote at GitHub, or set name = "owner/name" in .tendril.toml.'
        raise Invalid("NOT_ON_GITHUB", f"Nothing says which GitHub repository {repository.name} is.", hint)
    if repository.config.get("land") != "pr" and _name_in(url) and not _is_githubs(url):
        detail = f"The remote of {repository.name} is not on {github_host.origin()}."
        raise Invalid("NOT_ON_GITHUB", detail, 'If its host is an alias for that, set land = "pr".')
    return name


def head_for(clone: Clone, base: Base, plan: Plan) -> str:
    if fixed := Submission.objects.filter(plan=plan).values_list("head", flat=True).first():
        return fixed
    asked = Task.objects.filter(pk=plan.task).values_list("branch", flat=True).first()
    if asked and asked != base.branch and not Plan.objects.filter(branch=asked).exists():
        return checked(asked)
    if asked and asked != plan.branch and (joined := Submission.objects.filter(plan__branch=asked).first()):
        return joined.head
    # For a URL, the plan's own branch is on the remote too, with every intermediate commit.
    return f"{plan.branch}-pr" if clone.repository.is_url else plan.branch


def _remote_url(repository: Repository) -> str:
    if repository.is_url:
        return repository.source
    return open_clone(repository).remote_url(repository.config.get("remote") or ORIGIN) or ""


def _name_in(url: str) -> str:
    name = "" if url.startswith("file://") else sources.name_in(url) or ""
    return name if NAME.fullmatch(name) else ""


def _is_githubs(url: str) -> bool:
    host = HOST.match(url)
    return bool(host and host[1].lower().removeprefix("ssh.") == urlsplit(github_host.origin()).hostname)
