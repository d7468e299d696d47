"""The commands that run Tendril on this machine."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tendril.cli import folder
from tendril.ops import launch
from tendril.ops.address import Address
from tendril.ops.boot import load_django

Port = Annotated[int, Option(min=1, max=65535, help="The port to listen on.")]
Host = Annotated[str, Option(help="The address to listen on.")]
Workers = Annotated[int | None, Option(min=0, max=256, help="Agents at once; 0 runs only gates.", show_default="4")]


def up(
    repo: Annotated[str | None, Argument(help="A git repository: a path or a URL.", show_default="this one")] = None,
    port: Port = 5010,
    host: Host = "127.0.0.1",
    workers: Workers = None,
    demo: Annotated[bool, Option("--demo", help="Work a sample project with a scripted agent.")] = False,
) -> None:
    """Start everything: the web server, a worker and the sweeper."""
    if not repo and not demo and (top := folder.top()):
        repo = str(top)
    launch.up(repo, Address(host, port), workers, demo=demo)


def serve(port: Port = 5010, host: Host = "127.0.0.1") -> None:
    """Start only the web server, after migrating the database."""
    launch.serve(Address(host, port))


def worker(workers: Workers = None) -> None:
    """Start only a worker. The first SIGTERM lets its work finish; a second hands the work back."""
    launch.work(workers)


def backup(
    archive: Annotated[Path | None, Argument(help="The file to write. Default: one in TENDRIL_HOME/backups.")] = None,
) -> None:
    """Save the database and secrets to one file, also while Tendril runs."""
    archive = archive.absolute() if archive else None
    load_django()
    from tendril.ops import backups

    archive = archive or backups.new_archive()
    backups.save(archive)
    print(f"Saved {archive}")


def restore(archive: Annotated[Path, Argument(help="A file that `tendril backup` wrote.")]) -> None:
    """Load a backup into a new home or an empty database, SQLite or PostgreSQL."""
    archive = archive.absolute()
    with launch.only_instance():
        load_django()
        from tendril.ops import backups

        print(f"Restored {backups.restore(archive):,} rows from {archive}")
