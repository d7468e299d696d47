"""`.tendril.toml`: what a repository tells Tendril about itself."""

import os
import re
import tomllib
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, Self

from pathspec import GitIgnoreSpec
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails

from tendril.core import sizes
from tendril.core.errors import Invalid
from tendril.core.network.hosts import EVERYTHING, Endpoint
from worktrees.git.names import is_branch_name

FILE_NAME = ".tendril.toml"
MAX_BYTES = 256 * 1024
A_YEAR = 365 * 24 * 3600
NAME = r"^[\w@][\w .:/@+-]*$"
BUILT_IN_PROFILES = ("standard", "strict", "none")
BUILT_IN_AGENTS = ("claude-code", "codex", "copilot", "opencode", "gemini")


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be blank")
    return text


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("must not hold a NUL character")
    return text


def _inside_checkout(text: str) -> str:
    path = PurePosixPath(text)
    if path.is_absolute() or text.startswith("~") or {"..", ".git"} & {part.lower() for part in path.parts}:
        raise ValueError("must be a relative path inside the checkout, without '..' or '.git'")
    return str(path) if path.parts else ""


def _glob(text: str) -> str:
    *folders, name = text.split("/")
    if "**" in name or any("**" in folder and folder != "**" for folder in folders):
        raise ValueError("may use ** only for whole folders, as in reports/**/*.xml")
    return text


def _absolute(text: str) -> str:
    if not text.startswith(("/", "~/")):
        raise ValueError("must be an absolute path, or start with ~/")
    return text


def _ref_name(text: str) -> str:
    if not is_branch_name(text):
        raise ValueError("is not a name that git accepts")
    return text


def _not_tendrils_own(name: str) -> str:
    if name.startswith("TENDRIL_"):
        raise ValueError("Tendril's own variables are never passed on")
    return name


def _pattern(text: str) -> str:
    try:
        GitIgnoreSpec.from_lines([text])
    except (ValueError, re.error):
        raise ValueError("is not a valid .gitignore pattern") from None
    return text


def exemption(pattern: str) -> str:
    """Check a pattern of paths that may change without a person."""
    if pattern.strip().removeprefix("**").removeprefix("/") == FILE_NAME:
        raise ValueError(f"a change to {FILE_NAME} always needs a person")
    return _pattern(_not_blank(pattern))


def _protection(pattern: str) -> str:
    if pattern.startswith("!"):
        exemption(pattern[1:])
    return pattern


def _host(text: str) -> str:
    if text != EVERYTHING:
        Endpoint.parse(text)
    return text


def _page(text: str) -> str:
    if not text.startswith("/") or text.startswith("//"):
        raise ValueError("must be a path on the gate's own server, such as /cart")
    return text


def _size(text: str) -> str:
    sizes.to_bytes(text)
    return text


def _agents(value: object) -> str | tuple[str, ...]:
    names: Sequence[Any] = value if isinstance(value, list | tuple) else [value]
    if not names or not all(isinstance(name, str) and len(name) <= 100 and re.fullmatch(NAME, name) for name in names):
        raise ValueError("must be an agent's name, or a list of such names")
    if len(set(names)) < len(names):
        raise ValueError("names an agent twice")
    return value if isinstance(value, str) else tuple(names)


Text = Annotated[str, Field(strict=True), AfterValidator(_without_nul)]
Filled = Annotated[Text, AfterValidator(_not_blank)]
Pattern = Annotated[Filled, AfterValidator(_pattern)]
Name = Annotated[str, Field(strict=True, max_length=100, pattern=NAME)]
Agents = Annotated[str | tuple[str, ...], BeforeValidator(_agents)]  # one, or several in order of preference
RefName = Annotated[Text, AfterValidator(_ref_name)]
InnerPath = Annotated[Text, AfterValidator(_inside_checkout)]
InnerGlob = Annotated[InnerPath, AfterValidator(_glob)]
OuterPath = Annotated[Text, AfterValidator(_absolute)]
Variable = Annotated[str, Field(strict=True, pattern=r"^[A-Za-z_][A-Za-z0-9_]*$"), AfterValidator(_not_tendrils_own)]
Seconds = Annotated[float, Field(strict=True, gt=0, le=A_YEAR)]
Dollars = Annotated[float, Field(strict=True, gt=0, allow_inf_nan=False)]
Size = Annotated[str, BeforeValidator(str), AfterValidator(_size)]
Suite = Literal["build", "lint", "unit", "visual"]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Gate(Section):
    run: Text = ""
    suite: Suite = "unit"
    timeout: Seconds = 3600
    dir: InnerPath = ""
    paths: tuple[Pattern, ...] = ()
    lock: Text = ""
    junit: InnerGlob = ""
    serve: Text = ""
    pages: tuple[Annotated[Text, AfterValidator(_page)], ...] = Field(default=("/",), min_length=1)

    @model_validator(mode="after")
    def _has_one_command(self) -> Self:
        if self.serve and self.suite != "visual":
            raise ValueError('`serve` needs suite = "visual"')
        if bool(self.run.strip()) == bool(self.serve.strip()):
            raise ValueError("needs either `run` or, in the visual suite, `serve`")
        return self


class Budget(Section):
    seconds: Seconds = 3600
    idle_seconds: Seconds = 900
    # A limit that is set applies to every login. A default does not: see `plans.budgets`.
    usd: Dollars | None = None
    tokens: Annotated[int, Field(strict=True, gt=0, lt=2**63)] | None = None
    usd_per_day: Dollars | None = None


class AgentSettings(Section):
    command: tuple[Text, ...] = Field(default=(), min_length=1)  # without one, these are a built-in agent's
    model: Filled | None = None
    effort: Filled | None = None
    args: tuple[Text, ...] = ()
    env: tuple[Variable, ...] = ()
    mcp: tuple[Filled, ...] = ()

    @model_validator(mode="after")
    def _mcp_is_for_built_in_agents(self) -> Self:
        if self.command and self.mcp:
            raise ValueError("`mcp` is for built-in agents; a `command` chooses its own servers")
        return self


class Sandbox(Section):
    read: tuple[OuterPath, ...] = ()
    write: tuple[OuterPath, ...] = ()
    hosts: tuple[Annotated[Text, AfterValidator(_host)], ...] = ()
    # For one command and its descendants. The defaults are in tendril/core/processes/limits.py.
    memory: Size | None = None
    processes: Annotated[int, Field(strict=True, gt=0, le=1_000_000)] | None = None
    disk: Size | None = None


class Service(Section):
    run: Filled
    timeout: Seconds = 120  # to start listening


class Schedule(Section):
    # plans/schedules checks these two, so that a mistake in them stops only this schedule.
    cron: Text
    timezone: Text = "UTC"
    title: Annotated[Filled, Field(max_length=200)]
    description: Text = ""


class Review(Section):
    agent: Agents | None = None  # None is the agent that wrote the change
    instructions: Text = ""
    clears: tuple[Literal["tests"], ...] = ()


class Intake(Section):
    # The forges' APIs take a list of labels with commas between them.
    label: Annotated[Filled, Field(max_length=255, pattern=r"^[^,]+$")] = "tendril"


class Config(Section):
    name: Annotated[Filled, Field(max_length=200)] | None = None
    base: RefName | None = None
    remote: RefName | None = None
    agent: Agents | None = None
    instructions: Text = ""  # added to every prompt
    setup: Text | None = None  # None leaves it to detection; "" means that there is none
    # On the wire it is `copy`, which as an attribute would hide BaseModel.copy.
    copy_files: tuple[Annotated[InnerPath, AfterValidator(_not_blank)], ...] = Field(default=(), alias="copy")
    preview: Filled | None = None  # serves the app on $PORT; None is the visual gate's `serve`
    env: tuple[Variable, ...] = ()
    attempts: int = Field(default=3, strict=True, ge=1, le=100)
    land: Literal["review", "merge", "pr"] = "review"
    stack: int = Field(default=20, strict=True, ge=0, le=1000)
    protect: tuple[Annotated[Pattern, AfterValidator(_protection)], ...] = ()
    unprotect: tuple[Annotated[Text, AfterValidator(exemption)], ...] = ()
    review: Review | None = None
    intake: Intake | None = None
    budget: Budget = Budget()
    sandbox: Sandbox = Sandbox()
    # The name becomes part of a variable, as `db` does of DB_PORT.
    services: dict[Annotated[str, Field(max_length=50, pattern=r"^[a-z][a-z0-9_-]*$")], Service] = {}
    gates: dict[Name, Gate] = {}
    schedules: dict[Name, Schedule] = {}
    profiles: dict[Name, tuple[Name, ...]] = {}
    agents: dict[Name, AgentSettings] = {}

    model_config = ConfigDict(serialize_by_alias=True)

    def variables(self) -> dict[str, str]:
        """What `env` passes on from this host."""
        return {name: os.environ[name] for name in self.env if name in os.environ}

    @property
    def custom_agents(self) -> dict[str, AgentSettings]:
        return {name: settings for name, settings in self.agents.items() if settings.command}

    @model_validator(mode="after")
    def _other_agents_have_commands(self) -> Self:
        for name, settings in self.agents.items():
            if not settings.command and name not in BUILT_IN_AGENTS:
                raise ValueError(f"agents.{name}.command: is needed, except for {', '.join(BUILT_IN_AGENTS)}")
        return self

    @model_validator(mode="after")
    def _profiles_name_gates(self) -> Self:
        for profile, gates in self.profiles.items():
            if profile in ("strict", "none"):
                raise ValueError(f"profiles.{profile}: is built in, and cannot be redefined")
            if profile == "standard" and not gates:
                raise ValueError("profiles.standard: must name a gate, because nothing lands without passing it")
            # With no gate configured they are detected later, so their names are not known yet.
            if self.gates and (unknown := [name for name in gates if name not in self.gates]):
                raise ValueError(f"profiles.{profile}: there is no gate named {unknown[0]!r}")
        return self


def parse(content: bytes) -> Config:
    if len(content) > MAX_BYTES:
        raise bad_config(f"the file is larger than {MAX_BYTES // 1024} KB")
    try:
        return Config.model_validate(tomllib.loads(content.decode("utf-8-sig")))
    except UnicodeDecodeError:
        raise bad_config("the file is not saved as UTF-8") from None
    except RecursionError:
        raise bad_config("values are nested too deeply") from None
    except ValidationError as error:
        raise bad_config("; ".join(map(_describe, error.errors()[:5]))) from None
    except ValueError as error:
        raise bad_config(f"not valid TOML: {error}") from None


def bad_config(problem: str) -> Invalid:
    hint = "Correct it on the base branch; docs/reference/configuration.md lists every key."
    return Invalid("BAD_CONFIG", f"{FILE_NAME}: {problem}.", hint)


def _describe(error: ErrorDetails) -> str:
    plain = {"extra_forbidden": "unknown key", "tuple_type": "should be a list", "model_type": "should be a table"}
    key = ".".join(str(part) for part in error["loc"]).replace("\0", r"\0")
    problem = plain.get(error["type"], error["msg"].removeprefix("Value error, "))
    return f"{key}: {problem}" if key else problem
