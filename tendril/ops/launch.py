"""`tendril up`, `serve` and `worker`, from the first check to the last process."""

import logging
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from tendril.core import home
from tendril.core.errors import Conflict, Unavailable
from tendril.ops.address import Address
from tendril.ops.boot import load_django

NOT_FOR_THE_DEMO = ("TENDRIL_DATABASE_URL", "TENDRIL_REDIS_URL", "TENDRIL_NOTIFY")


def up(repo: str | None, address: Address, workers: int | None, *, demo: bool) -> None:
    _need_git()
    source = _absolute(repo) if repo else None
    if demo:
        os.environ["TENDRIL_HOME"] = str(home.prepare() / home.DEMO)
        for variable in NOT_FOR_THE_DEMO:
            os.environ.pop(variable, None)
    _set_workers(workers)
    with only_instance():
        _prepare_web(address)
        from tendril.core.processes import sandbox
        from tendril.ops import worker

        notes = [_register(source)] if source else []
        if problem := sandbox.problem():
            notes.append(("Sandbox", f"no agent or gate can run. {problem}"))
        if demo:
            from tendril.demo import prepare

            prepare()
            notes.append(("Demo", "a sample project and a scripted agent, in a home of their own"))
        _supervise(address, notes, worker=worker.work_under_supervisor)


def serve(address: Address) -> None:
    _need_git()
    _prepare_web(address)
    _supervise(address, [])


def work(workers: int | None) -> None:
    _need_git()
    _set_workers(workers)
    load_django()
    from tendril.ops import database, worker

    database.wait_until_migrated()
    worker.work_alone()


@contextmanager
def only_instance() -> Iterator[None]:
    from filelock import FileLock, Timeout

    lock = FileLock(home.prepare() / "up.lock")
    try:
        lock.acquire(timeout=1)
    except Timeout:
        detail = f"Tendril is already running from {home.location()}."
        raise Conflict("ALREADY_RUNNING", detail, "Stop it, or set another TENDRIL_HOME.") from None
    try:
        yield
    finally:
        lock.release()


def _need_git() -> None:
    if not shutil.which("git"):
        raise Unavailable("NO_GIT", "git was not found on PATH.", "Install git and start again.")


def _absolute(source: str) -> str:
    """Tendril's processes leave the user's folder, so a path must not depend on it. A URL stays as it is."""
    path = Path(source).expanduser()
    return str(path.resolve()) if ":" not in source or path.exists() else source


def _set_workers(workers: int | None) -> None:
    if workers is not None:
        os.environ["TENDRIL_WORKERS"] = str(workers)


def _prepare_web(address: Address) -> None:
    address.free_ip()
    os.environ["TENDRIL_URL"] = os.environ.get("TENDRIL_URL") or address.url
    load_django()
    from django.conf import settings

    from tendril.core.auth import bootstrap
    from tendril.ops import database

    settings.ALLOWED_HOSTS = [*settings.ALLOWED_HOSTS, *address.names()]
    with database.setup_lock():
        database.migrate()
        bootstrap.prepare()
    home.secret("TENDRIL_ADMIN_TOKEN")  # made now, so that the greeting names a file that exists


def _register(source: str) -> tuple[str, str]:
    from tendril.core.events import SYSTEM
    from worktrees.repositories import registry

    repository = registry.register(source, SYSTEM)
    return "Repository", repository.name


def _supervise(address: Address, notes: list[tuple[str, str]], **others: Callable[[], None]) -> None:
    from tendril.core.auth import bootstrap
    from tendril.ops import web
    from tendril.ops.supervisor import Supervisor

    web.preload()
    children: dict[str, Callable[[], None]] = {"web": partial(web.serve, address.free_ip(), address.port), **others}
    has_own_password = bootstrap.admin_has_own_password()  # now, as a supervisor must hold no connection
    with home.announcing(address.url), Supervisor(children) as supervisor:
        if supervisor.run(until=address.listening):
            _greet(notes, has_own_password=has_own_password)
            supervisor.run()


def _greet(notes: list[tuple[str, str]], *, has_own_password: bool) -> None:
    from django.conf import settings

    def where(variable: str) -> str:
        return f"in {variable if os.environ.get(variable) else home.secret_file(variable)}"

    if settings.TENDRIL_LOG_FORMAT == "json":
        logging.getLogger(__name__).info("Tendril is running at %s", settings.TENDRIL_URL)
        return
    # A terminal is read by its owner; anything else may end up in a log.
    show_password = sys.stdout.isatty() and not os.environ.get("TENDRIL_ADMIN_PASSWORD")
    password = home.secret("TENDRIL_ADMIN_PASSWORD") if show_password else where("TENDRIL_ADMIN_PASSWORD")
    if has_own_password:
        password = f"as admin changed it. To reset it, change the one {where('TENDRIL_ADMIN_PASSWORD')}"
    lines = [
        ("Sign in", f"{settings.TENDRIL_URL}/admin/ as admin"),
        ("Password", password),
        ("API token", where("TENDRIL_ADMIN_TOKEN")),
        *notes,
    ]
    print(f"Tendril is running at {settings.TENDRIL_URL}. Ctrl-C stops it.")
    print("\n".join(f"  {label + ':':<12}{text}" for label, text in lines), flush=True)
