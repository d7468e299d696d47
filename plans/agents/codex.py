"""OpenAI's Codex."""

import json
import re

from plans.agents import plugins, settings_files
from plans.agents.agent import Agent, Launch, option, variables
from plans.agents.failures import classify
from plans.agents.fields import Fields
from plans.agents.journal import Journal
from plans.agents.transcript import EventTranscript, without
from plans.agents.turns import Turn, Usage, Workspace
from tendril.core.processes import sandbox
from tendril.core.processes.user_files import locate

# The project's settings and hooks are the base's. Trust in a hook goes by its path, which differs in each checkout.
TRUST_HOOKS = "--dangerously-bypass-hook-trust"
QUIET = ["-c", "analytics.enabled=false", "-c", "check_for_update_on_startup=false"]
APPS = "codex_apps"  # the built-in MCP server for ChatGPT's connectors


class Codex(Agent):
    name = "codex"
    program = "codex"
    install_hint = "Install it with `npm install -g @openai/codex`."
    login_hint = "Run `codex login`, or set CODEX_API_KEY for Tendril's workers. OPENAI_API_KEY alone is not enough."
    models = re.compile(r"(gpt-|codex-|o\d)[\w.-]*")
    efforts = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
    credentials = ("CODEX_API_KEY", "OPENAI_API_KEY")
    home_links = (".codex", ".agents/skills")
    login_files = (".codex/auth.json",)
    user_settings = (".codex/config.toml",)
    project_settings = (".codex/config.toml", ".codex/hooks.json")
    mcp_key = "mcp_servers"
    hosts = ("api.openai.com", "auth.openai.com", "chatgpt.com")

    def provider(self) -> Fields:
        """The user's own provider, if they have chosen one."""
        config = settings_files.of_user(".codex/config.toml")
        return config["model_providers"][config["model_provider"].text]

    def environment(self, turn: Turn) -> dict[str, str]:
        return super().environment(turn) | variables(self.provider()["env_key"].text)

    def secrets(self, turn: Turn | None = None) -> tuple[str, ...]:
        return (*super().secrets(turn), *variables(self.provider()["env_key"].text).values())

    def login_found(self) -> bool:
        provider = self.provider()
        if provider and not provider["requires_openai_auth"]:
            return not provider["env_key"] or bool(variables(provider["env_key"].text))
        return bool(variables("CODEX_API_KEY") or self.stored_secrets())

    def on_subscription(self) -> bool:
        login, provider = settings_files.of_user(".codex/auth.json"), self.provider()
        has_key = variables("CODEX_API_KEY") or login["OPENAI_API_KEY"]
        return bool(login["tokens"] and not has_key and (not provider or provider["requires_openai_auth"]))

    def mcp_servers(self, turn: Turn) -> dict[str, Fields]:
        of_plugins = plugins.servers_of(locate(".codex/plugins/cache").glob("*/*/*"), turn)
        return {APPS: Fields(), **of_plugins, **super().mcp_servers(turn)}

    def launch(self, turn: Turn, workspace: Workspace) -> Launch:
        transcript = CodexTranscript(turn.session)
        # Its own sandbox cannot start inside Tendril's, and without a shell it could not even read.
        own_sandbox = turn.read_only and not sandbox.enabled()
        permissions = ["--sandbox", "read-only"] if own_sandbox else ["--dangerously-bypass-approvals-and-sandbox"]
        argv = [self.program, "exec", "--json", *permissions, "--trust", TRUST_HOOKS, *option("--model", turn.model)]
        argv += option("-c", turn.effort and f"model_reasoning_effort={json.dumps(turn.effort)}")
        argv += [] if APPS in self.options.mcp else ["-c", "features.apps=false"]
        others = {name: server for name, server in self.mcp_servers(turn).items() if name not in self.options.mcp}
        entries = [switched_off(name, server) for name, server in others.items() if name != APPS]
        argv += ["-c", f"mcp_servers={{{','.join(entries)}}}"] if entries else []
        if not any(settings["plugins"] for settings in self.read_settings(turn)):
            argv += ["-c", "features.plugins=false"]  # or it asks GitHub for their catalogue, which the sandbox refuses
        argv += [*QUIET, *self.options.args, *option("resume", transcript.session_id), "-"]
        return Launch(argv, transcript, journal=Journal(workspace, ".codex/sessions/*/*/*/rollout-*.jsonl", model_call))


def switched_off(name: str, server: Fields) -> str:
    """It wins over a plugin's server of that name. It is checked before the project's file is read, so it is whole."""
    transport = 'url="http://off.invalid"' if server["url"] else 'command="true"'
    return f"{json.dumps(name, ensure_ascii=False)}={{enabled=false,{transport}}}"


def model_call(record: Fields) -> tuple[str, Usage]:
    payload = record["payload"]
    return payload["response_id"].text, tokens(payload["usage"]) + Usage(model=payload["model"].text or None)


def tokens(usage: Fields) -> Usage:
    read, written = usage["cached_input_tokens"].count, usage["cache_write_input_tokens"].count
    return Usage(without(usage["input_tokens"].count, read, written), usage["output_tokens"].count, read, written)


class CodexTranscript(EventTranscript):
    unknown_session = re.compile("no rollout found|thread/resume failed")

    def read_event(self, kind: str, event: Fields) -> None:
        item = event["item"]
        if kind == "thread.started":
            self.identify(event["thread_id"].text)
        elif kind == "item.started" and item["type"].text == "command_execution":
            self.call("shell", item, item["id"].text)
        elif kind == "item.completed":
            self.read_item(item)
        elif kind == "error":
            self.retry(classify(event["message"].text))
        elif kind == "turn.failed":
            self.fail(classify(event["error"]["message"].text))
        elif kind == "turn.completed":
            self.finished = True
            self.settle()
            self.reported = tokens(event["usage"]).since(self.earlier_usage)

    def read_item(self, item: Fields) -> None:
        match item["type"].text:
            case "agent_message":
                self.say(item["text"].text)
            case "command_execution":
                self.take_result(item["id"].text, item["aggregated_output"].text)
            case "file_change":
                for change in item["changes"]:
                    self.call(change["kind"].text or "edit", change)
            case "mcp_tool_call":
                self.call(item["tool"].text, item["arguments"])
            case "web_search":
                self.call("web_search", item)
            case "error" if TRUST_HOOKS not in item["message"].text:  # only a warning
                self.add("notice", item["message"].text)
