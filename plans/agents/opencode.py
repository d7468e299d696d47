"""OpenCode, which works with any provider's models."""

import json
import os
import re
import uuid
from dataclasses import replace

from plans.agents import clouds, resets, settings_files
from plans.agents.agent import Agent, Launch, option, variables
from plans.agents.failures import classify
from plans.agents.fields import Fields
from plans.agents.opencode_usage import Database, usage_of
from plans.agents.transcript import EventTranscript
from plans.agents.turns import Turn, TurnEnding, Workspace
from tendril.core.network.hosts import in_urls
from tendril.core.processes.guarded import GuardedFolder
from tendril.core.processes.user_files import locate

PROVIDER_KEYS = {
    "opencode": "OPENCODE_API_KEY",
    "anthropic": "ANTHROPIC_API_KEY",
    "openai": "OPENAI_API_KEY",
    "google": "GOOGLE_GENERATIVE_AI_API_KEY",
    "openrouter": "OPENROUTER_API_KEY",
}
# For any other provider, its catalogue of models has the address.
PROVIDER_HOSTS = {
    "opencode": ["opencode.ai"],
    "anthropic": ["api.anthropic.com"],
    "openai": ["api.openai.com", "auth.openai.com", "chatgpt.com"],
    "google": ["generativelanguage.googleapis.com"],
    "openrouter": ["openrouter.ai"],
    "github-copilot": ["api.github.com", "*.githubcopilot.com"],
    "groq": ["api.groq.com"],
    "mistral": ["api.mistral.ai"],
    "xai": ["api.x.ai"],
}
BORROWED = (".agents/skills", ".claude/skills", ".claude/CLAUDE.md")  # it reads these too
CONFIG_FILES = ("opencode.json", "opencode.jsonc")
# Its retries show only in its log.
LOGGING = ["--print-logs", "--log-level", "ERROR"]
RETRY = re.compile(r'timestamp=\S+ level=ERROR run=\w+ message="stream error" .*? small=false .*?error\.error="(.*)')
# Its `plan` agent is not enough: that one can still write through the shell.
MAY_READ = {"OPENCODE_PERMISSION": '{"edit":"deny","bash":"deny"}'}
# A plugin adds its servers to the config once that has been read, so only a later plugin can take them out.
ONLY_NAMED = """export const OnlyNamedServers = async () => ({
  config: async (config) => {
    for (const name of Object.keys(config.mcp ?? {})) if (!%s.includes(name)) delete config.mcp[name]
  },
})
"""


class OpenCode(Agent):
    name = "opencode"
    program = "opencode"
    install_hint = "Install it with `npm install -g opencode-ai`."
    login_hint = "Run `opencode auth login`, or set a provider's key, such as ANTHROPIC_API_KEY, for Tendril's workers."
    models = re.compile(r"\w[\w.-]*/[\w./:@-]+")
    efforts = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
    credentials = tuple(PROVIDER_KEYS.values())
    settings = ("OPENCODE_CONFIG", "OPENCODE_CONFIG_CONTENT", "OPENCODE_DISABLE_MODELS_FETCH")
    home_links = (".config/opencode", ".local/share/opencode", ".local/state/opencode", *BORROWED)
    login_files = (".local/share/opencode/auth.json",)
    user_settings = tuple(f".config/opencode/{name}" for name in ("config.json", *CONFIG_FILES))
    project_settings = (*CONFIG_FILES, *(f".opencode/{name}" for name in CONFIG_FILES))
    mcp_key = "mcp"
    hosts = ("models.opencode.ai",)

    def inline_config(self) -> Fields:
        return settings_files.parse(os.environb.get(b"OPENCODE_CONFIG_CONTENT", b""))

    def read_user_settings(self) -> list[Fields]:
        named = map(settings_files.of_user, variables("OPENCODE_CONFIG").values())
        return [*super().read_user_settings(), *named, self.inline_config()]

    def logins(self) -> dict[str, Fields]:
        return settings_files.of_user(self.login_files[0]).table

    def providers(self, model: str | None, settings: list[Fields]) -> list[str]:
        """Those of the models that it is told to use. If there are none, it chooses among those that it has keys to."""
        named = (text for file in settings for key, text in settings_files.named_texts(file) if key.endswith("model"))
        chosen = [name.partition("/")[0] for name in filter(None, [model, *named])]
        return chosen or [*self.logins(), *(name for name, key in PROVIDER_KEYS.items() if variables(key))]

    def login_found(self) -> bool:
        return super().login_found() or any(settings["provider"] for settings in self.read_user_settings())

    def on_subscription(self) -> bool:
        providers, logins = self.providers(self.options.model, self.read_user_settings()), self.logins()
        return bool(providers) and all(logins.get(name, Fields())["type"].text == "oauth" for name in providers)

    def provider_hosts(self, turn: Turn) -> list[str]:
        known = PROVIDER_HOSTS | {"amazon-bedrock": clouds.bedrock(os.environ.get("AWS_REGION"))}
        known["google-vertex"] = clouds.vertex(os.environ.get("GOOGLE_CLOUD_LOCATION"))
        hosts = list(self.hosts)
        for name in dict.fromkeys(self.providers(turn.model, self.read_settings(turn)) or ["opencode"]):
            hosts += known.get(name) or in_urls(settings_files.of_user(".cache/opencode/models.json")[name]["api"].text)
        return hosts

    def environment(self, turn: Turn) -> dict[str, str]:
        """A model names its provider, and then no other provider's key is needed."""
        chosen = turn.model.partition("/")[0] if turn.model else None
        unneeded = [key for provider, key in PROVIDER_KEYS.items() if chosen not in (None, provider)]
        return {name: value for name, value in super().environment(turn).items() if name not in unneeded}

    def launch(self, turn: Turn, workspace: Workspace) -> Launch:
        transcript = OpenCodeTranscript(turn.session)
        argv = [self.program, "run", "--format", "json", "--auto", *LOGGING, "--dir", str(workspace.path)]
        argv += option("--model", turn.model) + option("--variant", turn.effort)
        # A title saves a model call whose usage is never reported.
        argv += option("--session", transcript.session_id) or ["--title", "Tendril"]
        env = {"OPENCODE_DISABLE_AUTOUPDATE": "1", **(MAY_READ if turn.read_only else {})}
        env["OPENCODE_CONFIG_CONTENT"] = json.dumps(self.last_config(turn, workspace))
        database = Database(workspace)
        return Launch([*argv, *self.options.args], transcript, env, database, database.runs_a_command)

    def servers_in(self, settings: Fields) -> dict[str, Fields]:
        """It takes them under `mcp` and under `mcp.servers`."""
        listed = settings["mcp"].table
        return listed.pop("servers", Fields()).table | listed

    def last_config(self, turn: Turn, workspace: Workspace) -> dict[str, object]:
        """The user's inline config, which is read last, with the other servers switched off."""
        inline = self.inline_config()
        config = {key: field.value for key, field in inline.table.items()}
        servers = {name: server.value for name, server in self.servers_in(inline).items()}
        config["mcp"] = servers | {name: {"enabled": False} for name in self.other_servers(turn)}
        if self.has_plugins(turn, workspace):  # with any plugin at all, it asks npm's registry before it starts
            guard = f"tmp/only-named-servers-{uuid.uuid4().hex}.js"
            GuardedFolder(workspace.scratch).write(guard, (ONLY_NAMED % json.dumps(self.options.mcp)).encode())
            config["plugin"] = [*(plugin.value for plugin in inline["plugin"]), (workspace.scratch / guard).as_uri()]
        return config

    def has_plugins(self, turn: Turn, workspace: Workspace) -> bool:
        folders = (locate(".config/opencode"), workspace.path / ".opencode")
        in_files = any(any(folder.glob("plugin*/*.[jt]s")) for folder in folders)
        return in_files or any(settings["plugin"] or settings["plugins"] for settings in self.read_settings(turn))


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
            self.reported += usage_of(part)
            if part["reason"].text == "stop":
                self.error = None  # it got over a full context by compacting it
        elif kind == "error":
            data = event["error"]["data"]
            delay = data["responseHeaders"]["retry-after"].text
            retry_at = resets.after(Fields.parse(delay).amount)
            self.fail(classify(data["message"].text, data["statusCode"].count, event["error"]["name"].text, retry_at))

    def read_stderr(self, line: str) -> None:
        if found := RETRY.match(line):
            failure = classify(found[1].partition('" ')[0].removesuffix('"'))
            # The log has no status. But it exits at once on any other error, so this one counts only if it passes.
            self.retry(replace(failure, ending=TurnEnding.RATE_LIMITED))
            if failure.out_of_quota:
                self.hopeless = failure  # it would sleep until the quota is back
        else:
            super().read_stderr(line)
