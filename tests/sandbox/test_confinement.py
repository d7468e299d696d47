"""A careless script meets each guard, on files, sockets and processes of the test's own."""

import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tendril.core.errors import Unavailable
from tendril.core.home import DEMO
from tendril.core.processes import Access, environment, sandbox, seatbelt
from tendril.core.processes.rules import Level, level_of

py_landlock = pytest.importorskip("py_landlock")


def needs_abi(version):
    if py_landlock.get_abi_version() < version:
        pytest.skip(f"needs Landlock ABI {version}")


def put(path, text="canary"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def test_writes_its_checkout_home_and_temporary_folder(sh):
    outcome = sh("""set -e
        mkdir a; echo 1 > "$TMPDIR/f"; ln "$TMPDIR/f" a/f; mv a ~/a; echo 2 > ~/.rc.new; mv ~/.rc.new ~/.rc
        echo 3 > /dev/null; echo 4 > /dev/stdout; cat ~/a/f ~/.rc""")
    assert outcome.output == "4\n1\n2\n"


@pytest.mark.parametrize(
    "script",
    ["echo x > {0}", "echo x >> {0}", "rm -f {0}", "mv {0} .", "ln {0} mine", "ln -s {0} link; echo x > link"],
)
def test_cannot_change_the_users_checkout(sh, tmp_path, script):
    file = put(tmp_path / "shop/app.py")
    assert not sh(script.format(file)).ok
    assert file.read_text() == "canary"
    assert sh(f"cat {file}").output == "canary"


def test_cannot_read_the_rest_of_tendril_home(sh, home):
    for file in (put(home / "tendril.sqlite3"), put(home / "other/app.py"), put(home / "caches/gates/wheel")):
        output = sh(f"cat {file}").output
        assert "canary" not in output
        assert f"The sandbox protects {file}" in output


def test_the_demo_cannot_read_the_real_home_around_it(sh, home, settings):
    secret = put(home / "tendril.sqlite3")
    settings.TENDRIL_HOME = home / DEMO
    assert "canary" not in sh(f"cat {secret}").output


def test_a_grant_around_tendril_home_does_not_open_it(sh, home, tmp_path):
    secret, beside = put(home / "tendril.sqlite3"), put(tmp_path / "shared/file")
    script = f"cat {secret}; echo x > {secret}; echo changed > {beside}; echo x > {tmp_path}/new"
    output = sh(script, access=Access(writable=(tmp_path, home))).output
    assert "canary" not in output
    assert (secret.read_text(), beside.read_text()) == ("canary", "changed\n")
    assert f"cannot allow new files in {tmp_path}" in output


def test_tendril_home_inside_the_repository_is_hidden(sh, tmp_path, settings):
    repo = tmp_path / "shop"
    settings.TENDRIL_HOME = repo / ".tendril"
    secret, source = put(repo / ".tendril/tendril.sqlite3"), put(repo / "app.py", "source")
    assert sh(f"cat {secret} {source} 2>/dev/null", access=Access(readable=(repo,))).output == "source"


@pytest.mark.parametrize(
    "name", [".ssh/id_ed25519", ".aws/credentials", ".config/gh/hosts.yml", ".netrc", ".codex/auth.json", ".npmrc"]
)
def test_credential_stores_are_hidden_until_granted(sh, own_home, name):
    file = put(own_home / name)
    output = sh(f"cat {file}").output
    assert "canary" not in output
    assert f'`read = ["{file}"]` under [sandbox]' in output
    assert sh(f"cat {file} ~/{name}", access=Access(readable=(file,))).output == "canarycanary"


def test_a_store_that_is_a_link_or_was_moved_is_hidden(sh, own_home, tmp_path, monkeypatch):
    key, login = put(tmp_path / "dotfiles/ssh/key"), put(tmp_path / "config/gh/hosts.yml")
    (own_home / ".ssh").symlink_to(key.parent)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    assert "canary" not in sh(f"cat {key} {own_home}/.ssh/key {login}").output


def test_a_credential_file_comes_with_its_variable(sh, tmp_path, monkeypatch):
    env = {"GOOGLE_APPLICATION_CREDENTIALS": str(put(tmp_path / "account.json"))}
    monkeypatch.setenv(*next(iter(env.items())))
    assert not sh(f"cat {tmp_path}/account.json").ok
    assert sh('cat "$GOOGLE_APPLICATION_CREDENTIALS"', env=env).output == "canary"


def test_a_deployments_dotenv_is_hidden(sh, tmp_path, monkeypatch):
    dotenv = put(tmp_path / "deploy/.env")
    monkeypatch.setenv("PWD", str(dotenv.parent))
    assert "canary" not in sh(f"cat {dotenv}").output


def test_a_refused_write_names_the_key_that_grants_it(sh, tmp_path):
    file, lines = put(tmp_path / "my data/out.txt"), []
    script = [sys.executable, "-S", "-c", f"open({str(file)!r}, 'w')"]
    sh(script, on_line=lambda _, line: lines.append(line))
    assert f'`write = ["{file}"]` under [sandbox]' in lines[-1]
    assert sh(script, access=Access(writable=(file.parent,))).ok


def test_an_ordinary_permission_error_is_not_blamed_on_the_sandbox(sh, workdir, tmp_path):
    put(workdir / "script")
    assert "sandbox" not in sh("./script").output
    assert "The sandbox" not in sh([put(tmp_path / "script")]).output


def test_read_only(sh, workdir):
    put(workdir / "app.py")
    output = sh("cat app.py; echo x > ./app.py; touch new; echo x > ~/state && echo kept state", read_only=True).output
    assert [file.read_text() for file in workdir.iterdir()] == ["canary"]
    assert "canary" in output
    assert "kept state" in output
    assert "may not change the checkout" in output


def test_a_subfolder_that_is_a_link_grants_nothing(sh, workdir, tmp_path):
    file = put(tmp_path / "shop/app.py")
    (workdir / "api").symlink_to(file.parent)
    assert not sh("echo x > app.py", subfolder="api").ok
    assert file.read_text() == "canary"


@pytest.fixture
def bystander():
    with subprocess.Popen(["sleep", "600"], env={"PATH": os.defpath, "WORD": "canary"}) as process:
        yield process
        process.kill()


def test_cannot_read_another_processs_environment(sh, bystander):
    assert "canary" not in sh(f"cat /proc/{bystander.pid}/environ").output
    assert sh("grep CapEff /proc/self/status").output.split() == ["CapEff:", "0" * 16]


def test_cannot_signal_another_process(sh, bystander):
    needs_abi(6)
    assert not sh(f"kill {bystander.pid}").ok
    assert bystander.poll() is None


def test_cannot_reach_a_hidden_socket(sh, monkeypatch):
    needs_abi(9)
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, socket.socket(socket.AF_UNIX) as server:
        server.bind(path := f"{folder}/socket")
        server.listen()
        connect = [sys.executable, "-S", "-c", f"import socket; socket.socket(socket.AF_UNIX).connect({path!r})"]
        assert sh(connect).ok
        monkeypatch.setenv("SSH_AUTH_SOCK", path)
        assert "PermissionError" in sh(connect).output


def test_without_a_sandbox_a_run_is_refused_unless_it_is_off(sh, workdir, tmp_path, settings, monkeypatch):
    def unsupported():
        raise py_landlock.LandlockNotAvailableError("kernel too old")

    monkeypatch.setattr("tendril.core.processes.landlock.get_abi_version", unsupported)
    with pytest.raises(Unavailable, match=r"kernel too old.*TENDRIL_SANDBOX=off") as refusal:
        sh("touch ran")
    assert (refusal.value.code, str(refusal.value)) == ("NO_SANDBOX", sandbox.problem())
    assert not (workdir / "ran").exists()
    settings.TENDRIL_SANDBOX = "off"
    assert sandbox.problem() is None
    assert sh(f"echo x > {tmp_path}/anywhere").ok


@pytest.mark.parametrize("abi", [2, 3, 5])
def test_the_rights_of_older_kernels_still_confine(sh, tmp_path, monkeypatch, abi):
    needs_abi(abi)
    monkeypatch.setattr("tendril.core.processes.landlock.get_abi_version", lambda: abi)
    assert sh("git init -q . && echo x > f && git add f && git commit -qm one").ok
    assert not sh(f"echo x > {tmp_path}/outside").ok


def test_a_kernel_that_cannot_move_files_runs_nothing(sh, monkeypatch):
    needs_abi(2)
    assert sh("git init -q . && mkdir -p a b && touch a/f && git add a && git mv -f a/f b/f").ok
    monkeypatch.setattr("tendril.core.processes.landlock.get_abi_version", lambda: 1)
    with pytest.raises(Unavailable, match=r"no file be moved.*5\.19 or later"):
        sh("true")


def test_a_gate_is_told_only_that_it_runs_in_ci(sh, monkeypatch):
    for name in environment.FOR_AGENTS:
        monkeypatch.delenv(name, raising=False)
    told = {line.partition("=")[0] for line in sh("env", cache="gates").output.splitlines()}
    assert told & {"CI", "TERM", "NO_COLOR", *environment.FOR_AGENTS} == {"CI"}


FOLDERS = ["a", "a/b", "a/b/c", "a/bb", "d"]


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.dictionaries(st.sampled_from(FOLDERS), st.sampled_from(Level)))
def test_landlock_enforces_the_rule_on_the_longest_path(sh, tmp_path, levels):
    files = [put(tmp_path / "tree" / name / "file") for name in FOLDERS]
    rules = {tmp_path / "tree" / name: level for name, level in levels.items()}
    hidden, readable, writable = (tuple(path for path in rules if rules[path] is level) for level in Level)
    probe = "(: >> {0}) 2>&- && echo 2 || {{ (: < {0}) 2>&- && echo 1 || echo 0; }}"
    output = sh("\n".join(map(probe.format, files)), access=Access(writable, readable, hidden)).output
    assert list(map(int, output.split())) == [level_of(file, rules | {Path("/"): Level.READ}) for file in files]


def test_seatbelt_profile_puts_longer_paths_later_and_quotes_them():
    rules = {Path('/t/my "work"'): Level.WRITE, Path("/t"): Level.HIDDEN, Path("/"): Level.READ}
    assert seatbelt.profile(rules).splitlines()[4:-1] == [
        '(allow file-read-data (subpath "/"))',
        '(deny file-write* (subpath "/"))',
        '(deny file-read-data file-write* (subpath "/t"))',
        r'(allow file-read-data file-write* (subpath "/t/my \"work\""))',
    ]
