import pytest

from tests.chaos.plans import Cues
from tests.fixtures.factory import config_text
from tests.support.landing import share


@pytest.fixture
def cues(tmp_path):
    return Cues(tmp_path / "cues")


@pytest.fixture
def server(start_serve):
    return start_serve(env={"TENDRIL_WEB_PROCESSES": 1})


@pytest.fixture
def make_remote(server, repo, cues, tmp_path):
    """Register a repository by URL. Its agent finds the variable WHO as its worker has it."""

    def make(agent, *, files=None, url=None, **options):
        top = f'env = ["WHO"]\nsandbox.write = ["{cues.folder}"]'
        repo.commit({".tendril.toml": config_text(agent, top=top, **options), **(files or {})})
        remote, _ = share(repo, tmp_path)
        server.client.post("/api/v1/repositories", json={"source": url or remote.path.as_uri()}).raise_for_status()
        return remote

    return make


@pytest.fixture
def start_host(start_worker):
    return lambda who, **env: start_worker(env={"WHO": who, "TENDRIL_RUN_LEASE_SECONDS": 8, **env})
