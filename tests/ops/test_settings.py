import re
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from django.core.exceptions import ImproperlyConfigured

from tendril import environment
from tendril.core import home as tendril_home
from tendril.core.errors import Invalid
from tests.support import servers
from tests.support.variables import variables

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def own_home(monkeypatch, home):
    monkeypatch.setenv("TENDRIL_HOME", str(home))


def read_settings():
    return runpy.run_path(environment.__file__)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("TENDRIL_WORKERS", "-1"),
        ("TENDRIL_GATE_SLOTS", "0"),
        ("TENDRIL_WORKERS", "2.5"),
        ("TENDRIL_RUN_LEASE_SECONDS", "nan"),
        ("TENDRIL_RUN_LEASE_SECONDS", "-1"),
        ("TENDRIL_RETENTION_DAYS", "0"),
        ("TENDRIL_RATE_LIMIT", "120"),
        ("TENDRIL_RATE_LIMIT", "0/m"),
        ("TENDRIL_SANDBOX", "false"),
        ("TENDRIL_URL", "factory.example"),
        ("TENDRIL_DATABASE_URL", "mysql://me:sesame@db/tendril"),
        ("TENDRIL_DATABASE_URL", "postgresql://me:sesame@db:port/tendril"),
        ("TENDRIL_REDIS_URL", "localhost:6379"),
    ],
)
def test_a_wrong_value_is_named_but_not_shown(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(ImproperlyConfigured, match=f"^{name} must be ") as refusal:
        read_settings()
    assert "sesame" not in str(refusal.value)


def test_blank_means_the_default_and_stray_space_is_dropped(monkeypatch):
    monkeypatch.setenv("TENDRIL_WORKERS", "")
    monkeypatch.setenv("TENDRIL_RATE_LIMIT", "120/m\r")
    monkeypatch.setenv("TENDRIL_SECRET_KEY", "key\r")
    found = read_settings()
    assert (found["TENDRIL_WORKERS"], found["TENDRIL_RATE_LIMIT"], found["SECRET_KEY"]) == (4, "120/m", "key")


def test_the_docs_list_every_variable():
    assert variables() <= set(re.findall(r"`(\w+)`", (ROOT / "docs/reference/server.md").read_text()))


def test_starts_that_race_agree_on_a_secret():
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(tendril_home.secret, ["TENDRIL_ADMIN_TOKEN"] * 8))) == 1


def test_a_secret_file_may_be_edited_but_not_emptied(home):
    (home / "admin-token").write_bytes(b"\xef\xbb\xbfmine\r\n\r\n")
    assert tendril_home.secret("TENDRIL_ADMIN_TOKEN") == "mine"
    (home / "admin-token").write_text("\n")
    with pytest.raises(Invalid, match="admin-token is empty"):
        tendril_home.secret("TENDRIL_ADMIN_TOKEN")


@pytest.mark.slow
def test_djangos_deployment_check_is_clean_behind_a_tls_proxy(home):
    env = servers.environment(home, {"TENDRIL_URL": "https://factory.example"})
    check = [sys.executable, ROOT / "manage.py", "check", "--deploy", "--fail-level=WARNING"]
    done = subprocess.run(check, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_command_starts_without_django_or_celery():
    script = "import sys, tendril.cli.main; print({'django', 'celery'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
