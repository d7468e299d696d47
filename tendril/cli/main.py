"""The `tendril` command. It imports only the module of the command that is asked for, to start quickly."""

import sys
from importlib import import_module
from typing import Annotated

import typer

from tendril.cli import exits
from tendril.core.errors import DomainError

# A section of the help, and for each of its commands the module of this package and the name in it.
SECTIONS = {
    "Get work done": {
        "run": "running.run",
        "submit": "running.submit",
        "digest": "digest.digest",
        "logs": "running.logs",
        "plans": "plans.app",
        "tasks": "tasks.app",
        "schedules": "schedules.app",
        "mcp": "factory.mcp",
    },
    "Set up": {"init": "init.init", "doctor": "doctor.doctor", "repos": "repos.app", "token": "tokens.app"},
    "Operate": {
        **{name: f"operate.{name}" for name in ("up", "serve", "worker", "backup", "restore")},
        "pause": "factory.pause",
        "resume": "factory.resume",
        "export": "transfer.export_tasks",
        "import": "transfer.import_tasks",
    },
}


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"tendril {version('tendril')}")
        raise typer.Exit


def _tendril(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """A self-hosted software factory: coding agents work your queue, and only what passes your gates lands."""


def build(first_word: str = "") -> typer.Typer:
    app = typer.Typer(
        callback=_tendril,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["--help", "-h"]},
    )
    commands = [(section, name, place) for section, names in SECTIONS.items() for name, place in names.items()]
    for section, name, place in [entry for entry in commands if entry[1] == first_word] or commands:
        module, _, attribute = place.partition(".")
        command = getattr(import_module(f"tendril.cli.{module}"), attribute)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, rich_help_panel=section)
        else:
            app.command(name, rich_help_panel=section)(command)
    return app


def main() -> None:
    try:
        sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
        build(*sys.argv[1:2])()
    except KeyboardInterrupt:
        sys.exit(exits.Code.INTERRUPTED)
    except (DomainError, OSError, UnicodeError) as error:
        sys.exit(exits.report(error))
