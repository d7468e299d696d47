"""GitHub's Copilot CLI."""

import re
import uuid
from pathlib import Path

from plans.agents.agent import Agent, Launch, option, read_home_file
from plans.agents.failures import classify
from plans.agents.fields import Fields
from plans.agents.journal import Journal
from plans.agents.transcript import EventTranscript, without
from plans.agents.turns import Session, Turn, Usage, Workspace
from tendril.core.processes.guarded import GuardedFolder

# Not --allow-all's variable, COPILOT_ALLOW_ALL, which would also trust the repository's hooks.
UNATTENDED = ["--allow-all-tools", "--allow-all-paths", "--allow-all-urls", "--no-ask-user", "--no-auto-update"]
LOGGED_IN = re.compile(rb'"logged_?in_?users":\s*\[\s*\{', re.IGNORECASE)  # the file has comments, so it is not JSON


class Copilot(Agent):
    name = "copilot"
    program = "copilot"
    install_hint = "Install it with `npm install -g @github/copilot`."
    login_hint = "Run `copilot login`, or set COPILOT_GITHUB_TOKEN for Tendril's workers."
    models = re.compile(r"(claude-(opus|sonnet|haiku)-\d+(\.\d+)?|(gpt|gemini)-[\w.-]+)")
    # GH_TOKEN and GITHUB_TOKEN would work too, but they can usually push.
    credentials = ("COPILOT_GITHUB_TOKEN", "COPILOT_PROVIDER_API_KEY", "COPILOT_PROVIDER_BEARER_TOKEN")
    settings = ("COPILOT_MODEL", "COPILOT_PROVIDER_BASE_URL", "COPILOT_PROVIDER_TYPE", "COPILOT_OFFLINE", "GH_HOST")
    home_links = (".copilot",)
    login_files = (".copilot/config.json",)

    def has_stored_login(self) -> bool:
        # With a keychain, only the account is on disk.
        return bool(LOGGED_IN.search(read_home_file(".copilot/config.json")))

    def launch(self, turn: Turn, workspace: Workspace) -> Launch:
        report = workspace.scratch / "tmp" / f"copilot-usage-{uuid.uuid4().hex}.json"
        transcript = CopilotTranscript(turn.session, report)
        argv = [self.program, "--output-format", "json", *UNATTENDED, "--usage-output-file", str(report)]
        argv += [f"--secret-env-vars={','.join(self.credentials)}", *option("--model", turn.model)]
        argv.append(f"--resume={transcript.chosen_id}" if turn.session else f"--session-id={transcript.chosen_id}")
        if turn.read_only:
            argv += ["--deny-tool=write", "--deny-tool=shell"]
        return Launch(argv, transcript, journal=Journal(workspace, ".copilot/session-state/*/events.jsonl", model_call))


def model_call(record: Fields) -> tuple[str, Usage]:
    is_call = record["type"].text == "session.usage_record"
    return record["id"].text if is_call else "", tokens(record["data"]["usage"])


def tokens(usage: Fields) -> Usage:
    read, written = usage["cacheReadTokens"].count, usage["cacheWriteTokens"].count
    return Usage(without(usage["inputTokens"].count, read, written), usage["outputTokens"].count, read, written)


class CopilotTranscript(EventTranscript):
    unknown_session = re.compile("No session, task, or name matched")

    def __init__(self, resumed: Session | None, report: Path) -> None:
        super().__init__(resumed)
        # The stream names its session only at the end, too late for a turn that is cut short.
        self.chosen_id = self.session_id or str(uuid.uuid4())
        self.report = report

    def close(self) -> None:
        """The conversation's token totals are not among the events, but in a file that it writes as it exits."""
        report = Fields.parse(GuardedFolder(self.report.parent).read(self.report.name) or b"")
        total = sum((tokens(model["usage"]) for model in report["modelMetrics"]), Usage())
        self.reported = total.since(self.earlier_usage)

    def read_event(self, kind: str, event: Fields) -> None:
        data = event["data"]
        match kind:
            case "user.message":
                self.identify(self.chosen_id)
            case "assistant.message":
                self.say(data["content"].text)
            case "tool.execution_start":
                self.call(data["toolName"].text, data["arguments"])
            case "tool.execution_complete":
                self.add("output", data["result"]["content"].text.lstrip("\n") or data["error"]["message"].text)
            case "model.call_failure":
                self.retry(classify(data["errorMessage"].text, data["statusCode"].count))
            case "session.error":
                self.fail(classify(data["message"].text, data["statusCode"].count, data["errorType"].text))
            case "result":
                self.identify(event["sessionId"].text)
                self.finished = True
