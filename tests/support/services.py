"""Private PostgreSQL and Redis servers on loopback.

`python -m tests.support.services COMMAND...` runs a command with the tests pointed at a pair of them.
"""

import os
import pwd
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import redis

from tests.support.needs import need
from tests.support.servers import free_port
from tests.support.waiting import wait_for


class Service:
    """After `stop`, `start` brings it back on the same port."""

    stop_signal = signal.SIGTERM
    run_as = {}

    def __init__(self, password):
        self.port, self.password, self.env = free_port(), password or secrets.token_hex(8), dict(os.environ)
        self.folder = Path(tempfile.mkdtemp(prefix=f"tendril-{type(self).__name__.lower()}-"))

    def start(self):
        log = self.folder / "log"
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                self.command, env=self.env, cwd=self.folder, stdout=output, stderr=output, **self.run_as
            )
        wait_for(lambda: self.process.poll() is not None or self.answers())
        assert self.process.poll() is None, log.read_text()
        return self

    def stop(self):
        self.thaw()
        self.process.send_signal(self.stop_signal)
        self.process.wait(60)

    def restart(self):
        self.stop()
        self.start()

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)


class Redis(Service):
    def __init__(self, password=None):
        program = need(shutil.which("redis-server"), "redis-server")
        super().__init__(password)
        self.url = f"redis://:{self.password}@127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url, retry=None)
        options = {"port": self.port, "bind": "127.0.0.1", "requirepass": self.password, "save": "", "databases": 256}
        self.command = [program, *(word for name, value in options.items() for word in (f"--{name}", str(value)))]

    def answers(self):
        try:
            return self.client.ping()
        except redis.ConnectionError:
            return False

    def flush(self):
        self.client.flushall()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)


class Postgres(Service):
    stop_signal = signal.SIGINT  # its fast shutdown, which cuts every connection

    def __init__(self, password=None):
        debians = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        self.bin = Path(need(shutil.which("initdb") or (debians and debians[-1]), "PostgreSQL")).resolve().parent
        super().__init__(password)
        self.url = f"postgresql://tendril:{self.password}@127.0.0.1:{self.port}/postgres"
        (self.folder / "password").write_text(self.password)
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            self.run_as = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (self.folder, self.folder / "password"):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        options = ["--username=tendril", "--pwfile=password", "--auth=password", "--encoding=UTF8", "--locale=C"]
        initdb = [self.bin / "initdb", "--pgdata=data", "--no-sync", *options]
        subprocess.run(initdb, cwd=self.folder, check=True, stdout=subprocess.DEVNULL, **self.run_as)
        with (self.folder / "data/postgresql.conf").open("a") as conf:
            conf.write(f"port={self.port}\nlisten_addresses='127.0.0.1'\nunix_socket_directories=''\nfsync=off\n")
        self.env["PGDATA"] = "data"
        self.command = [self.bin / "postgres", "--max_connections=300"]

    def answers(self):
        try:
            psycopg.connect(self.url).close()
        except psycopg.OperationalError:
            return False
        return True

    def new_database(self, name=None):
        return new_database(self.url, name)


def new_database(server_url, name=None, template="template1"):
    """Make a database, which is empty unless another is its `template`, and return its URL."""
    name = name or f"tendril_{secrets.token_hex(4)}"
    with psycopg.connect(server_url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
    return urlsplit(server_url)._replace(path=f"/{name}").geturl()


def main(command):
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C reaches the command too: let it report and clean up
    with Postgres() as postgres, Redis() as broker:
        urls = {"TENDRIL_TEST_DATABASE_URL": postgres.url, "TENDRIL_TEST_REDIS_URL": broker.url}
        return subprocess.run(command, env=os.environ | urls).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
