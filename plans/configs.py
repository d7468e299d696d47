"""The config that applies to a plan, as far as this host knows it without the network."""

from worktrees.config import Config
from worktrees.models import Repository
from worktrees.repositories import bases, clones, registry


def known(repository: Repository, base: str) -> Config:
    """Raises if `base` cannot be one. For a URL only a worker can tell, so the repository's config stands in."""
    if not base:
        return registry.known_config(repository)
    bases.checked_name(base)
    if repository.is_url:
        return registry.known_config(repository)
    return clones.open_clone(repository).base(fetch=False, branch=base).config
