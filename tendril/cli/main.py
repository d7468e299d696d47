"""The `tendril` command. Commands import Django and Celery only when they run, so that the others start quickly."""

import sys

import typer

from tendril.cli import operate
from tendril.core.errors import DomainError

app = typer.Typer(
    help="A self-hosted software factory: coding agents work your queue, and only what passes your gates lands.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (operate.up, operate.serve, operate.worker, operate.backup, operate.restore):
    app.command()(command)


def main() -> None:
    try:
        app()
    except DomainError as error:
        sys.exit(f"tendril: {error}")
