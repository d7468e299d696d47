"""OpenAI's Codex."""

import re

from plans.agents.agent import Agent, Launch, option
from plans.agents.failures import classify
from plans.agents.fields import Fields
from plans.agents.journal import Journal
from plans.agents.transcript import EventTranscript, without
from plans.agents.turns import Turn, Usage, Workspace
from tendril.core.processes import sandbox


class Codex(Agent):
    name = "codex"
    program = "codex"
    install_hint = "Install it with `npm install -g @openai/codex`."
    login_hint = "Run `codex login`, or set CODEX_API_KEY for Tendril's workers."
    models = re.compile(r"(gpt-|codex-|o\d)[\w.-]*")
    credentials = ("CODEX_API_KEY", "OPENAI_API_KEY")
    home_links = (".codex",)
    login_files = (".codex/auth.json",)

    def launch(self, turn: Turn, workspace: Workspace) -> Launch:
        transcript = CodexTranscript(turn.session)
        # Its own sandbox cannot start inside Tendril's, and without a shell it could not even read.
        own_sandbox = turn.read_only and not sandbox.enabled()
        permissions = ["--sandbox", "read-only"] if own_sandbox else ["--dangerously-bypass-approvals-and-sandbox"]
        argv = [self.program, "exec", "--json", *permissions, *option("--model", turn.model)]
        journal = Journal(workspace, ".codex/sessions/*/*/*/rollout-*.jsonl", model_call)
        return Launch([*argv, *option("resume", transcript.session_id), "-"], transcript, journal=journal)


def model_call(record: Fields) -> tuple[str, Usage]:
    return record["payload"]["response_id"].text, tokens(record["payload"]["usage"])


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
            self.call("shell", item)
        elif kind == "item.completed":
            self.read_item(item)
        elif kind == "error":
            self.retry(classify(event["message"].text))
        elif kind == "turn.failed":
            self.fail(classify(event["error"]["message"].text))
        elif kind == "turn.completed":
            self.finished = True
            self.reported = tokens(event["usage"]).since(self.earlier_usage)

    def read_item(self, item: Fields) -> None:
        match item["type"].text:
            case "agent_message":
                self.say(item["text"].text)
            case "command_execution":
                self.add("output", item["aggregated_output"].text)
            case "file_change":
                for change in item["changes"]:
                    self.call(change["kind"].text or "edit", change)
            case "mcp_tool_call":
                self.call(item["tool"].text, item["arguments"])
            case "web_search":
                self.call("web_search", item)
            case "error":  # only a warning
                self.add("notice", item["message"].text)
