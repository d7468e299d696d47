import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from plans.agents import BUILT_IN, Turn, take_turn
from tendril.core import processes
from tendril.core.processes.user_files import MOVED_BY
from tests.agents.real_clis import mock_model, set_up


@dataclass
class Folder:
    """The least that is a workspace: a folder and the real process runner. It notes what its last turn reported."""

    path: Path
    scratch: Path
    secrets: tuple = ()
    steps: list = field(default_factory=list)
    usages: list = field(default_factory=list)
    sessions: list = field(default_factory=list)

    def run(self, argv, *, on_line, should_stop, **options):
        command = processes.Command(argv, self.path, self.scratch, **options)
        return processes.run(command, on_line=on_line, should_stop=should_stop)

    def turn(self, agent, prompt="Do the work.", *, should_stop=lambda: False, steering=str, timeout=240, **options):
        self.steps, self.usages, self.sessions = [], [], []
        options.setdefault("read_base", self.read_base)
        result = take_turn(
            BUILT_IN.get(agent, agent),
            Turn(prompt, timeout=timeout, **options),
            self,
            on_step=self.steps.append,
            on_usage=self.usages.append,
            on_session=self.sessions.append,
            should_stop=should_stop,
            steering=steering,
        )
        print(*self.steps[-50:], result, sep="\n")  # pytest shows it beside a failure
        return result

    def read_base(self, name):
        return subprocess.run(["git", "show", f"main:{name}"], cwd=self.path, capture_output=True).stdout

    def texts(self, kind):
        return [step.text for step in self.steps if step.kind == kind]


@pytest.fixture(autouse=True)
def user_home(tmp_path, monkeypatch):
    """A user with no logins, whatever the person who runs the tests has."""
    path = tmp_path / "user"
    path.mkdir()
    monkeypatch.setenv("HOME", str(path))
    for agent in BUILT_IN.values():
        for variable in (*agent.credentials, *agent.settings, *MOVED_BY.values()):
            monkeypatch.delenv(variable, raising=False)
    return path


@pytest.fixture
def mock(cleanup, monkeypatch, user_home, tmp_path):
    """Start the mock model for a real CLI, and return the file that gathers its requests."""

    def start(name, **script):
        url = cleanup.enter_context(mock_model(log=tmp_path / "requests", **script))
        for variable, value in set_up(name, url, user_home).items():
            monkeypatch.setenv(variable, value)
        (tmp_path / "requests").touch()
        return tmp_path / "requests"

    return start


@pytest.fixture
def workspace(repo, tmp_path):
    (tmp_path / "scratch").mkdir()
    return Folder(repo.path, tmp_path / "scratch")
