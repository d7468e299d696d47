"""What needs no server: `init`, `doctor`, and finding out that there is none."""

import json
import shutil
import subprocess
import tomllib

import pytest

from tendril import client
from tendril.cli import doctor_checks
from tendril.core import home
from tendril.core.errors import DomainError
from tests.support.needs import need
from tests.support.repos import make_repo
from tests.support.servers import environment, free_port, tendril
from tests.support.terminal import on_terminal
from worktrees import config

GO_PROJECT = {"go.mod": "module example.com/shop\n", "main_test.go": "package main\n"}


@pytest.fixture
def checkout(tmp_path):
    repo = make_repo(tmp_path / "shop", GO_PROJECT | {"cmd/main.go": "package main\n"}, branch="trunk")
    repo.git("remote", "add", "origin", "git@example.com:acme/shop.git")
    return repo


def test_init_without_a_terminal_writes_safe_defaults_and_never_overwrites(checkout, tmp_path):
    path = checkout.path / ".tendril.toml"
    first = tendril("init", "--no-try", home=tmp_path / "home", cwd=checkout.path / "cmd")
    assert first.returncode == 0, first.stderr
    written = config.parse(path.read_bytes())
    assert (written.name, written.base, written.land, written.remote) == ("acme/shop", "trunk", "review", None)
    assert any("go test" in gate.run for gate in written.gates.values())

    path.write_text("# mine\n")
    again = tendril("init", "--land", "merge", home=tmp_path / "home", cwd=checkout.path)
    assert (again.returncode, path.read_text()) == (1, "# mine\n")


def test_init_says_that_no_agent_is_installed(checkout, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").symlink_to(shutil.which("git"))

    done = tendril("init", "--no-try", home=tmp_path / "home", cwd=checkout.path, env={"PATH": tmp_path / "bin"})

    assert "No agent CLI is installed" in done.stdout


@pytest.mark.parametrize("others", [[], [b"land = 'merge'"]])
def test_doctor_fails_while_any_repository_has_no_agent(others, monkeypatch):
    monkeypatch.setenv("PATH", "")
    configs = [config.parse(text) for text in (b"agent = 'own'\nagents.own.command = ['true']", *others)]

    failed = [finding.check for finding in doctor_checks._agents(configs) if finding.status == "fail"]

    assert failed == (["agents"] if others else [])


def test_init_asks_about_land_and_remote(checkout, tmp_path):
    on_terminal(["init", "--no-try"], environment(tmp_path / "home"), checkout.path, typed="sometimes\nmerge\norigin\n")

    written = tomllib.loads((checkout.path / ".tendril.toml").read_text())
    assert (written["land"], written["remote"]) == ("merge", "origin")


def test_doctor_names_each_fix(checkout, tmp_path):
    checkout.commit({".tendril.toml": 'land = "sometimes"\n'})
    env = {"TENDRIL_SANDBOX": "off", "TENDRIL_CHROMIUM": tmp_path / "none", "TENDRIL_NOTIFY": "nonsense://s3cret"}
    (tmp_path / "home" / "tendril.sqlite3").write_text("This is no database. " * 50)

    done = tendril("doctor", "--json", home=tmp_path / "home", cwd=checkout.path, env=env)

    found = {finding["check"]: finding for finding in json.loads(done.stdout)}
    expected = {"git": "ok", "sandbox": "warn", "chromium": "absent", "config": "fail", "database": "fail"}
    expected |= {"server": "warn", "workers": "warn", "notifications": "fail"}
    assert {check: found[check]["status"] for check in expected} == expected
    assert {"claude-code", "codex", "copilot", "opencode", "gemini"} <= found.keys()
    assert all(finding["fix"] for finding in found.values() if finding["status"] in ("warn", "fail"))
    assert done.returncode == 1 and "s3cret" not in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("args", "env", "status", "words"),
    [
        (["run", "Anything"], {}, 3, "tendril up"),
        (["tasks"], {"TENDRIL_URL": f"http://127.0.0.1:{free_port()}"}, 3, "No server answers"),
        (["tasks"], {"TENDRIL_URL": "127.0.0.1:1"}, 1, "TENDRIL_URL must be"),
        (["tasks"], {"TENDRIL_URL": f"http://127.0.0.1:{free_port()}", "TENDRIL_TOKEN": "é"}, 1, "TENDRIL_TOKEN"),
        (["run", " "], {}, 2, "empty"),
        (["import", "absent.jsonl"], {}, 2, "absent.jsonl"),
        (["init"], {}, 1, "no git repository"),
    ],
)
def test_a_mistake_gets_a_sentence_and_an_exit_code(tmp_path, args, env, status, words):
    done = tendril(*args, home=tmp_path / "home", env=env)

    assert (done.returncode, done.stdout) == (status, "")
    assert words in done.stderr and "Traceback" not in done.stderr


def test_the_local_admin_token_goes_to_no_other_address(tmp_path, monkeypatch):
    for name in ("TENDRIL_TOKEN", "TENDRIL_ADMIN_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TENDRIL_HOME", str(tmp_path / "home"))
    home.secret("TENDRIL_ADMIN_TOKEN")

    with home.announcing("http://127.0.0.1:1001"):  # `connect` makes no request
        monkeypatch.setenv("TENDRIL_URL", "http://localhost:1001/")
        assert client.connect().url == "http://localhost:1001"
        monkeypatch.setenv("TENDRIL_URL", "http://127.0.0.1:1002")
        with pytest.raises(DomainError, match="no token"):
            client.connect()


@pytest.mark.slow
def test_doctor_names_a_missing_mcp_server_a_remote_on_no_forge_and_a_key_that_cannot_sign(tmp_path):
    text = 'land = "pr"\nremote = "origin"\nagents.codex.mcp = ["tracker"]\ngates.tests.run = "true"\n'
    repo = make_repo(tmp_path / "shop", {".tendril.toml": text})
    repo.git("remote", "add", "origin", str(tmp_path / "upstream"))  # no forge, so nothing is asked of one
    repo.git("update-ref", "refs/remotes/origin/main", "HEAD")
    for key, value in {"commit.gpgsign": "true", "gpg.format": "ssh", "user.signingkey": tmp_path / "key"}.items():
        repo.git("config", key, str(value))

    def doctor():
        rows = json.loads(tendril("doctor", "--json", home=tmp_path / "home", cwd=repo.path).stdout)
        return {(row["check"], row["status"]): row["detail"] for row in reversed(rows)}, str(rows)

    found, said = doctor()
    assert "names tracker, but codex has no such server" in said
    assert ("forge", "warn") in found
    assert "git cannot sign" in found["signing", "fail"]

    keygen = need(shutil.which("ssh-keygen"), "ssh-keygen")
    subprocess.run([keygen, "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key"], check=True)
    assert ("signing", "ok") in doctor()[0]
