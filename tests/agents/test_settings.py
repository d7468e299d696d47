"""What the adapters make of their CLIs' settings and logins, without running one."""

import json
import os
import stat

import pytest
import tomlkit

from plans.agents import BUILT_IN, Options, Turn, TurnEnding
from plans.agents.base_settings import BaseSettings
from tendril.core.network.hosts import Allowed
from tests.agents import dialects
from tests.agents.dialects import add_settings, write
from tests.agents.marks import every_cli
from verification.gates.selection import matching
from verification.protection import names

TOKEN = "tok4Zr8Qm2Lp9Xw7Vb3Nc6Hd1"
CLAUDE_LOGIN = {".claude/.credentials.json": {"claudeAiOauth": {"accessToken": TOKEN}}}
CODEX_LOGIN = {".codex/auth.json": {"tokens": {"access_token": TOKEN}}}
AZURE = {".codex/config.toml": {"model_provider": "azure", "model_providers": {"azure": {"env_key": "AZURE_KEY"}}}}
GOOGLE = {".gemini/settings.json": {"security": {"auth": {"selectedType": "oauth-personal"}}}}
COPILOT_ACCOUNT = {".copilot/config.json": {"loggedInUsers": [{"host": "https://github.com", "login": "me"}]}}
NONE, BY_USE, MONTHLY = "no login", "paid by use", "subscription"


@pytest.mark.parametrize(
    ("name", "files", "env", "login"),
    [
        ("claude-code", {".claude/settings.json": {"apiKeyHelper": "pass claude"}}, {}, BY_USE),
        ("claude-code", {".claude/settings.json": {"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}}}, {}, BY_USE),
        ("claude-code", CLAUDE_LOGIN, {}, MONTHLY),
        ("claude-code", CLAUDE_LOGIN, {"ANTHROPIC_API_KEY": TOKEN}, BY_USE),
        ("claude-code", {}, {"CLAUDE_CODE_OAUTH_TOKEN": TOKEN}, MONTHLY),
        ("codex", {}, {"OPENAI_API_KEY": TOKEN}, NONE),
        ("codex", CODEX_LOGIN, {"OPENAI_API_KEY": TOKEN}, MONTHLY),
        ("codex", CODEX_LOGIN, {"CODEX_API_KEY": TOKEN}, BY_USE),
        ("codex", CODEX_LOGIN | AZURE, {}, NONE),
        ("codex", CODEX_LOGIN | AZURE, {"AZURE_KEY": TOKEN}, BY_USE),
        ("copilot", {}, {"COPILOT_GITHUB_TOKEN": TOKEN}, MONTHLY),
        ("copilot", {}, {"COPILOT_PROVIDER_BASE_URL": "http://localhost:11434"}, BY_USE),
        ("gemini", {}, {"GOOGLE_API_KEY": TOKEN}, NONE),
        ("gemini", {}, {"GOOGLE_API_KEY": TOKEN, "GOOGLE_GENAI_USE_VERTEXAI": "true"}, BY_USE),
        ("gemini", GOOGLE | {".gemini/oauth_creds.json": {"access_token": TOKEN}}, {}, MONTHLY),
        ("opencode", {".local/share/opencode/auth.json": {"openai": {"type": "oauth", "access": TOKEN}}}, {}, MONTHLY),
        ("opencode", {}, {"OPENAI_API_KEY": TOKEN}, BY_USE),
    ],
)
def test_logins_are_told_apart(name, files, env, login, user_home, monkeypatch):
    for file, settings in files.items():
        add_settings(user_home / file, settings)
    for variable, value in env.items():
        monkeypatch.setenv(variable, value)
    agent = BUILT_IN[name]
    assert (NONE if not agent.login_found() else MONTHLY if agent.on_subscription() else BY_USE) == login


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Put a shell script on PATH in place of a keychain's program."""

    def install(program, script):
        write(tmp_path / "bin" / program, f"#!/bin/sh\n{script}\n")
        (tmp_path / "bin" / program).chmod(stat.S_IRWXU)

    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    return install


def test_copilots_login_is_fetched_from_the_keyring_and_masked(stand_in, user_home, workspace, monkeypatch):
    monkeypatch.setattr("tendril.core.keychains.is_macos", lambda: False)
    add_settings(user_home / ".copilot/config.json", COPILOT_ACCOUNT[".copilot/config.json"])
    stand_in("copilot", 'echo "token $COPILOT_GITHUB_TOKEN"')
    stand_in("secret-tool", "exit 1")
    assert not BUILT_IN["copilot"].login_found()

    stand_in("secret-tool", f'test "$*" = "lookup service copilot-cli account https://github.com:me" && echo {TOKEN}')
    workspace.turn("copilot")

    assert (BUILT_IN["copilot"].login_found(), workspace.texts("notice")) == (True, ["token [masked]"])


def test_a_refresh_is_saved_to_the_macos_keychain(stand_in, workspace, tmp_path, monkeypatch):
    monkeypatch.setattr("tendril.core.keychains.is_macos", lambda: True)
    item = tmp_path / "keychain"
    item.write_text(json.dumps({"claudeAiOauth": {"accessToken": TOKEN}}))
    save = f"""python3 -c 'print(bytes.fromhex(input().split()[-1]).decode())' > "{item}" """
    stand_in("security", f'if [ "$1" = -i ]; then {save}; else cat "{item}"; fi')
    stand_in("claude", "cd ~/.claude; sed s/tok4/new4/ .credentials.json > new; mv new .credentials.json")

    result = workspace.turn("claude-code")

    refreshed = TOKEN.replace("tok4", "new4")
    assert json.loads(item.read_text()) == {"claudeAiOauth": {"accessToken": refreshed}}
    assert {TOKEN, refreshed} <= set(result.secrets)


def test_a_hooks_scripts_are_lent_but_no_other_file_that_settings_name(stand_in, workspace, user_home):
    named = [".claude/tooling/check.sh", "bin/notify.py", ".claude/projects/old.jsonl", ".ssh/agent.sh"]
    beside = [".claude/tooling/common.sh", ".claude/tooling/keys.txt"]
    for file in named + beside:
        write(user_home / file, f"{file}\n")
    add_settings(
        user_home / ".claude/settings.json", {"hooks": [f'"$HOME"/{named[0]}', *(f"~/{n}" for n in named[1:])]}
    )
    stand_in("claude", f"cd; cat {' '.join(named + beside)} {user_home}/.claude/projects/old.jsonl 2> /dev/null")

    workspace.turn("claude-code")

    assert workspace.texts("notice") == [*named[:2], beside[0]]


def secret_servers(suffix=""):
    return {f"{title}{suffix}": {"command": "serve", "env": {"PIN": f"{title}-pin"}} for title in ("given", "other")}


@pytest.mark.parametrize(
    ("name", "file", "content"),
    [
        *((name, files[0], {BUILT_IN[name].mcp_key: secret_servers()}) for name, files in dialects.MCP_FILES.items()),
        ("claude-code", ".claude/.credentials.json", {"mcpOAuth": secret_servers("|4f2a")}),
        ("codex", ".codex/.credentials.json", secret_servers("|4f2a")),
        ("codex", ".codex/work.config.toml", {"mcp_servers": secret_servers()}),
        ("opencode", ".config/opencode/opencode.jsonc", {"mcp": {"servers": secret_servers()}}),
        ("opencode", ".local/share/opencode/mcp-auth.json", secret_servers()),
        ("gemini", ".gemini/mcp-oauth-tokens.json", [{"serverName": n, **s} for n, s in secret_servers().items()]),
    ],
)
def test_only_a_named_servers_key_is_lent_and_only_for_the_turn(name, file, content, stand_in, workspace, user_home):
    add_settings(user_home / dialects.MCP_FILES[name][0], dialects.mcp_settings(name, {"given": ["serve"]}))
    for copy in (file, f"{file}.bak"):
        write(user_home / copy, (tomlkit.dumps if file.endswith(".toml") else json.dumps)(content))
    stand_in(BUILT_IN[name].program, "grep -rhoE '[a-z]+-pin' ~ > seen")

    workspace.turn(BUILT_IN[name].configured(Options(mcp=("given",))))
    assert (workspace.path / "seen").read_text() == "given-pin\n"
    assert not (workspace.scratch / "home" / file).exists()

    workspace.turn(name)
    assert (workspace.path / "seen").read_text() == ""


def test_the_keys_of_other_folders_servers_are_not_lent(stand_in, workspace, user_home):
    project = {"mcpServers": secret_servers(), "lastPrompt": "half an emoji: \ud83d"}
    add_settings(user_home / ".claude.json", {"projects": {"/elsewhere": project}})
    stand_in("claude", "cp ~/.claude.json seen")
    workspace.turn("claude-code")
    assert json.loads((workspace.path / "seen").read_text())["projects"] == {"/elsewhere": project | {"mcpServers": {}}}


def test_settings_whose_servers_cannot_be_told_are_refused_by_name(workspace, user_home):
    write(user_home / ".config/opencode/opencode.json", '{"mcp": {"sentry": {"timeout": {env:WAIT}}}}')
    result = workspace.turn("opencode")
    assert (result.ending, "opencode.json cannot be parsed" in result.detail) == (TurnEnding.FAILED, True)


def test_a_refresh_keeps_the_logins_that_were_withheld(stand_in, workspace, user_home):
    file = user_home / ".claude/.credentials.json"
    add_settings(file, {"claudeAiOauth": {"accessToken": TOKEN}, "mcpOAuth": secret_servers("|4f2a")})
    expected = json.loads(file.read_text().replace("tok4", "new4"))
    stand_in("claude", "cd ~/.claude; sed s/tok4/new4/ .credentials.json > new; mv new .credentials.json")
    workspace.turn("claude-code")
    assert json.loads(file.read_text()) == expected


def test_a_server_in_toml_1_1_is_seen(user_home):
    write(user_home / ".codex/config.toml", 'mcp_servers.sentry = {\n  command = "serve",\n}\n')
    assert "sentry" in BUILT_IN["codex"].other_servers(Turn(""))


def test_a_wrapper_that_reads_its_input_to_the_end_does_not_hang(stand_in, workspace, monkeypatch):
    monkeypatch.setattr("plans.agents.steering.SECONDS_TO_START", 0.2)
    stand_in("claude", f"cat > prompt; echo '{json.dumps({'type': 'result', 'result': 'Done.'})}'")
    assert workspace.turn("claude-code", timeout=30).ending is TurnEnding.DONE


@every_cli
def test_a_server_that_nothing_defines_is_refused_by_name(name, workspace, user_home):
    add_settings(user_home / dialects.MCP_FILES[name][0], dialects.mcp_settings(name, {"sentry": ["serve"]}))
    # The plan's own files define nothing.
    add_settings(workspace.path / dialects.MCP_FILES[name][1], dialects.mcp_settings(name, {"snetry": ["serve"]}))
    result = workspace.turn(BUILT_IN[name].configured(Options(mcp=("snetry",))))
    assert result.ending is TurnEnding.FAILED
    assert "names snetry" in result.detail and "sentry." in result.detail


@every_cli
def test_it_may_reach_its_gateway_and_only_the_servers_that_are_named(name, user_home):
    agent = BUILT_IN[name].configured(Options(mcp=("wanted",)))
    servers = {"wanted": {"url": "https://wanted.example/mcp"}, "other": {"url": "https://other.example/mcp"}}
    settings = {agent.mcp_key: servers, "provider": {"base_url": "http://localhost:4000/v1"}}
    add_settings(user_home / dialects.MCP_FILES[name][0], settings)

    allowed = Allowed(agent.hosts_for(Turn("")))

    assert allowed.covers("wanted.example", 443) and allowed.covers("localhost", 4000)
    assert not allowed.covers("other.example", 443)


def test_a_clouds_hosts_follow_its_region(user_home):
    add_settings(
        user_home / ".claude/settings.json", {"env": {"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_REGION": "eu-west-3"}}
    )
    assert "bedrock-runtime.eu-west-3.amazonaws.com" in BUILT_IN["claude-code"].hosts_for(Turn(""))


@pytest.mark.parametrize("plans", [None, b"", b"plan", b"base"])
@pytest.mark.parametrize("bases", [b"", b"base"])
def test_the_plans_settings_are_put_back_however_the_start_ends(plans, bases, tmp_path):
    file = tmp_path / ".cli/settings.json"
    if plans is not None:
        write(file, plans.decode())

    with pytest.raises(KeyboardInterrupt), BaseSettings(tmp_path, [".cli/settings.json"], lambda name: bases):
        assert (file.read_bytes() if file.exists() else b"") == bases
        raise KeyboardInterrupt

    assert (file.read_bytes() if file.exists() else None) == plans


def test_settings_that_the_agent_writes_meanwhile_are_kept(tmp_path):
    (tmp_path / "settings.json").write_text("plan")
    with BaseSettings(tmp_path, ["*.json"], lambda name: b"base"):
        (tmp_path / "settings.json").write_text("newer")
    assert (tmp_path / "settings.json").read_text() == "newer"


def test_what_runs_on_a_developers_machine_is_protected_and_instructions_are_not():
    protected = {file.replace("*", "x") for agent in BUILT_IN.values() for file in agent.project_settings}
    protected |= {".husky/pre-commit", ".vscode/tasks.json", "web/.envrc", ".claude/hooks/check.sh"}
    free = {"CLAUDE.md", "AGENTS.md", ".claude/CLAUDE.md", ".github/copilot-instructions.md", "docs/settings.json"}
    assert {path for patterns in names.ALWAYS.values() for path in matching(patterns, protected | free)} == protected
