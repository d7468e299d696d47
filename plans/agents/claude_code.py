"""Anthropic's Claude Code."""

import json
import re
import uuid
from datetime import datetime
from pathlib import Path

from plans.agents import clouds, plugins, resets, settings_files
from plans.agents.agent import Agent, Launch, option, variables
from plans.agents.failures import Failure, classify
from plans.agents.fields import Fields
from plans.agents.steering import INTERRUPTED
from plans.agents.transcript import EventTranscript
from plans.agents.turns import Session, Turn, TurnEnding, Usage, Workspace
from tendril.core.processes import sandbox
from tendril.core.processes.guarded import GuardedFolder

# Partial messages carry each reply's final token count, and show that a long reply is not silence.
STREAM = ["--input-format", "stream-json", "--output-format", "stream-json", "--verbose", "--include-partial-messages"]
MAY_EDIT = ["--permission-mode", "bypassPermissions"]
READING_TOOLS = "Read,Grep,Glob,Skill"
# This hook refuses the changes that the agent makes to the project's settings while it runs.
KEEP_SETTINGS = {"ConfigChange": [{"matcher": "project_settings", "hooks": [{"type": "command", "command": "exit 2"}]}]}
SUBAGENT = re.compile("agent|workflow|teammate")  # the kinds of background task that end by themselves
NOT_IN_A_TOOL = re.compile(r"[^\w-]", re.ASCII)
CLOUDS = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")
PAID_BY_USE = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", *CLOUDS)


class ClaudeCode(Agent):
    name = "claude-code"
    program = "claude"
    install_hint = "Install it with `npm install -g @anthropic-ai/claude-code`."
    login_hint = "Run `claude auth login`, or set ANTHROPIC_API_KEY or CLAUDE_CODE_OAUTH_TOKEN for Tendril's workers."
    models = re.compile(
        r"""( default | best | fable | opus | sonnet | haiku | opusplan
            | claude-[a-z0-9-]+(@\w+)? | ([a-z-]+\.)?anthropic\.claude-[\w:-]+ | arn:aws[\w-]*:bedrock:[\w:/.-]+
            )(\[1m\])?""",
        re.VERBOSE,
    )
    efforts = ("low", "medium", "high", "xhigh", "max")
    credentials = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")
    settings = ("ANTHROPIC_BASE_URL", "ANTHROPIC_MODEL", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC")
    home_links = (".claude", ".claude.json")
    login_files = (".claude/.credentials.json",)
    user_settings = (".claude.json", ".claude/settings.json")
    project_settings = (".claude/settings.json", ".mcp.json")
    hosts = ("api.anthropic.com", "platform.claude.com", "claude.ai")

    def stored_secrets(self) -> list[str]:
        console_key = settings_files.of_user(".claude.json")["primaryApiKey"].text
        return [*super().stored_secrets(), *filter(None, [console_key])]

    def login_found(self) -> bool:
        # On macOS the tokens are in the keychain, and only the account is on disk.
        has_account = bool(settings_files.of_user(".claude.json")["oauthAccount"])
        return has_account or self.pays_by_use() or super().login_found() or "CLAUDE_CODE_OAUTH_TOKEN" in self.env()

    def on_subscription(self) -> bool:
        return self.login_found() and not self.pays_by_use()

    def pays_by_use(self) -> bool:
        """Any of these wins over a subscription."""
        has_key = any(file["apiKeyHelper"] or file["primaryApiKey"] for file in self.read_user_settings())
        return has_key or not self.env().keys().isdisjoint(PAID_BY_USE)

    def env(self) -> dict[str, str]:
        """The variables that it will have, with those that the user's settings add."""
        added = dict(settings_files.named_texts(settings_files.of_user(".claude/settings.json")["env"]))
        return {name: value for name, value in (self.environment(Turn("")) | added).items() if value != "0"}

    def provider_hosts(self, turn: Turn) -> list[str]:
        env = variables(*CLOUDS, "AWS_REGION", "CLOUD_ML_REGION") | self.env()  # the config's `env` may pass these
        hosts = list(self.hosts)
        if "CLAUDE_CODE_USE_BEDROCK" in env:
            hosts += clouds.bedrock(env.get("AWS_REGION"))
        if "CLAUDE_CODE_USE_VERTEX" in env:
            hosts += clouds.vertex(env.get("CLOUD_ML_REGION"))
        return hosts

    def mcp_servers(self, turn: Turn) -> dict[str, Fields]:
        local = settings_files.of_user(".claude.json")["projects"][turn.users_checkout]["mcpServers"]
        return plugin_servers(turn) | super().mcp_servers(turn) | local.table

    def launch(self, turn: Turn, workspace: Workspace) -> Launch:
        transcript = ClaudeTranscript(turn.session)
        # Its own sandbox cannot start inside Tendril's.
        settings = {"hooks": KEEP_SETTINGS, **({"sandbox": {"enabled": False}} if sandbox.enabled() else {})}
        argv = [self.program, "-p", *STREAM, "--replay-user-messages", "--setting-sources", "user,project"]
        argv += ["--settings", json.dumps(settings), *self.mcp_arguments(turn, workspace), *self.permissions(turn)]
        argv += option("--model", turn.model) + option("--effort", turn.effort)
        argv += option("--resume", transcript.session_id)
        if turn.usd_left is not None:
            argv += ["--max-budget-usd", f"{max(turn.usd_left, 0.0001):.4f}"]
        # Without IS_SANDBOX, root may not work without permission prompts.
        env = {"IS_SANDBOX": "1", "DISABLE_AUTOUPDATER": "1", "CLAUDE_CODE_TMPDIR": str(workspace.scratch / "tmp")}
        return Launch([*argv, *self.options.args], transcript, env)

    def permissions(self, turn: Turn) -> list[str]:
        if not turn.read_only:
            return MAY_EDIT
        allowed = ",".join([READING_TOOLS, *(f"mcp__{NOT_IN_A_TOOL.sub('_', name)}" for name in self.options.mcp)])
        return ["--tools", READING_TOOLS, "--allowedTools", allowed, "--permission-mode", "dontAsk"]

    def mcp_arguments(self, turn: Turn, workspace: Workspace) -> list[str]:
        servers = {name: server.value for name, server in self.chosen_servers(turn).items()}
        if not servers:
            return ["--strict-mcp-config"]
        # In a file, since anyone on the host can read a command line, and these may hold keys.
        GuardedFolder(workspace.scratch).write("tmp/claude-mcp.json", json.dumps({"mcpServers": servers}).encode())
        return ["--mcp-config", str(workspace.scratch / "tmp/claude-mcp.json"), "--strict-mcp-config"]


def plugin_servers(turn: Turn) -> dict[str, Fields]:
    """Under the names that `claude mcp list` shows."""
    servers = {}
    for plugin, installs in settings_files.of_user(".claude/plugins/installed_plugins.json")["plugins"].table.items():
        for root in filter(None, (install["installPath"].text for install in installs)):
            for name, server in plugins.servers_of([Path(root)], turn).items():
                text = json.dumps(server.value).replace("${CLAUDE_PLUGIN_ROOT}", json.dumps(root)[1:-1])
                servers[f"plugin:{plugin.partition('@')[0]}:{name}"] = Fields.parse(text)
    return servers


class ClaudeTranscript(EventTranscript):
    unknown_session = re.compile("No conversation found")
    takes_input = True

    def __init__(self, resumed: Session | None = None) -> None:
        super().__init__(resumed)
        self.replies: dict[str, Usage] = {}  # since the last result; several events repeat one reply's usage
        self.settled = Usage()  # up to the last result
        self.error_kind = ""
        self.resets_at: datetime | None = None
        self.unheard = 0  # interruptions that it has not yet taken up
        self.is_idle = self.has_subagents = False

    def as_input(self, message: str, *, interrupting: bool = False) -> str:
        self.unheard += interrupting
        stop = {"type": "control_request", "request_id": str(uuid.uuid4()), "request": {"subtype": "interrupt"}}
        say = {"type": "user", "message": {"role": "user", "content": message}}
        # A message alone would wait for the command that is running.
        return "".join(f"{json.dumps(event)}\n" for event in ([stop, say] if interrupting else [say]))

    def read_event(self, kind: str, event: Fields) -> None:
        is_a_hook = kind == "system" and event["subtype"].text.startswith("hook")
        if not is_a_hook:  # those run before it has found its session
            self.identify(event["session_id"].text)
        if kind == "assistant" and event["error"]:
            self.error_kind = event["error"].text  # the CLI's words, not the model's; the result repeats them
        elif kind == "assistant":
            self.read_reply(event["message"])
        elif kind == "stream_event" and event["event"]["type"].text == "message_delta":
            self.count(event["api_message_id"].text, event["event"]["usage"], final=True)
        elif kind == "user" and event["isReplay"]:
            self.unheard = max(0, self.unheard - event["message"]["content"].text.count(INTERRUPTED))
        elif kind == "user":
            for block in event["message"]["content"]:
                content = block["content"]
                output = content.text or "\n".join(part["text"].text for part in content)
                self.take_result(block["tool_use_id"].text, output)
        elif kind == "rate_limit_event":
            limit = event["rate_limit_info"]
            self.resets_at = resets.at(limit["resetsAt"].amount) if limit["status"].text == "rejected" else None
        elif kind == "system":
            self.read_news(event["subtype"].text, event)
        elif kind == "result":
            self.read_result(event)
        self.settle(self.is_idle and (self.error is not None or not self.has_subagents))

    def read_news(self, kind: str, event: Fields) -> None:
        if kind == "init":  # it begins each round, such as the one after a background task has ended
            self.model, self.is_idle = event["model"].text or self.model, False
        elif kind == "api_retry":
            status, error = event["error_status"].count, event["error"].text
            message = f"The request failed: {error} ({f'HTTP {status}' if status else 'connection error'})"
            retry_at = self.resets_at or resets.after((event["retry_delay_ms"].amount or 0) / 1000)
            self.retry(classify(message, status, retry_at=retry_at), event["attempt"].count)
        elif kind == "background_tasks_changed":
            self.has_subagents = any(SUBAGENT.search(task["task_type"].text) for task in event["tasks"])

    def read_reply(self, message: Fields) -> None:
        for block in message["content"]:
            if block["type"].text == "text":
                self.say(block["text"].text)
            elif block["type"].text == "tool_use":
                self.call(block["name"].text, block["input"], block["id"].text)
        self.count(message["id"].text, message["usage"], final=False)

    def count(self, reply: str, usage: Fields, *, final: bool) -> None:
        before = self.replies.get(reply, Usage())
        self.replies[reply] = before.updated(tokens(usage)) if final else tokens(usage).updated(before)
        self.reported = self.reported.since(before) + self.replies[reply]

    def read_result(self, event: Fields) -> None:
        # `usage` leaves subagents out, and `total_cost_usd` covers the whole conversation.
        if models := event["model_usage_since_last_result"]:
            self.reported = sum(map(model_usage, models), self.settled)
        elif self.model_spoke:
            cost = Usage(cost_usd=event["total_cost_usd"].amount).since(self.earlier_usage)
            self.reported = (self.settled + tokens(event["usage"])).updated(cost)
        self.settled, self.replies = self.reported, {}
        if self.unheard:
            return  # a message cut this round short, or begins the next one
        message = event["result"].text or "\n".join(error.text for error in event["errors"])
        if event["subtype"].text == "error_max_budget_usd":
            self.fail(Failure(TurnEnding.OVER_BUDGET, message or "It reached its limit in dollars."))
        elif event["is_error"]:
            kind = self.error_kind or event["subtype"].text
            self.fail(classify(message, event["api_error_status"].count, kind, self.resets_at))
        else:
            self.finished, self.error, self.last_message = True, None, message or self.last_message
        self.is_idle = True


def tokens(usage: Fields) -> Usage:
    return Usage(
        input_tokens=usage["input_tokens"].count,
        output_tokens=usage["output_tokens"].count,
        cache_read_tokens=usage["cache_read_input_tokens"].count,
        cache_creation_tokens=usage["cache_creation_input_tokens"].count,
    )


def model_usage(usage: Fields) -> Usage:
    return Usage(
        input_tokens=usage["inputTokens"].count,
        output_tokens=usage["outputTokens"].count,
        cache_read_tokens=usage["cacheReadInputTokens"].count,
        cache_creation_tokens=usage["cacheCreationInputTokens"].count,
        cost_usd=usage["costUSD"].amount,
    )
