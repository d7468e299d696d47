import gc
import os
import sys
from pathlib import Path

import hypothesis
import pytest

from tests.support.repos import make_repo

# Container images often forbid bytecode, and then every `tendril` that a test starts would compile the source again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
gc.set_threshold(50_000)

# Each module in tests/fixtures holds the shared fixtures of one subject.
pytest_plugins = [f"tests.fixtures.{path.stem}" for path in sorted(Path(__file__).parent.glob("fixtures/[!_]*.py"))]

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
hypothesis.settings.load_profile("seeded")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: takes over a second; `make test` leaves these to `make test-all`")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """More workers than cores, since many tests wait for a lease or a server."""
    return (os.cpu_count() or 1) + 2


def pytest_collection_modifyitems(items):
    # The longest test goes first, or one core would work on it alone at the end.
    items.sort(key=lambda test: not test.nodeid.startswith("tests/upgrade/"))


def pytest_collection_finish():
    gc.freeze()  # the modules and tests stay to the end, so the collector need not walk them again


@pytest.fixture(autouse=True)
def home(settings, tmp_path):
    settings.TENDRIL_HOME = tmp_path / "home"
    settings.TENDRIL_HOME.mkdir(mode=0o700)
    return settings.TENDRIL_HOME


@pytest.fixture
def repo(tmp_path):
    """A user's checkout with one commit on `main`."""
    return make_repo(tmp_path / "shop")
