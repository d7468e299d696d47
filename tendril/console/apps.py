from django.apps import AppConfig, apps
from django.db.models.signals import post_migrate


class ConsoleConfig(AppConfig):
    name = "tendril.console"

    def ready(self) -> None:
        from tendril.console import roles, visits  # noqa: F401  # they import models; `visits` hears of sign-ins

        post_migrate.connect(roles.create_groups, sender=apps.get_app_config("auth"))
