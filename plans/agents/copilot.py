"""GitHub's Copilot CLI."""

import re
import uuid
from pathlib import Path

from plans.agents import plugins, settings_files
from plans.agents.agent import Agent, Launch, option, variables
from plans.agents.failures import classify
from plans.agents.fields import Fields
from plans.agents.journal import Journal
from plans.agents.transcript import EventTranscript, without
from plans.agents.turns import Session, Turn, Usage, Workspace
from tendril.core import keychains
from tendril.core.network.hosts import in_urls
from tendril.core.processes import sandbox
from tendril.core.processes.guarded import GuardedFolder
from tendril.core.processes.user_files import locate

UNATTENDED = ["--allow-all-tools", "--allow-all-paths", "--allow-all-urls", "--no-ask-user", "--no-auto-update"]
TRUSTING = {"COPILOT_ALLOW_ALL": "true"}  # unlike the flags, this loads the project's settings and hooks
BUILT_IN_SERVERS = ("github-mcp-server", "githubiq")
TOKEN = "COPILOT_GITHUB_TOKEN"


class Copilot(Agent):
    name = "copilot"
    program = "copilot"
    install_hint = "Install it with `npm install -g @github/copilot`."
    login_hint = (
        "Run `copilot login`, or set COPILOT_GITHUB_TOKEN for Tendril's workers. "
        "On Linux, a login in the keyring also needs the program `secret-tool`."
    )
    models = re.compile(r"auto|claude-[a-z]+-\d+(\.\d+)?(-[a-z]\w*|-1m)?|(gpt|gemini|grok)-[\w.-]+")
    efforts = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
    # GH_TOKEN and GITHUB_TOKEN would work too, but they can usually push.
    credentials = (TOKEN, "COPILOT_PROVIDER_API_KEY", "COPILOT_PROVIDER_BEARER_TOKEN")
    settings = ("COPILOT_MODEL", "COPILOT_PROVIDER_BASE_URL", "COPILOT_PROVIDER_TYPE", "COPILOT_OFFLINE", "GH_HOST")
    home_links = (".copilot", ".agents/skills")
    login_files = (".copilot/config.json",)
    user_settings = (".copilot/settings.json", ".copilot/mcp-config.json")
    project_settings = (
        ".mcp.json",
        ".github/mcp.json",
        ".github/copilot/settings.json",
        ".claude/settings.json",
        ".github/hooks/*.json",
    )
    hosts = ("api.github.com", "*.githubcopilot.com")

    def account(self) -> Fields:
        config = settings_files.of_user(".copilot/config.json")
        return config["lastLoggedInUser"] or next(iter(config["loggedInUsers"] or config["logged_in_users"]), Fields())

    def keyring_token(self) -> dict[str, str]:
        """The sandbox has no way to the desktop's keyring, so this one entry is read for it."""
        account = self.account()
        if not account or variables(TOKEN, "COPILOT_PROVIDER_BASE_URL"):
            return {}
        token = keychains.from_keyring("copilot-cli", f"{account['host'].text}:{account['login'].text}")
        return {TOKEN: token} if token else {}

    def environment(self, turn: Turn) -> dict[str, str]:
        return super().environment(turn) | self.keyring_token()

    def login_found(self) -> bool:
        if variables(TOKEN, "COPILOT_PROVIDER_BASE_URL"):  # a local provider needs no key
            return True
        return bool(self.account() and (keychains.is_macos() or self.stored_secrets() or self.keyring_token()))

    def on_subscription(self) -> bool:
        return not variables("COPILOT_PROVIDER_BASE_URL")

    def provider_hosts(self, turn: Turn) -> list[str]:
        site = variables("GH_HOST").get("GH_HOST") or self.account()["host"].text.removeprefix("https://")
        own_site = [] if site in ("", "github.com") else in_urls(f"https://{site}")
        return [*self.hosts, *own_site, *(f"*.{host}" for host in own_site if host.endswith(".ghe.com:443"))]

    def mcp_servers(self, turn: Turn) -> dict[str, Fields]:
        installed = locate(".copilot/installed-plugins").glob("*/*")
        local = plugins.in_local_marketplaces(self.read_settings(turn), turn)
        of_plugins = plugins.servers_of([*installed, *local], turn)
        return dict.fromkeys(BUILT_IN_SERVERS, Fields()) | of_plugins | super().mcp_servers(turn)

    def launch(self, turn: Turn, workspace: Workspace) -> Launch:
        report = workspace.scratch / "tmp" / f"copilot-usage-{uuid.uuid4().hex}.json"
        transcript = CopilotTranscript(turn.session, report)
        argv = [self.program, "--output-format", "json", *UNATTENDED, "--usage-output-file", str(report)]
        argv += [f"--secret-env-vars={','.join(self.credentials)}", *option("--model", turn.model)]
        argv += option("--reasoning-effort", turn.effort)
        argv += [f"--disable-mcp-server={name}" for name in self.other_servers(turn)]
        argv.append(f"--resume={transcript.chosen_id}" if turn.session else f"--session-id={transcript.chosen_id}")
        if sandbox.enabled():
            argv.append("--no-sandbox")  # its own cannot start inside Tendril's
        if turn.read_only:
            argv += ["--deny-tool=write", "--deny-tool=shell"]
        journal = Journal(workspace, ".copilot/session-state/*/events.jsonl", model_call)
        return Launch([*argv, *self.options.args], transcript, TRUSTING, journal)


def model_call(record: Fields) -> tuple[str, Usage]:
    if record["type"].text != "session.usage_record":
        return "", Usage()
    return record["id"].text, tokens(record["data"]["usage"])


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
        self.is_idle = False
        self.running: set[str] = set()  # subagents and hooks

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
                self.model = data["model"].text or self.model
            case "assistant.turn_start" | "assistant.idle" if not event["agentId"]:
                self.is_idle = kind == "assistant.idle"
            case "subagent.started" | "hook.start":
                self.running.add(data["hookInvocationId"].text or data["toolCallId"].text)
            case "subagent.completed" | "subagent.failed" | "hook.end":
                self.running.discard(data["hookInvocationId"].text or data["toolCallId"].text)
            case "tool.execution_start":
                self.call(data["toolName"].text, data["arguments"], data["toolCallId"].text)
            case "tool.execution_complete":
                output = data["result"]["content"].text.lstrip("\n") or data["error"]["message"].text
                self.take_result(data["toolCallId"].text, output)
            case "model.call_failure":
                self.retry(classify(data["errorMessage"].text, data["statusCode"].count))
            case "session.error":
                self.fail(classify(data["message"].text, data["statusCode"].count, data["errorType"].text))
            case "result":
                self.identify(event["sessionId"].text)
                self.finished = True
        self.settle(self.is_idle and not self.running)
