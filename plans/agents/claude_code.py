"""Anthropic's Claude Code."""

import re

from plans.agents.agent import Agent, Launch, option, read_home_file
from plans.agents.failures import Failure, classify
from plans.agents.fields import Fields
from plans.agents.transcript import EventTranscript
from plans.agents.turns import Session, Turn, TurnEnding, Usage, Workspace

# Partial messages carry each reply's final token count, and show that a long reply is not silence.
STREAM = ["--output-format", "stream-json", "--verbose", "--include-partial-messages"]
# The repository's own settings could run hooks and MCP servers, or send the key elsewhere.
USER_SETTINGS_ONLY = ["--setting-sources", "user", "--strict-mcp-config"]
# Unlike --dangerously-skip-permissions, these work as root too.
MAY_EDIT = ["--permission-mode", "acceptEdits", "--allowedTools", "Bash,WebFetch,WebSearch"]
MAY_READ = ["--permission-mode", "dontAsk", "--tools", "Read,Grep,Glob"]


class ClaudeCode(Agent):
    name = "claude-code"
    program = "claude"
    install_hint = "Install it with `npm install -g @anthropic-ai/claude-code`."
    login_hint = "Run `claude auth login`, or set ANTHROPIC_API_KEY or CLAUDE_CODE_OAUTH_TOKEN for Tendril's workers."
    models = re.compile(r"(opus|sonnet|haiku|opusplan|claude-[a-z0-9-]+)(\[1m\])?")
    credentials = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")
    settings = ("ANTHROPIC_BASE_URL", "ANTHROPIC_MODEL", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC")
    home_links = (".claude", ".claude.json")
    login_files = (".claude/.credentials.json",)

    def stored_secrets(self) -> list[str]:
        console_key = Fields.parse(read_home_file(".claude.json"))["primaryApiKey"].text
        return [*super().stored_secrets(), *filter(None, [console_key])]

    def has_stored_login(self) -> bool:
        # On macOS the tokens are in the keychain, and only the account is on disk.
        return super().has_stored_login() or bool(Fields.parse(read_home_file(".claude.json"))["oauthAccount"])

    def launch(self, turn: Turn, workspace: Workspace) -> Launch:
        transcript = ClaudeTranscript(turn.session)
        argv = [self.program, "-p", *STREAM, *USER_SETTINGS_ONLY, *(MAY_READ if turn.read_only else MAY_EDIT)]
        argv += option("--model", turn.model) + option("--resume", transcript.session_id)
        if turn.usd_left is not None:
            argv += ["--max-budget-usd", f"{max(turn.usd_left, 0.0001):.4f}"]
        # Without the repository's settings, its CLAUDE.md is read only as that of an added directory.
        env = {
            "CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD": "1",
            "CLAUDE_CODE_TMPDIR": str(workspace.scratch / "tmp"),
        }
        return Launch([*argv, "--add-dir", str(workspace.path)], transcript, env)


class ClaudeTranscript(EventTranscript):
    unknown_session = re.compile("No conversation found")

    def __init__(self, resumed: Session | None = None) -> None:
        super().__init__(resumed)
        self.replies: dict[str, Usage] = {}  # since the last result; several events repeat one reply's usage
        self.settled = Usage()  # up to the last result
        self.error_kind = ""

    def read_event(self, kind: str, event: Fields) -> None:
        self.identify(event["session_id"].text)
        if kind == "assistant" and event["error"]:
            self.error_kind = event["error"].text  # the CLI's words, not the model's; the result repeats them
        elif kind == "assistant":
            self.read_reply(event["message"])
        elif kind == "stream_event" and event["event"]["type"].text == "message_delta":
            self.count(event["api_message_id"].text, event["event"]["usage"], final=True)
        elif kind == "user":
            for block in event["message"]["content"]:
                content = block["content"]
                self.add("output", content.text or "\n".join(part["text"].text for part in content))
        elif kind == "system" and event["subtype"].text == "api_retry":
            status, error = event["error_status"].count, event["error"].text
            self.retry(classify(f"The request failed: {error}" + (f" (HTTP {status})" if status else ""), status))
        elif kind == "result":
            self.read_result(event)

    def read_reply(self, message: Fields) -> None:
        for block in message["content"]:
            if block["type"].text == "text":
                self.say(block["text"].text)
            elif block["type"].text == "tool_use":
                self.call(block["name"].text, block["input"])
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
        message = event["result"].text or "\n".join(error.text for error in event["errors"])
        if event["subtype"].text == "error_max_budget_usd":
            self.fail(Failure(TurnEnding.OVER_BUDGET, message or "It reached its limit in dollars."))
        elif event["is_error"]:
            self.fail(classify(message, event["api_error_status"].count, self.error_kind or event["subtype"].text))
        else:
            self.finished, self.last_message = True, message or self.last_message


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
