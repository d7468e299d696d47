"""The two deployments, and what can befall each. A fault is a context manager: leaving it mends what it broke."""

import os
import re
import signal
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

import psutil

from tests.support.repos import Repo
from tests.support.servers import Program, Server, free_port
from tests.support.services import Postgres, Redis
from tests.support.waiting import wait_for

LEASE_SECONDS = 5
SETTINGS = {"TENDRIL_RUN_LEASE_SECONDS": LEASE_SECONDS, "TENDRIL_WEB_PROCESSES": 2, "TENDRIL_RATE_LIMIT": "100000/m"}


class Deployment(ExitStack):
    """`faults` maps a name to the targets that it can strike, and each target's name to that fault."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.programs, self.seen = folder, [], set()

    def launch(self, *programs):
        for program in programs:
            self.programs.append(program.start())
            self.callback(program.close)
        for program in programs:
            program.wait_until_ready()
        return programs

    def note_processes(self):
        """Remember them, since an orphan can no longer be traced to its program."""
        self.seen.update(process for program in self.programs for process in program.family())


class Embedded(Deployment):
    def start(self, project):
        self.landing_place = project
        self.servers = self.launch(Server(["up", project.path], home=self.folder / "home", env=SETTINGS))
        (up,) = self.servers
        self.faults = {
            "kill the worker": {"up": partial(replaced, up, worker_of)},
            "kill a web process": {"up": partial(replaced, up, web_process_of)},
            "kill tendril up": {"up": partial(killed, up)},
            "freeze the worker": {"up": lambda: frozen([worker_of(up)])},
            "freeze a web process": {"up": lambda: frozen([web_process_of(up)])},
            "freeze the host": {"up": partial(frozen_host, up)},
        }


class Shared(Deployment):
    def start(self, project):
        postgres, redis = self.enter_context(Postgres()), self.enter_context(Redis())
        env = SETTINGS | {"TENDRIL_DATABASE_URL": postgres.url, "TENDRIL_REDIS_URL": redis.url}
        env |= {"TENDRIL_SECRET_KEY": "a-secret-key-for-the-hosts-of-one-chaos-run-and-no-other"}
        self.servers = [Server(["serve"], home=self.folder / f"web-{n}", env=env) for n in (1, 2)]
        workers = [Program(["worker", "--workers", 2], home=self.folder / f"worker-{n}", env=env) for n in (1, 2, 3)]
        self.launch(*self.servers, *workers)
        source = self._serve_git(project)
        self.servers[0].client.post("/api/v1/repositories", json={"source": source}).raise_for_status()

        def each(programs, fault):
            return {program.home.name: partial(fault, program) for program in programs}

        self.faults = {
            "kill a worker": each(workers, killed),
            "kill a worker's host": each(workers, partial(killed, whole_host=True)),
            "freeze a worker": each(workers, lambda worker: frozen(worker.family()[:1])),
            "freeze a worker's host": each(workers, frozen_host),
            "kill tendril serve": each(self.servers, killed),
            "kill a web process": each(self.servers, partial(replaced, choose=web_process_of)),
            "freeze a web host": each(self.servers, frozen_host),
            "flush Redis": {"redis": partial(flushed, redis)},
            "restart Redis": {"redis": partial(down, redis, signal.SIGKILL)},
            "restart PostgreSQL": {"postgres": partial(down, postgres, signal.SIGINT)},
            "crash PostgreSQL": {"postgres": partial(down, postgres, signal.SIGQUIT)},
        }

    def _serve_git(self, project):
        """Over file://, the remote's end of a push would be the worker's own child, and would crash with its host."""
        self.landing_place, port = Repo(self.folder / "remote" / "shop.git"), free_port()
        project.git("clone", "--bare", "--config=core.logAllRefUpdates=always", ".", self.landing_place.path)
        options = ["--listen=127.0.0.1", f"--port={port}", "--export-all", "--enable=receive-pack", "--base-path=."]
        program = f"{project.git('--exec-path')}/git-daemon"
        daemon = self.enter_context(
            subprocess.Popen([program, *options], cwd=self.folder / "remote", stderr=subprocess.DEVNULL)
        )
        self.callback(daemon.terminate)
        wait_for(partial(_listening, port))
        return f"git://127.0.0.1:{port}/shop.git"


DEPLOYMENTS = {"embedded": Embedded, "shared": Shared}


def worker_of(server):
    """Unlike the web server, it leads a session of its own."""
    return _child(server, lambda child: os.getsid(child.pid) == child.pid)


def web_process_of(server):
    granian = _child(server, lambda child: os.getsid(child.pid) == server.process.pid and child.children())
    return wait_for(granian.children)[0]


@contextmanager
def replaced(server, choose):
    """Tendril has to start this one again by itself."""
    victim = choose(server)
    victim.kill()
    yield
    wait_for(lambda: not victim.is_running())


@contextmanager
def killed(program, whole_host=False):
    if whole_host:
        _signal(_freeze_all(program), signal.SIGKILL)
    program.kill()
    yield
    if isinstance(program, Server):
        wait_for(lambda: not _listening(program.port))
    wait_for(partial(_comes_up, program), 120)


def _comes_up(program):
    """It refuses while PostgreSQL is down or its old children are still dying. A service manager tries again."""
    program.start()
    wait_for(lambda: program.process.poll() is not None or program.ready(), 120)
    assert program.ready() or re.search("Cannot use the database|already running", program.output()), program.output()
    return program.ready()


@contextmanager
def frozen(processes):
    _signal(processes, signal.SIGSTOP)
    try:
        yield
    finally:
        _signal(processes, signal.SIGCONT)


def frozen_host(program):
    return frozen(_freeze_all(program))


@contextmanager
def flushed(redis):
    redis.flush()
    yield


@contextmanager
def down(service, stop_signal):
    service.process.send_signal(stop_signal)
    service.process.wait(60)
    yield
    service.start()


def _freeze_all(program):
    """Look again until nothing is new, since a process may start another just before it stops."""
    stopped = set()
    while running := set(program.family()) - stopped:
        _signal(running, signal.SIGSTOP)
        stopped |= running
        time.sleep(0.05)
    return stopped


def _signal(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def _child(server, fits):
    def find():
        with suppress(psutil.NoSuchProcess, ProcessLookupError):
            return next(filter(fits, psutil.Process(server.process.pid).children()), None)

    return wait_for(find)


def _listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
