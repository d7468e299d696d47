"""The Celery app. Jobs are declared as lanes (see `lanes.py`) in each app's `jobs.py`."""

from typing import Any

from celery import Celery
from django.conf import settings
from kombu import Connection

DEFAULT_QUEUE = "tendril"
REDIS_OPTIONS = {
    "global_keyprefix": "tendril:",
    "socket_timeout": 5,
    "socket_connect_timeout": 2,
    "socket_keepalive": True,
    "ack_emulation": False,  # a lost wake-up needs no second delivery
    "max_retries": 0,
}


class App(Celery):
    """Names its broker itself: Celery would prefer a CELERY_BROKER_URL that the user set for another project."""

    def connection_for_write(self, url: str | None = None, **_: Any) -> Connection:
        if settings.TENDRIL_REDIS_URL:
            return Connection(settings.TENDRIL_REDIS_URL, transport_options=REDIS_OPTIONS)
        folder = str(settings.TENDRIL_HOME / "broker")
        folders = dict.fromkeys(["data_folder_in", "data_folder_out", "control_folder"], folder)
        return Connection(transport="tendril.core.jobs.transport:Transport", transport_options=folders)

    connection_for_read = connection_for_write


# Without Celery's Django fix-up, which would put the working directory first on the import path.
app = App("tendril", loader="app", backend="disabled", fixups=[])
app.set_default()  # the pool's threads look jobs up in the default app
app.conf.update(
    task_default_queue=DEFAULT_QUEUE,
    task_ignore_result=True,
    worker_prefetch_multiplier=0,  # wake-ups for one lane must not wait behind the long jobs of another
    worker_enable_remote_control=False,
    worker_disable_rate_limits=True,
    worker_cancel_long_running_tasks_on_connection_loss=True,
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    broker_channel_error_retry=True,
)


def preload() -> None:
    """Import what the first wake-up would otherwise wait for. It opens no connection."""
    app.finalize()
    _ = app.amqp.router, app.backend, app.AsyncResult, app.connection_for_write().get_transport_cls()


def host_queue(host: str) -> str:
    return f"host.{host}"
