"""GitHub's Copilot CLI."""

import re
import uuid

from plans.agents.agent import Agent, Launch, option, read_home_file
from plans.agents.failures import classify
from plans.agents.fields import Fields
from plans.agents.transcript import EventTranscript, uncached
from plans.agents.turns import Session, Turn, Usage, Workspace

# Not --allow-all's variable, COPILOT_ALLOW_ALL, which would also trust the repository's hooks.
UNATTENDED = ["--allow-all-tools", "--allow-all-paths", "--allow-all-urls", "--no-ask-user", "--no-auto-update"]
LOGGED_IN = re.compile(rb'"logged_?in_?users":\s*\[\s*\{', re.IGNORECASE)  # the file has comments, so it is not JSON
REPORT_LINES = 5000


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
        transcript = CopilotTranscript(turn.session)
        argv = [self.program, "--output-format", "json", *UNATTENDED, "--usage-output-file", "/dev/stdout"]
        argv += [f"--secret-env-vars={','.join(self.credentials)}", *option("--model", turn.model)]
        argv.append(f"--resume={transcript.chosen_id}" if turn.session else f"--session-id={transcript.chosen_id}")
        if turn.read_only:
            argv += ["--deny-tool=write", "--deny-tool=shell"]
        return Launch(argv, transcript)


class CopilotTranscript(EventTranscript):
    unknown_session = re.compile("No session.* matched")

    def __init__(self, resumed: Session | None = None) -> None:
        super().__init__(resumed)
        # The stream names its session only at the end, too late for a turn that is cut short.
        self.chosen_id = self.session_id or str(uuid.uuid4())
        self.report: list[str] = []

    def read_stdout(self, line: str) -> None:
        """Token counts are not among the events, but in a closing report: one JSON object over many lines."""
        if line == "{" or (self.report and line.startswith((" ", "}")) and len(self.report) < REPORT_LINES):
            self.report.append(line[:1000])
            if line == "}":
                self.read_report(Fields.parse("".join(self.report)))
                self.report = []
        else:
            super().read_stdout(line)

    def read_report(self, report: Fields) -> None:
        total = Usage()
        for usage in (model["usage"] for model in report["modelMetrics"]):
            read, written = usage["cacheReadTokens"].count, usage["cacheWriteTokens"].count
            fresh = uncached(usage["inputTokens"].count, read, written)
            total += Usage(fresh, usage["outputTokens"].count, read, written)
        self.usage = total.since(self.earlier_usage)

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
