"""A home that a release has filled.

Each script in `releases/` is named for a released commit, and runs on that commit's code. To add a release, copy the
newest script and add what that release can store. The tests find its plans and tasks by name.
"""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.fake_github import TOKEN, FakeGitHub
from tests.support.needs import need
from tests.support.repos import Repo
from tests.support.servers import environment
from tests.support.services import new_database

ROOT = Path(__file__).parents[2]
RELEASES = sorted(Path(__file__).with_name("releases").glob("*.py"))


@dataclass
class OldHome:
    folder: Path  # holds `home`, the repositories, the backup and the export
    env: dict
    github: FakeGitHub
    facts: dict  # its secrets, its inbox, and what its API answered


@pytest.fixture
def new_deployment(postgres_url):
    """The variables for an empty database of the kind under test, with secrets that Tendril generates itself."""

    def make():
        database_url = new_database(postgres_url) if postgres_url else None
        return {"TENDRIL_DATABASE_URL": database_url, "TENDRIL_ADMIN_TOKEN": None, "TENDRIL_ADMIN_PASSWORD": None}

    return make


@pytest.fixture(params=RELEASES, ids=lambda script: script.stem)
def old(request, tmp_path_factory, new_deployment, cleanup):
    script, folder = request.param, tmp_path_factory.mktemp("upgrade")
    source = unpack(script.stem, folder / "source")
    Repo(folder).git("init", "--bare", "--initial-branch=main", "origin.git")
    github = cleanup.enter_context(FakeGitHub(Repo(folder / "origin.git"), "acme/team"))
    env = new_deployment() | {"TENDRIL_GITHUB_URL": github.url, "TENDRIL_GITHUB_TOKEN": TOKEN}
    command = [sys.executable, script, source, folder]
    subprocess.run(command, env=environment(folder / "home", env), cwd=source, check=True)
    return OldHome(folder, env, github, json.loads((folder / "facts.json").read_text()))


def unpack(commit, folder):
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True)
    need(archive.returncode == 0, f"the commit {commit}, which a source download or a shallow clone lacks")
    folder.mkdir()
    subprocess.run(["tar", "-xf", "-"], input=archive.stdout, cwd=folder, check=True)
    return folder
