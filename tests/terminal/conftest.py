import pytest

from tests.fixtures.factory import config_text
from tests.support.repos import make_repo
from tests.support.servers import Server
from tests.support.terminal import AGENT, GATE, User


def project(path, top=""):
    return make_repo(path, {".tendril.toml": config_text(AGENT, gate=GATE, top=f"attempts = 2\n{top}")})


@pytest.fixture(scope="package")
def user(tmp_path_factory):
    """One server for the tests that can share it. Each uses plans, tasks and files of its own."""
    folder = tmp_path_factory.mktemp("terminal")
    repo = project(folder / "shop")
    server = Server(["up", repo.path], home=folder / "home").start()
    try:
        yield User(server.wait_until_ready(), repo)
    finally:
        server.close()


@pytest.fixture
def new_user(start_server, tmp_path):
    def start(top="", env=None):
        repo = project(tmp_path / "shop", top)
        return User(start_server(repo.path, env=env), repo)

    return start
