"""Google's Gemini CLI."""

import re
from pathlib import Path

from plans.agents.agent import Agent, Launch, option
from plans.agents.failures import BY_STATUS, Failure, classify
from plans.agents.fields import Fields
from plans.agents.journal import Journal
from plans.agents.transcript import ANSWER_LIMIT, EventTranscript, without
from plans.agents.turns import Session, Turn, TurnEnding, Usage, Workspace

READ_ONLY_POLICY = Path(__file__).with_name("gemini_read_only.toml")
RETRY = re.compile(r"Attempt \d+ failed")
# It exits with 41 when it has no login, and with the HTTP status modulo 256 when a request is refused.
BY_EXIT_CODE = {41: TurnEnding.LOGIN_FAILED} | {status % 256: ending for status, ending in BY_STATUS.items()}


class Gemini(Agent):
    name = "gemini"
    program = "gemini"
    install_hint = "Install it with `npm install -g @google/gemini-cli`."
    login_hint = "Run `gemini` once and sign in, or set GEMINI_API_KEY for Tendril's workers."
    models = re.compile(r"gemini-[\w.-]+")
    credentials = ("GEMINI_API_KEY", "GOOGLE_API_KEY")
    settings = (
        "GEMINI_MODEL",
        "GOOGLE_GEMINI_BASE_URL",
        "GOOGLE_GENAI_USE_VERTEXAI",
        "GOOGLE_GENAI_USE_GCA",
        "GOOGLE_CLOUD_PROJECT",
        "GOOGLE_CLOUD_LOCATION",
    )
    home_links = (".gemini",)
    login_files = (".gemini/oauth_creds.json", ".gemini/.env")

    def launch(self, turn: Turn, workspace: Workspace) -> Launch:
        transcript = GeminiTranscript(turn.session)
        argv = [self.program, "--output-format", "stream-json", "--skip-trust"]
        argv += ["--policy", str(READ_ONLY_POLICY)] if turn.read_only else ["--approval-mode", "yolo"]
        argv += option("--model", turn.model) + option("--resume", transcript.session_id)
        return Launch(argv, transcript, journal=Journal(workspace, ".gemini/tmp/*/chats/*.jsonl", model_call))


def model_call(record: Fields) -> tuple[str, Usage]:
    counts = record["tokens"]
    return record["id"].text, tokens(counts["total"].count, counts["input"].count, counts["cached"].count)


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
            self.call(event["tool_name"].text, event["parameters"])
        elif kind == "tool_result":
            self.add("output", event["output"].text or event["error"]["message"].text)
        elif kind == "error":  # not final
            self.add("notice", event["message"].text)
        elif kind == "result":
            stats = event["stats"]
            self.reported = tokens(stats["total_tokens"].count, stats["input_tokens"].count, stats["cached"].count)
            self.finished = event["status"].text == "success"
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
        return failure and Failure(BY_EXIT_CODE.get(exit_code or 0, failure.ending), failure.message)
