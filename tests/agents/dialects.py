"""How each real CLI spells its tools and its settings, for tests that script the mock model."""

import json
import tomllib

import tomlkit

from tests.agents.model_mock import Call, shell_call

# Unattended and trusting the project, as its user would run it in a terminal.
PLAIN = {
    "claude-code": "IS_SANDBOX=1 claude -p --dangerously-skip-permissions",
    "codex": "codex exec --dangerously-bypass-approvals-and-sandbox --trust --dangerously-bypass-hook-trust -",
    "copilot": "COPILOT_ALLOW_ALL=true copilot --allow-all --no-auto-update",
    "opencode": 'opencode run --auto --title plain --dir "$(pwd -P)"',
    "gemini": "GEMINI_CLI_TRUST_WORKSPACE=true gemini --approval-mode yolo",
}
USER_FOLDER = {name: f".{name.removesuffix('-code')}" for name in PLAIN} | {"opencode": ".config/opencode"}
PROJECT_FOLDER = USER_FOLDER | {"copilot": ".github", "opencode": ".opencode"}
INSTRUCTIONS = dict.fromkeys(PLAIN, "AGENTS.md") | {"claude-code": "CLAUDE.md", "gemini": "GEMINI.md"}
# The user's file and the project's.
MCP_FILES = {
    "claude-code": (".claude.json", ".mcp.json"),
    "codex": (".codex/config.toml",) * 2,
    "copilot": (".copilot/mcp-config.json", ".mcp.json"),
    "opencode": (".config/opencode/opencode.json", "opencode.json"),
    "gemini": (".gemini/settings.json",) * 2,
}
HOOK_FILES = {
    "claude-code": (".claude/settings.json",) * 2,
    "codex": (".codex/hooks.json",) * 2,
    "copilot": (".copilot/settings.json", ".github/hooks/check.json"),
    "gemini": (".gemini/settings.json",) * 2,
}
IN_BACKGROUND = {
    "claude-code": {"run_in_background": True},
    "codex": {"yield_time_ms": 300},
    "copilot": {"mode": "async"},
    "gemini": {"is_background": True},
}


def add_settings(path, settings):
    """Merge them into a JSON or TOML file."""
    load, dump = (tomllib.loads, tomlkit.dumps) if path.suffix == ".toml" else (json.loads, json.dumps)
    write(path, dump((load(path.read_text()) if path.exists() else {}) | settings))


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def mcp_settings(name, servers):
    if name == "opencode":
        return {"mcp": {server: {"type": "local", "command": argv} for server, argv in servers.items()}}
    table = {server: {"command": argv[0], "args": argv[1:]} for server, argv in servers.items()}
    return {"mcp_servers" if name == "codex" else "mcpServers": table}


def hook_settings(name, command):
    """A hook that runs before each tool call."""
    if name == "copilot":
        return {"version": 1, "hooks": {"preToolUse": [{"type": "command", "bash": command}]}}
    event = "BeforeTool" if name == "gemini" else "PreToolUse"
    return {"hooks": {event: [{"hooks": [{"type": "command", "command": command}]}]}}


def subagent_file(name, description):
    if name == "codex":
        return "scout.toml", f'name = "scout"\ndescription = "{description}"\ndeveloper_instructions = "Look."\n'
    mode = "mode: subagent\n" if name == "opencode" else ""
    file = "scout.agent.md" if name == "copilot" else "scout.md"
    return file, f"---\nname: scout\ndescription: {description}\n{mode}---\nLook.\n"


def patch(body):
    return Call("exec", f"text(await tools.apply_patch({json.dumps(f'*** Begin Patch{body}*** End Patch')}));")


def create(name, path, text):
    return {
        "claude-code": Call("Write", {"file_path": str(path), "content": f"{text}\n"}),
        "codex": patch(f"\n*** Add File: {path}\n+{text}\n"),
        "copilot": Call("create", {"path": str(path), "file_text": f"{text}\n"}),
        "opencode": Call("write", {"filePath": str(path), "content": f"{text}\n"}),
        "gemini": Call("write_file", {"file_path": str(path), "content": f"{text}\n"}),
    }[name]


def edit(name, path, old, new):
    change = {"file_path": str(path), "old_string": old, "new_string": new}
    return {
        "claude-code": Call("Edit", change),
        "codex": patch(f"\n*** Update File: {path}\n@@\n-{old}\n+{new}\n"),
        "copilot": Call("edit", {"path": str(path), "old_str": old, "new_str": new}),
        "opencode": Call("edit", {"filePath": str(path), "oldString": old, "newString": new}),
        "gemini": Call("replace", {**change, "instruction": "Change it."}),
    }[name]


def read(name, path):
    return {
        "claude-code": Call("Read", {"file_path": str(path)}),
        "codex": shell_call({"exec": {}}, f"cat {path}"),
        "copilot": Call("view", {"path": str(path)}),
        "opencode": Call("read", {"filePath": str(path)}),
        "gemini": Call("read_file", {"file_path": str(path)}),
    }[name]


def delegate(name, prompt, **more):
    task = {"description": "Look around", "prompt": prompt, **more}
    return {
        "claude-code": Call("Agent", {**task, "subagent_type": "general-purpose"}),
        "copilot": Call("task", {**task, "name": "scout", "agent_type": "general-purpose"}),
        "opencode": Call("task", {**task, "subagent_type": "general"}),
        "gemini": Call("invoke_agent", {"agent_name": "generalist", "prompt": prompt}),
    }[name]


def in_order(*steps):
    """A script's `act` that makes these calls and then finishes. A string is a shell command, and None a reply."""
    todo = list(steps)

    def act(tools):
        step = todo.pop(0) if todo else None
        return shell_call(tools, step) if isinstance(step, str) else step(tools) if callable(step) else step

    return act
