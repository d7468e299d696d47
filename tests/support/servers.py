"""Real `tendril` processes."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

from tests.support.waiting import wait_for

TENDRIL = Path(sys.executable).with_name("tendril")
TOKEN, PASSWORD = "admin-token-of-the-tests", "admin-password-of-the-tests"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def environment(home, env=None):
    """The caller's environment without its own Tendril settings. None in `env` unsets a variable."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("TENDRIL_", "DJANGO_"))}
    ours = {"TENDRIL_HOME": home, "TENDRIL_ADMIN_TOKEN": TOKEN, "TENDRIL_ADMIN_PASSWORD": PASSWORD}
    return {name: str(value) for name, value in {**inherited, **ours, **(env or {})}.items() if value is not None}


def tendril(*args, home, env=None, cwd=None):
    """Run a command to its end."""
    command = [TENDRIL, *map(str, args)]
    cwd = cwd or Path(home).parent
    return subprocess.run(command, env=environment(home, env), cwd=cwd, capture_output=True, text=True, timeout=120)


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Program:
    """A long-running command, such as `tendril worker`. After `stop` or `kill`, `start` runs it again."""

    def __init__(self, args, *, home, env=None, cwd=None, command=None):
        self.command = command or [TENDRIL]
        self.args, self.home, self.env = [str(arg) for arg in args], Path(home), environment(home, env)
        self.cwd = cwd or self.home.parent
        descriptor, log = tempfile.mkstemp(".log", f"{args[0]}-", self.home.parent)
        os.close(descriptor)
        self.log = Path(log)

    def start(self):
        with self.log.open("ab") as log:
            self._output_from = log.tell()
            self.process = subprocess.Popen(
                [*self.command, *self.args],
                env=self.env,
                cwd=self.cwd,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        return self

    def wait_until_ready(self):
        wait_for(lambda: self.process.poll() is not None or self.ready(), 120)
        assert self.process.poll() is None, self.output()
        return self

    def ready(self):
        return " is running" in self.output()

    def output(self):
        """What it printed since its last start."""
        return self.log.read_bytes()[self._output_from :].decode(errors="replace")

    def family(self):
        """This process and all its descendants."""
        with suppress(psutil.NoSuchProcess):
            if self.process.poll() is None:
                parent = psutil.Process(self.process.pid)
                return [parent, *parent.children(recursive=True)]
        return []

    def freeze(self):
        self._to_family(psutil.Process.suspend)

    def thaw(self):
        self._to_family(psutil.Process.resume)

    def kill(self):
        """Kill only the first process, as a crash would."""
        self.process.kill()
        self.process.wait()

    def stop(self):
        """Send SIGTERM, and return the exit status."""
        self.thaw()
        self.process.terminate()
        try:
            return self.process.wait(60)
        finally:
            self.kill()

    def close(self):
        """Stop it at once: a worker would wait for its agents after a single SIGTERM."""
        self.process.send_signal(signal.SIGINT)
        self.stop()

    def _to_family(self, act):
        for process in self.family():
            with suppress(psutil.NoSuchProcess):
                act(process)


class Server(Program):
    """`tendril up` or `tendril serve` on a free port, with a client that holds the admin token."""

    def __init__(self, args, *, port=None, **options):
        self.port = port or free_port()
        super().__init__([*args, "--port", self.port], **options)
        self.url = f"http://127.0.0.1:{self.port}"
        self.token, self.password = self.env.get("TENDRIL_ADMIN_TOKEN"), self.env.get("TENDRIL_ADMIN_PASSWORD")
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        self.client = httpx.Client(base_url=self.url, headers=headers, timeout=120, trust_env=False)

    def close(self):
        super().close()
        self.client.close()
