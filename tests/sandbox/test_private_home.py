"""The environment, HOME, caches and logins that a command is given."""

import json
import os
import shutil
import socket
import sys
from pathlib import Path

import pytest

from tendril.core.processes import reserve_slot

LOGIN = {"oauth": {"accessToken": "first-access-token", "refreshToken": "first-refresh-token"}}
REFRESHED = {"oauth": {"accessToken": "second-access-token", "refreshToken": "second-refresh-token"}}


def put(path, text, mode=0o600):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path


def environment(sh, **fields):
    return dict(line.split("=", 1) for line in sh(["env"], **fields).output.splitlines())


def test_only_allow_listed_variables_pass(sh, monkeypatch):
    kept = ["https_proxy", "NO_PROXY", "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "LC_TIME", "PIP_INDEX_URL", "GOPROXY"]
    kept += ["npm_config_registry", "UV_DEFAULT_INDEX", "CARGO_HTTP_CAINFO", "RUSTUP_HOME"]
    dropped = ["TENDRIL_ADMIN_TOKEN", "TENDRIL_HOME", "DJANGO_SETTINGS_MODULE", "VIRTUAL_ENV", "PYTHONPATH", "GIT_DIR"]
    dropped += ["AWS_SECRET_ACCESS_KEY", "GH_TOKEN", "NPM_TOKEN", "UV_PUBLISH_TOKEN", "UV_PROJECT_ENVIRONMENT"]
    sh("true")
    for name in kept + dropped:
        monkeypatch.setenv(name, "C")
    env = environment(sh, env={"PORT": "1234", "TENDRIL_PLAN_ID": "p1", "TENDRIL_DATABASE_URL": "asked for"})
    assert [name for name in [*kept, *dropped, "TENDRIL_DATABASE_URL"] if name in env] == kept
    assert (env["PORT"], env["TENDRIL_PLAN_ID"]) == ("1234", "p1")


def test_no_virtual_environment_is_on_the_path(sh, tmp_path, monkeypatch):
    put(tmp_path / "venv/pyvenv.cfg", "")
    monkeypatch.setenv("PATH", f"{tmp_path}/venv/bin:.::{tmp_path}/tools:/usr/bin:/bin")
    assert environment(sh)["PATH"].startswith(f"{tmp_path}/tools:/usr/bin:/bin:")


def test_toolchains_work_through_the_private_home_and_stay_unchanged(sh, own_home):
    put(own_home / ".local/bin/tool", '#!/bin/sh\nexec "$HOME/.asdf/installs/tool"', 0o755)
    real = put(own_home / ".asdf/installs/tool", "#!/bin/sh\necho tool ran", 0o755)
    assert sh("tool; ~/.local/bin/tool; echo > ~/.local/bin/another").output == "tool ran\n" * 2
    assert not sh("echo broken > ~/.asdf/installs/tool").ok
    assert "tool ran" in real.read_text()
    assert not (own_home / ".local/bin/another").exists()


def test_packages_installed_for_the_user_stay_importable(sh, own_home):
    version = "python{}.{}".format(*sys.version_info)
    put(own_home / f".local/lib/{version}/site-packages/mine.py", "print('imported')")
    assert sh([sys._base_executable, "-c", "import mine"]).output == "imported\n"


def test_git_has_the_users_identity_and_no_credential_helper(sh, own_home):
    put(own_home / "identity", '[user]\nname = "Zoë \\"Z\\" Li"\nemail = zoe@example.com')
    put(own_home / ".gitconfig", "[include]\npath = identity\n[commit]\ngpgsign = true\n[credential]\nhelper = store")
    script = "git init -q && git commit -q --allow-empty -m one && git log --format='%an %ae'"
    assert sh(script).output.endswith('Zoë "Z" Li zoe@example.com\n')
    assert sh("git config --global credential.helper").output == ""


def test_npm_keeps_the_login_of_its_registry_masked_and_no_other(sh, own_home, workdir):
    npmrc = "registry=https://npm.example/\n//npm.example/:_authToken=install-token\n"
    put(own_home / ".npmrc", npmrc + "//public.example/:_authToken=publish-token\n")
    assert "_authToken=[masked]" in sh("tee copy < ~/.npmrc").output
    assert (workdir / "copy").read_text() == npmrc


def test_pnpm_is_told_to_copy_in_ways_that_npm_does_not_warn_of(sh, own_home):
    put(own_home / ".config/pnpm/rc", "registry=https://npm.example/")
    output = sh("cat ~/.config/pnpm/rc; env | grep import_method").output
    assert output.splitlines() == [
        "registry=https://npm.example/",
        "package-import-method=clone-or-copy",
        "pnpm_config_package_import_method=clone-or-copy",
    ]


def test_caches_outlive_a_home_but_agents_cannot_reach_those_of_gates(sh, home):
    assert sh("echo crate > ~/.cargo/registry/file; echo planted > ~/.cargo/config.toml").ok
    look = "cat ~/.cargo/registry/file ~/.cargo/config.toml 2>&-"
    assert sh(look, scratch=home / "second").output == "crate\n"
    assert sh(look, scratch=home / "third", cache="gates").output == ""
    assert not sh(f"echo planted > {home}/caches/gates/cargo-registry/file").ok


def test_a_socket_fits_in_a_deep_temporary_folder(sh, home):
    script = """
import os, socket
socket.socket(socket.AF_UNIX).bind(os.environ["TMPDIR"] + "/" + "s" * 45)
print(os.environ["TMPDIR"], end="")
"""
    outcome = sh([sys.executable, "-S", "-c", script], scratch=home / ("deep" * 30))
    assert outcome.ok
    assert not Path(outcome.output).is_symlink()


@pytest.fixture
def login(own_home):
    put(own_home / ".cli/settings.json", "{}")
    put(own_home / ".cli/skills/review/SKILL.md", "skill")
    put(own_home / ".cli/projects/private.jsonl", "conversation")
    return put(own_home / ".cli/auth.json", json.dumps(LOGIN))


def test_a_cli_gets_its_login_settings_and_skills_but_not_the_users_conversations(sh, login):
    output = sh("cd ~/.cli; cat auth.json settings.json skills/review/SKILL.md; ls", home_links=[".cli"]).output
    assert output.count("[masked]") == 2
    assert output.endswith("{}skillauth.json\nsettings.json\nskills\n")
    assert not sh("cat ~/.cli/auth.json").ok  # a later command in the same HOME


@pytest.mark.parametrize("write", ["cat > auth.json", "cat > new; mv new auth.json"])
def test_a_refreshed_login_reaches_the_user(sh, login, write):
    assert sh(f"cd ~/.cli; {write}", stdin=json.dumps(REFRESHED), home_links=[".cli"]).ok
    assert json.loads(login.read_text()) == REFRESHED
    assert login.stat().st_mode & 0o777 == 0o600


def test_a_refresh_travels_both_ways_while_the_agent_runs(sh, login):
    def user_refreshes_in_turn():
        if "second" in login.read_text():
            login.write_text(json.dumps(REFRESHED).replace("second", "third"))
        return False

    script = "cd ~/.cli; cat > auth.json; until grep -q third auth.json; do sleep 0.1; done"
    assert sh(script, stdin=json.dumps(REFRESHED), home_links=[".cli"], should_stop=user_refreshes_in_turn).ok


@pytest.mark.parametrize(
    "script",
    [
        "echo hook > settings.json; echo hook > hooks.json; echo hook > skills/review/SKILL.md; mkdir skills/new",
        "rm -rf ~/.cli",
        "echo '{\"oauth\": {' > auth.json",
        "echo '{}' > auth.json",
        'echo \'{"oauth": {}, "https://other.example": {"type": "wellknown"}}\' > auth.json',
        "rm auth.json; mkfifo auth.json",
        "ln -sf {user}/other.json auth.json",
        "cd; rm -rf .cli; ln -s {user}/.cli .cli",
    ],
)
def test_nothing_else_reaches_the_users_own_cli(sh, login, own_home, script):
    def snapshot():
        return {path: path.is_file() and path.read_text() for path in own_home.rglob("*")}

    put(own_home / "other.json", json.dumps(REFRESHED))
    before = snapshot()
    sh("cd ~/.cli; " + script.replace("{user}", str(own_home)), home_links=[".cli"])
    sh("true", home_links=[".cli"])
    assert snapshot() == before


def test_conversations_stay_for_the_next_turn_and_new_settings_arrive(sh, login):
    sh("mkdir ~/.cli/projects; echo turn > ~/.cli/projects/1", home_links=[".cli"])
    os.utime(put(login.with_name("settings.json"), "newer"), (2**32, 2**32))
    assert sh("cat ~/.cli/projects/1 ~/.cli/settings.json", home_links=[".cli"]).output == "turn\nnewer"


def test_slots_are_distinct_and_pass_over_a_busy_port():
    with reserve_slot() as first, reserve_slot() as second:
        assert first.number != second.number
        assert first.port != second.port
        assert first.env == {"PORT": str(first.port), "TENDRIL_SLOT": str(first.number)}
        server = socket.create_server(("127.0.0.1", first.port))
    with server, reserve_slot() as third:
        assert third.port != first.port


def test_gradles_downloads_outlast_a_home_but_stay_with_their_checkout(sh, home):
    assert sh("echo jar > ~/.gradle/caches/modules-2/junit").ok
    shutil.rmtree(home / "scratch")
    assert sh("cat ~/.gradle/caches/modules-2/junit").output == "jar\n"
    assert sh("ls ~/.gradle/caches/modules-2/", scratch=home / "other").output == ""
