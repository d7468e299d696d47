"""OpenCode, which works with any provider's models."""

import re

from plans.agents.agent import Agent, Launch, option
from plans.agents.failures import classify
from plans.agents.fields import Fields
from plans.agents.transcript import EventTranscript
from plans.agents.turns import Turn, Usage, Workspace

PROVIDER_KEYS = {
    "opencode": "OPENCODE_API_KEY",
    "anthropic": "ANTHROPIC_API_KEY",
    "openai": "OPENAI_API_KEY",
    "google": "GOOGLE_GENERATIVE_AI_API_KEY",
    "openrouter": "OPENROUTER_API_KEY",
}
# Its `plan` agent is not enough: that one can still write through the shell.
MAY_READ = {"OPENCODE_PERMISSION": '{"edit":"deny","bash":"deny"}'}


class OpenCode(Agent):
    name = "opencode"
    program = "opencode"
    install_hint = "Install it with `npm install -g opencode-ai`."
    login_hint = "Run `opencode auth login`, or set a provider's key, such as ANTHROPIC_API_KEY, for Tendril's workers."
    models = re.compile(r"\w[\w.-]*/[\w./:@-]+")
    credentials = tuple(PROVIDER_KEYS.values())
    settings = ("OPENCODE_CONFIG", "OPENCODE_CONFIG_CONTENT", "OPENCODE_DISABLE_MODELS_FETCH")
    home_links = (".config/opencode", ".local/share/opencode", ".local/state/opencode")
    login_files = (".local/share/opencode/auth.json",)

    def environment(self, turn: Turn) -> dict[str, str]:
        """A model names its provider, and then no other provider's key is needed."""
        chosen = turn.model.partition("/")[0] if turn.model else None
        unneeded = [key for provider, key in PROVIDER_KEYS.items() if chosen not in (None, provider)]
        return {name: value for name, value in super().environment(turn).items() if name not in unneeded}

    def launch(self, turn: Turn, workspace: Workspace) -> Launch:
        transcript = OpenCodeTranscript(turn.session)
        # --pure leaves plugins out. A title saves a model call whose usage is never reported.
        argv = [self.program, "run", "--format", "json", "--auto", "--pure", "--dir", str(workspace.path)]
        argv += option("--model", turn.model) + (option("--session", transcript.session_id) or ["--title", "Tendril"])
        return Launch(argv, transcript, {"OPENCODE_DISABLE_AUTOUPDATE": "1", **(MAY_READ if turn.read_only else {})})


class OpenCodeTranscript(EventTranscript):
    unknown_session = re.compile("Session not found")

    def read_event(self, kind: str, event: Fields) -> None:
        self.identify(event["sessionID"].text)
        part = event["part"]
        if kind == "text":
            self.say(part["text"].text)
        elif kind == "tool_use":
            self.call(part["tool"].text, part["state"]["input"])
            self.add("output", part["state"]["output"].text or part["state"]["error"].text)
        elif kind == "step_finish":
            self.finished = True  # there is no closing event
            tokens, cache = part["tokens"], part["tokens"]["cache"]
            cost = part["cost"].amount or None  # it says 0 for a model whose price it does not know
            self.reported += Usage(
                tokens["input"].count, tokens["output"].count, cache["read"].count, cache["write"].count
            )
            self.reported += Usage(output_tokens=tokens["reasoning"].count, cost_usd=cost)
        elif kind == "error":
            data = event["error"]["data"]
            self.fail(classify(data["message"].text, data["statusCode"].count, event["error"]["name"].text))
