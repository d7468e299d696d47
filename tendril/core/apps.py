from django.apps import AppConfig
from django.utils.module_loading import autodiscover_modules


class CoreConfig(AppConfig):
    name = "tendril.core"
    verbose_name = "Tendril"

    def ready(self) -> None:
        from tendril.core.auth import accounts  # noqa: F401  # connects its signals

        autodiscover_modules("jobs")  # each app's lanes, sweeps and subscribers
