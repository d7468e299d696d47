"""Which forge a repository is on, and what it is called there."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple
from urllib.parse import urlsplit

from plans.forges import access, api
from plans.forges.gitea import Gitea
from plans.forges.github import GitHub
from plans.forges.gitlab import GitLab
from plans.forges.interface import Forge
from tendril.core.errors import Invalid
from worktrees.git import forge_sites
from worktrees.git.forge_sites import Site
from worktrees.git.names import ORIGIN
from worktrees.models import Repository
from worktrees.repositories.clones import open_clone

ADAPTERS: dict[str, type[Forge]] = {"github": GitHub, "gitlab": GitLab, "gitea": Gitea}
NAME = re.compile(r"(?:(?!\.+/)[\w.-]+/)+(?!\.+\Z)[\w.-]+", re.ASCII)
REMOTE = re.compile(r"(?:(?!file:)\w+://[^/]+/|[^/:]+:(?!//))(?P<path>.+)")
NAME_A_FORGE = "Give the workers its forge's address and token, such as TENDRIL_GITEA_URL and TENDRIL_GITEA_TOKEN."


class Project(NamedTuple):
    site: Site
    name: str  # `owner/name`; GitLab's groups may be nested


def connect(repository: Repository, known: api.Pages | None = None) -> AbstractContextManager[Forge]:
    return connect_to(locate(repository), known)


@contextmanager
def connect_to(project: Project, known: api.Pages | None = None) -> Iterator[Forge]:
    adapter = ADAPTERS[project.site.kind]
    with api.opened(project.site, adapter.HEADERS, adapter.COSTS, known or {}) as opened:
        yield adapter(opened, project.name)


def locate(repository: Repository) -> Project:
    """By the remote's URL as far as that tells, and otherwise by the tokens and the repository's own name."""
    url = _remote_url(repository)
    site = forge_sites.of_remote(url) or _site_by_token(repository, url)
    in_url = _name_in(url, site)
    name = in_url or repository.name
    is_a_strangers = not in_url and name.startswith("local/") and site.address in forge_sites.PUBLIC  # the default name
    if not NAME.fullmatch(name) or is_a_strangers:
        hint = f'Point the remote at {site.title}, or set name = "owner/name" in .tendril.toml.'
        raise Invalid("NOT_ON_A_FORGE", f"Nothing says which {site.title} repository {repository.name} is.", hint)
    return Project(site, name)


def _site_by_token(repository: Repository, url: str) -> Site:
    """For a remote that is a path, or whose host may be an alias in ssh's config."""
    sites = forge_sites.configured()
    site = next((site for site in sites if site.token), sites[0])
    if _name_in(url, site) and not (access.is_needed_by(repository.config) and site.token):
        detail = f"The remote of {repository.name} is not on {' or '.join(each.address for each in sites)}."
        raise Invalid("NOT_ON_A_FORGE", detail, NAME_A_FORGE)
    return site


def _remote_url(repository: Repository) -> str:
    if repository.is_url:
        return repository.source
    return open_clone(repository).remote_url(repository.config.get("remote") or ORIGIN) or ""


def _name_in(url: str, site: Site) -> str:
    if not (remote := REMOTE.fullmatch(url)):
        return ""
    path = remote["path"].removesuffix("/.git").strip("/").removesuffix(".git")
    if site.kind != "gitlab":
        path = "/".join(path.split("/")[-2:])
    elif url.startswith("http"):  # it may be served in a folder
        path = path.removeprefix(f"{urlsplit(site.address).path.strip('/')}/")
    return path if NAME.fullmatch(path) else ""
