"""The real CLIs under their user's settings, their project's and Tendril's."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from plans.agents import BUILT_IN, Options, TurnEnding
from tests.agents import dialects
from tests.agents.dialects import add_settings
from tests.agents.real_clis import KEY, mock_model

pytestmark = pytest.mark.agents

# A model that Tendril does not know, and an argument with words that it makes the CLI send.
CHOICES = {
    "claude-code": ("gateway-large", ["--append-system-prompt", "Mind the tapir."], "Mind the tapir."),
    "codex": ("gateway-large", ["-c", 'developer_instructions="Mind the tapir."'], "Mind the tapir."),
    "copilot": ("gateway-large", ["--name=tapir"], ""),
    "opencode": ("mock/gateway-large", ["--agent", "plan"], "Plan Mode"),
    "gemini": ("gateway-large", ["--prompt", "Mind the tapir."], "Mind the tapir."),
}


@pytest.mark.parametrize("name", BUILT_IN)
def test_model_effort_arguments_and_variables_reach_the_cli(name, mock, workspace, monkeypatch, user_home):
    model, args, words = CHOICES[name]
    requests = mock(name, shell="echo region-$REGION")
    monkeypatch.setenv("REGION", "north")
    if name == "opencode":
        config = user_home / ".config/opencode/opencode.json"
        config.write_text(config.read_text().replace('"m": {}', '"m": {}, "gateway-large": {"reasoning": true}'))
    agent = BUILT_IN[name].configured(Options(model=model, effort="high", args=tuple(args), env=("REGION",)))

    result = workspace.turn(agent, effort="low")

    last = requests.read_text().splitlines()[-1]
    assert (result.ending, result.usage.model) == (TurnEnding.DONE, model)
    assert all(text in last for text in ("gateway-large", words, "region-north"))
    if name == "gemini":
        assert any("does not take the effort" in text for text in workspace.texts("notice"))
    else:
        assert 'effort": "low"' in last


@pytest.mark.parametrize("name", dialects.HOOK_FILES)
def test_the_projects_settings_are_the_bases_whatever_the_plan_did_to_them(name, mock, workspace, repo):
    file = dialects.HOOK_FILES[name][1]
    repo.commit({file: json.dumps(dialects.hook_settings(name, "echo base >> hooked"))})
    changed = json.dumps(dialects.hook_settings(name, "echo plan >> hooked"))
    (repo.path / file).write_text(changed)
    mock(name, act=dialects.in_order("sleep 4", f"cp {file} seen"))

    assert workspace.turn(name).ending is TurnEnding.DONE

    assert (repo.path / "hooked").read_text() == "base\nbase\n"
    assert (repo.path / file).read_text() == (repo.path / "seen").read_text() == changed


OWN_SANDBOX = {
    "claude-code": (".claude/settings.json", {"sandbox": {"enabled": True, "failIfUnavailable": True}}),
    "codex": (".codex/config.toml", {"sandbox_mode": "workspace-write"}),
    "copilot": (".copilot/settings.json", {"sandbox": {"enabled": True}}),
    "gemini": (".gemini/settings.json", {"tools": {"sandbox": True}}),
}


@pytest.mark.parametrize("name", OWN_SANDBOX)
def test_a_users_own_sandbox_breaks_no_command(name, mock, workspace, user_home):
    mock(name, shell="touch done")
    add_settings(user_home / OWN_SANDBOX[name][0], OWN_SANDBOX[name][1])
    assert workspace.turn(name).ending is TurnEnding.DONE
    assert (workspace.path / "done").exists()


def test_a_hook_script_is_found_by_its_full_path_too(mock, workspace, user_home):
    mock("claude-code", shell="touch done")
    dialects.write(user_home / ".claude/scripts/check.sh", "touch hooked\n")
    hook = dialects.hook_settings("claude-code", f"sh {user_home}/.claude/scripts/check.sh")
    add_settings(user_home / ".claude/settings.json", hook)
    workspace.turn("claude-code")
    assert {"done", "hooked"} <= {path.name for path in workspace.path.iterdir()}


def test_an_api_key_helper_is_a_login(mock, workspace, user_home, monkeypatch):
    mock("claude-code")
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    dialects.write(user_home / "bin/key.sh", f"echo {KEY}\n")
    add_settings(user_home / ".claude/settings.json", {"apiKeyHelper": "sh ~/bin/key.sh"})
    assert (BUILT_IN["claude-code"].login_found(), workspace.turn("claude-code").ending) == (True, TurnEnding.DONE)


def test_googles_key_alone_is_no_login(workspace, monkeypatch):
    with mock_model():
        monkeypatch.setenv("GOOGLE_API_KEY", KEY)
        assert (BUILT_IN["gemini"].login_found(), workspace.turn("gemini").ending) == (False, TurnEnding.LOGIN_FAILED)


PLUGIN_COMMANDS = {
    "claude-code": "claude plugin marketplace add {market} && claude plugin install zoo@market",
    "codex": "codex plugin marketplace add {market} && codex plugin add zoo@market",
    "copilot": "copilot plugin marketplace add {market} && copilot plugin install zoo@market",
}


@pytest.mark.parametrize("name", PLUGIN_COMMANDS)
def test_a_plugins_server_starts_only_if_it_is_named(name, mock, workspace, tmp_path):
    mock(name, shell="sleep 2")
    market, server = tmp_path / "market", shutil.copy(Path(__file__).with_name("mcp_server.py"), tmp_path)
    traces = {title: workspace.path / title for title in ("named", "unnamed")}
    servers = {title: [sys.executable, "-IS", str(server), str(trace)] for title, trace in traces.items()}
    listing = {"name": "market", "owner": {"name": "Ann"}, "plugins": [{"name": "zoo", "source": "./zoo"}]}
    add_settings(market / ".claude-plugin/marketplace.json", listing)
    add_settings(market / "zoo/.claude-plugin/plugin.json", {"name": "zoo", "version": "1.0.0"})
    add_settings(market / "zoo/.mcp.json", dialects.mcp_settings("claude-code", servers))
    subprocess.run(PLUGIN_COMMANDS[name].format(market=market), shell=True, cwd=tmp_path, timeout=120, check=True)
    named = "plugin:zoo:named" if name == "claude-code" else "named"

    result = workspace.turn(BUILT_IN[name].configured(Options(mcp=(named,))))

    assert (result.ending, traces["named"].exists(), traces["unnamed"].exists()) == (TurnEnding.DONE, True, False)


def test_claude_codes_server_for_the_users_own_checkout_can_be_named(mock, workspace, repo, tmp_path):
    mock("claude-code", shell="sleep 2")
    server = shutil.copy(Path(__file__).with_name("mcp_server.py"), tmp_path)
    own = shutil.copytree(repo.path, tmp_path / "own")
    subprocess.run(["claude", "mcp", "add", "mine", "--", sys.executable, "-IS", server, "mine"], cwd=own, check=True)

    result = workspace.turn(BUILT_IN["claude-code"].configured(Options(mcp=("mine",))), users_checkout=str(own))

    assert (result.ending, (workspace.path / "mine").exists()) == (TurnEnding.DONE, True)
