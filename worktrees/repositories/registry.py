"""Registering repositories, and choosing among them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from django.conf import settings
from django.db import IntegrityError, transaction
from django.db.models import QuerySet

from tendril.core import events
from tendril.core.errors import DomainError, Invalid
from worktrees.config import Config
from worktrees.errors import GitError
from worktrees.git import sources
from worktrees.git.command import Git
from worktrees.git.names import ORIGIN
from worktrees.models import Repository
from worktrees.repositories import clones
from worktrees.repositories.bases import BaseMissing


def register(source: str | Path, actor: str) -> Repository:
    """Register a path or a git URL. Doing it again changes nothing, except a login given with the URL."""
    location, is_url, login = sources.parse(str(source))
    location = location if is_url else str(_top_folder(location))
    known = Repository.objects.filter(source=location).first()
    if known and login in ("", known.login):
        return known
    repository = known or Repository(source=location, is_url=is_url)
    repository.login = login
    try:
        with _first_look(repository) as clone:
            _read_base(clone)
            name = (
                sources.name_in(clone.remote_url(ORIGIN) or "") or f"local/{Path(location).name.removesuffix('.git')}"
            )
    except GitError as error:
        raise sources.bad_source(f"{location} cannot be read: {error.message}") from None
    repository.name = repository.name or repository.config.get("name") or name[:200]
    try:
        with transaction.atomic():
            repository.save()
            events.record("repository", repository.pk, "registered", actor, name=repository.name, source=location)
    except IntegrityError:
        if raced := Repository.objects.filter(source=location).first():
            return raced
        detail = f"Another repository is registered as {repository.name}."
        raise Invalid("REPOSITORY_NAME_TAKEN", detail, "Give this one its own `name` in .tendril.toml.") from None
    return repository


def choose(name: str | None, among: QuerySet[Repository] | None = None) -> Repository:
    """The repository called `name` or, without a name, the only one. Those outside `among` do not exist."""
    visible = Repository.objects.all() if among is None else Repository.objects.filter(pk__in=among.values("pk"))
    if name and name.isprintable() and (named := visible.called(name)):
        return named
    registered = list(visible[:20])
    if not registered:
        hint = "Start Tendril with `tendril up PATH`, or POST /api/v1/repositories."
        raise Invalid("NO_REPOSITORY", "No repository is registered.", hint)
    hint = f"Set `repo` to one of: {', '.join(repository.name for repository in registered)}."
    if name:
        raise Invalid("UNKNOWN_REPOSITORY", f"No repository is registered as {name[:200]!r}.", hint)
    if len(registered) > 1:
        raise Invalid("REPOSITORY_REQUIRED", "Several repositories are registered.", hint)
    return registered[0]


def all_refreshed() -> list[Repository]:
    """Every repository, with the config of those at a path read anew."""
    registered = list(Repository.objects.all())
    for repository in registered:
        try:
            known_config(repository)
        except BaseMissing:
            pass  # its `note` says so
        except DomainError as error:
            repository.config_error = error.detail
    return registered


def known_config(repository: Repository) -> Config:
    """The effective config, without the network: current for a path, as a worker last saw it for a URL."""
    if not repository.is_url:
        return clones.open_clone(repository).base(fetch=False).config
    if repository.base_is_missing:
        raise BaseMissing(repository.note)
    if repository.config_error:
        raise Invalid(
            "BAD_CONFIG", repository.config_error, "Correct it on the base branch; workers look every minute."
        )
    return Config.model_validate(repository.config)


def _top_folder(text: str) -> Path:
    try:
        git = Git(Path(text).expanduser().resolve())
        if not git.folder.is_dir():
            raise sources.bad_source(f"There is no folder {git.folder}.")
        top = git.attempt("rev-parse", "--show-toplevel").status == 0
        found = Path(git.text("rev-parse", "--show-toplevel" if top else "--absolute-git-dir")).resolve()
    except GitError as error:
        raise sources.bad_source(f"{text} is not a git repository that can be used: {error.message}") from None
    except (OSError, RuntimeError) as error:
        raise sources.bad_source(f"The path cannot be read: {error}") from None
    return found.parent if found.name == ".git" else found


@contextmanager
def _first_look(repository: Repository) -> Iterator[clones.Clone]:
    """For a URL, a shallow clone that is thrown away: this may be the web host, which needs none."""
    if not repository.is_url:
        yield clones.open_clone(repository)
        return
    with TemporaryDirectory(dir=settings.TENDRIL_HOME) as folder:
        yield clones.make_clone(repository, Path(folder, "look.git"), "--depth=1", "--no-single-branch")


def _read_base(clone: clones.Clone) -> None:
    try:
        clone.base(fetch=False)
    except BaseMissing:
        pass  # a new login may be what lets a worker find it
    except Invalid as error:
        if error.code != "BAD_CONFIG":  # that one is on the row now, and runs are refused until it is mended
            raise
