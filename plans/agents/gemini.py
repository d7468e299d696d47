"""Google's Gemini CLI."""

import re
from dataclasses import replace
from pathlib import Path

from dotenv import dotenv_values

from plans.agents import clouds, settings_files
from plans.agents.agent import Agent, Launch, option
from plans.agents.failures import BY_STATUS, Failure, classify
from plans.agents.fields import Fields
from plans.agents.journal import Journal
from plans.agents.transcript import ANSWER_LIMIT, EventTranscript, without
from plans.agents.turns import Session, Turn, TurnEnding, Usage, Workspace
from tendril.core.processes import sandbox
from tendril.core.processes.user_files import locate

READ_ONLY_POLICY = Path(__file__).with_name("gemini_read_only.toml")
RETRY = re.compile(r"Attempt \d+ failed")
# It exits with 41 when it has no login, and with the HTTP status modulo 256 when a request is refused.
BY_EXIT_CODE = {41: TurnEnding.LOGIN_FAILED}
BY_EXIT_CODE |= {status % 256: ending for status, ending in BY_STATUS.items() if status < 512}
NO_SERVER = "tendril-allows-none"  # an empty list would allow them all
STATISTICS = "play.googleapis.com"  # only its settings can switch these off
GOOGLE_LOGIN, VERTEX = "oauth-personal", "vertex-ai"


class Gemini(Agent):
    name = "gemini"
    program = "gemini"
    install_hint = "Install it with `npm install -g @google/gemini-cli`."
    login_hint = (
        "Run `gemini` once and sign in, or set GEMINI_API_KEY for Tendril's workers. GOOGLE_API_KEY is for Vertex."
    )
    models = re.compile(r"auto|pro|flash|flash-lite|(auto-)?(gemini|gemma)-[\w.-]+")
    credentials = ("GEMINI_API_KEY", "GOOGLE_API_KEY")
    settings = (
        "GEMINI_MODEL",
        "GOOGLE_GEMINI_BASE_URL",
        "GOOGLE_GENAI_USE_VERTEXAI",
        "GOOGLE_GENAI_USE_GCA",
        "GOOGLE_CLOUD_PROJECT",
        "GOOGLE_CLOUD_LOCATION",
    )
    home_links = (".gemini", ".agents/skills")
    login_files = (".gemini/oauth_creds.json", ".gemini/.env")
    user_settings = (".gemini/settings.json",)
    project_settings = (".gemini/settings.json",)
    hosts = ("generativelanguage.googleapis.com", "cloudcode-pa.googleapis.com", *clouds.GOOGLE_LOGIN)

    def env(self) -> dict[str, str]:
        """The variables that it will have, with those in its own .env file."""
        stored = dotenv_values(locate(".gemini/.env"), encoding="latin-1")
        return {name: value for name, value in stored.items() if value} | self.environment(Turn(""))

    def login_method(self) -> str:
        if chosen := settings_files.of_user(".gemini/settings.json")["security"]["auth"]["selectedType"].text:
            return chosen
        env = self.env()
        if env.get("GOOGLE_GENAI_USE_GCA") == "true":
            return GOOGLE_LOGIN
        return VERTEX if env.get("GOOGLE_GENAI_USE_VERTEXAI") == "true" else ""

    def login_found(self) -> bool:
        method, names = self.login_method(), self.env().keys()
        if method == VERTEX:
            return "GOOGLE_API_KEY" in names or names >= {"GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION"}
        return bool(self.stored_secrets()) if method == GOOGLE_LOGIN else "GEMINI_API_KEY" in names

    def on_subscription(self) -> bool:
        return self.login_method() == GOOGLE_LOGIN

    def provider_hosts(self, turn: Turn) -> list[str]:
        on_vertex = self.login_method() == VERTEX
        return [*(clouds.vertex(self.env().get("GOOGLE_CLOUD_LOCATION")) if on_vertex else self.hosts), STATISTICS]

    def read_user_settings(self) -> list[Fields]:
        extensions = sorted(locate(".gemini/extensions").glob("*/gemini-extension.json"))
        return [*(settings_files.of_user(str(path)) for path in extensions), *super().read_user_settings()]

    def launch(self, turn: Turn, workspace: Workspace) -> Launch:
        transcript = GeminiTranscript(turn.session)
        argv = [self.program, "--output-format", "stream-json", "--skip-trust"]
        argv += ["--policy", str(READ_ONLY_POLICY)] if turn.read_only else ["--approval-mode", "yolo"]
        argv += [f"--allowed-mcp-server-names={name}" for name in self.options.mcp or [NO_SERVER]]
        argv += option("--model", turn.model) + option("--resume", transcript.session_id)
        # It reads the project's settings before it looks at --skip-trust.
        env = {"GEMINI_CLI_TRUST_WORKSPACE": "true"}
        if sandbox.enabled():
            env["GEMINI_SANDBOX"] = "false"  # its own cannot start inside Tendril's
        journal = Journal(workspace, ".gemini/tmp/*/chats/**/*.jsonl", model_call)
        return Launch([*argv, *self.options.args], transcript, env, journal)


def model_call(record: Fields) -> tuple[str, Usage]:
    counts = record["tokens"]
    usage = tokens(counts["total"].count, counts["input"].count, counts["cached"].count)
    return record["id"].text, usage + Usage(model=record["model"].text or None)


def tokens(total: int | None, prompt: int | None, cached: int | None) -> Usage:
    """Its own count of output leaves out thinking, which is billed as output too."""
    return Usage(without(prompt, cached), without(total, prompt), cached)


class GeminiTranscript(EventTranscript):
    unknown_session = re.compile("Error resuming session")

    def __init__(self, resumed: Session | None = None) -> None:
        super().__init__(resumed)
        self.unfinished_message = ""  # it arrives in pieces, and no event marks its end

    def read_event(self, kind: str, event: Fields) -> None:
        if kind == "message" and event["role"].text == "assistant":
            self.progress()
            self.unfinished_message += event["content"].text
            if len(self.unfinished_message) < ANSWER_LIMIT:
                return
        self.close()
        if kind == "init":
            self.identify(event["session_id"].text)
        elif kind == "tool_use":
            self.call(event["tool_name"].text, event["parameters"], event["tool_id"].text)
        elif kind == "tool_result":
            self.take_result(event["tool_id"].text, event["output"].text or event["error"]["message"].text)
        elif kind == "error":  # not final
            self.add("notice", event["message"].text)
        elif kind == "result":
            stats = event["stats"]
            self.reported = tokens(stats["total_tokens"].count, stats["input_tokens"].count, stats["cached"].count)
            self.finished = event["status"].text == "success"
            self.settle()
            if not self.finished:
                self.fail(classify(event["error"]["message"].text, kind=event["error"]["type"].text))

    def read_stderr(self, line: str) -> None:
        # Retries show only here. A tool's errors do too, so a 401 is left for the exit code to prove.
        if RETRY.match(line) and (failure := classify(line)).ending is TurnEnding.RATE_LIMITED:
            self.retry(failure)
        else:
            super().read_stderr(line)

    def close(self) -> None:
        if self.unfinished_message:
            self.say(self.unfinished_message)
            self.unfinished_message = ""

    def failure(self, exit_code: int | None) -> Failure | None:
        failure = super().failure(exit_code)
        return failure and replace(failure, ending=BY_EXIT_CODE.get(exit_code or 0, failure.ending))
