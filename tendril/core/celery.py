"""The Celery app. Jobs are declared as lanes (see `lanes.py`) in each app's `jobs.py`."""

from celery import Celery

app = Celery("tendril", broker="memory://")
app.conf.task_ignore_result = True


def host_queue(host: str) -> str:
    return f"host.{host}"
