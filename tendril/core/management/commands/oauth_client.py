from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from tendril.core.auth import oauth_clients, scopes
from tendril.core.errors import DomainError


class Command(BaseCommand):
    help = "Register an OAuth client, and print its id and secret."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")
        parser.add_argument("--scope", action="append", required=True, choices=list(scopes.DESCRIPTIONS))
        parser.add_argument(
            "--redirect-uri", action="append", default=[], help="Without one, it is a machine's client."
        )
        parser.add_argument("--public", action="store_true", help="For an app that cannot keep a secret.")

    def handle(self, name: str, scope: list[str], redirect_uri: list[str], public: bool, **_: Any) -> None:
        try:
            client, secret = oauth_clients.create(
                name, scopes=scope, redirect_uris=redirect_uri, public=public, actor="admin"
            )
        except DomainError as error:
            raise CommandError(error) from error
        self.stdout.write(f"CLIENT_ID={client.application.client_id}")
        if secret:
            self.stdout.write(f"CLIENT_SECRET={secret}")
