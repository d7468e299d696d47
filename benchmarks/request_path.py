"""CPU time of one authenticated, counted request that does no work of its own, without a web server.

python benchmarks/request_path.py
"""

import io
import os
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

REQUESTS, ROUNDS = 2000, 7


def get_health(application: Callable[..., Any], token: str) -> None:
    def start_response(status: str, headers: object) -> None:
        assert status == "200 OK", status

    environ = {
        "REQUEST_METHOD": "GET",
        "PATH_INFO": "/health",
        "HTTP_HOST": "localhost",
        "HTTP_AUTHORIZATION": f"Bearer {token}",
        "wsgi.input": io.BytesIO(),
    }
    reply = application(environ, start_response)
    if hasattr(reply, "close"):
        reply.close()


def main() -> None:
    from tendril.wsgi import application  # isort: skip  # sets Django up

    from django.core.handlers.wsgi import WSGIHandler
    from django.core.management import call_command

    from tendril import home
    from tendril.core import tokens

    call_command("migrate", verbosity=0)
    credentials = {"admin token": home.secret("TENDRIL_ADMIN_TOKEN"), "minted token": tokens.mint(actor="benchmark")[1]}
    for way, handler in {"Tendril's gateway": application, "Django's handler": WSGIHandler()}.items():
        for kind, token in credentials.items():
            rounds = timeit.Timer(partial(get_health, handler, token), timer=time.thread_time).repeat(ROUNDS, REQUESTS)
            print(f"{way:18} {kind:13} {min(rounds) / REQUESTS * 1e6:6.1f} µs")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(TENDRIL_HOME=scratch, TENDRIL_DATABASE_URL="", TENDRIL_REDIS_URL="")
        main()
