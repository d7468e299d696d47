"""A real worker with one more lane, which no sweep ever starts: only a wake-up makes it print."""

from tendril.ops.boot import load_django

load_django()

from tendril.core.jobs.lanes import Lane  # noqa: E402
from tendril.ops import database, worker  # noqa: E402

database.migrate()
Lane("probe", slots=1, work_one=lambda: print("woken", flush=True), waiting=lambda: 0)
worker.work_alone()
