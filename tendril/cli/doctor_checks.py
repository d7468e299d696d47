"""The checks of `tendril doctor`. They need Django, and change nothing.

A check is a function that yields findings. Call one about the machine from `examine`, and one about a repository from
`_config`. A DomainError that it raises inside `guarded` becomes a finding too.
"""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from django.conf import settings
from django.db import Error, connection
from django.utils import timezone

from plans import choosing
from plans.agents import BUILT_IN
from plans.agents.agent import Agent
from plans.agents.turns import Turn
from plans.schedules import cron
from tendril import client, plain
from tendril.cli import doctor_forges, doctor_hooks, folder
from tendril.cli.factory import PAUSES
from tendril.cli.findings import Finding, Verdict, guarded
from tendril.cli.repos import REPOSITORIES
from tendril.console import services
from tendril.core.errors import DomainError
from tendril.core.processes import fence, sandbox
from tendril.ops import database
from verification.visual import pages
from worktrees import config as config_file
from worktrees.config import Config, Schedule
from worktrees.detection.projects import Folder
from worktrees.git import signing
from worktrees.models import Repository
from worktrees.repositories import clones

OLDEST_GIT = (2, 38)  # which brought `merge-tree --write-tree`
OK, ABSENT, WARN, FAIL = Verdict.OK, Verdict.ABSENT, Verdict.WARN, Verdict.FAIL


def examine(top: Path | None) -> list[Finding]:
    configs: list[Config] = []  # what the repositories ask for decides whether a missing tool matters
    here = guarded("config", lambda: _config_here(top, configs))
    server = guarded("server", lambda: _server(top, configs))
    machine = [_git(), *_agents(configs), _sandbox(), _network(configs), _chromium(configs)]
    return [*machine, *here, *guarded("database", _database), *server, *_notifications()]


def _git() -> Finding:
    found = folder.git("--version")
    fix = f"Install git {OLDEST_GIT[0]}.{OLDEST_GIT[1]} or later."
    if tuple(map(int, re.findall(r"\d+", found)[:2])) < OLDEST_GIT:
        return Finding("git", FAIL, f"{found} is too old." if found else "It is not on PATH.", fix)
    return Finding("git", OK, found)


def _agents(configs: list[Config]) -> Iterator[Finding]:
    installed = [name for name, agent in BUILT_IN.items() if agent.installed()]
    needed = {name for config in configs or [Config()] for name in _relied_on(config, installed)}
    for name, agent in BUILT_IN.items():
        if name not in installed:
            yield Finding(name, FAIL if name in needed else ABSENT, "Not installed.", agent.install_hint)
        elif all(each.login_found() for each in _as_configured(name, configs)):
            yield Finding(name, OK, "Installed, with a login or key. Only its provider knows if that is still good.")
        else:
            yield Finding(
                name, FAIL if name in needed else WARN, "Installed, but no login was found.", agent.login_hint
            )
    if not installed and not (configs and all(config.custom_agents for config in configs)):
        fix = "Install one of those above, or define your own under [agents] in .tendril.toml."
        yield Finding("agents", FAIL, "There is no coding agent.", fix)


def _as_configured(name: str, configs: list[Config]) -> list[Agent]:
    """A login may be in a variable that only a repository's settings pass on."""
    users = [config for config in configs if name in _relied_on(config, [name])]
    return [choosing.agent_named(name, config) for config in users] or [BUILT_IN[name]]


def _relied_on(config: Config, installed: list[str]) -> Iterator[str]:
    """Of a list of agents, one is enough: the first that this host has."""
    usable = [*config.custom_agents, *installed]
    workers = choosing.names_in(config.agent) or usable
    reviewers = choosing.names_in(config.review.agent if config.review else None)
    for names in filter(None, (workers, reviewers)):
        first = next((name for name in names if name in usable), names[0])
        if first not in config.custom_agents:
            yield first


def _sandbox() -> Finding:
    if not sandbox.enabled():
        return Finding("sandbox", WARN, "It is off, so agents have all your rights.", "Unset TENDRIL_SANDBOX.")
    if problem := sandbox.problem():
        return Finding("sandbox", FAIL, problem.removesuffix(sandbox.WAY_FORWARD).strip(), sandbox.WAY_FORWARD)
    return Finding("sandbox", OK, "Agents and gates are confined.")


def _network(configs: list[Config]) -> Finding:
    if not sandbox.enabled():
        return Finding("network", WARN, "It is open, because the sandbox is off.", "Unset TENDRIL_SANDBOX.")
    fenced = [fence.applies(config.sandbox.hosts) for config in configs]
    if fenced and not any(fenced):
        return Finding("network", WARN, 'It is open, by `hosts = ["*"]`.', "Name the hosts that the project needs.")
    try:
        return Finding("network", OK, fence.DESCRIPTIONS[fence.kind()])
    except DomainError as error:
        return Finding("network", FAIL, error.detail, error.hint)


def _chromium(configs: list[Config]) -> Finding:
    try:
        return Finding("chromium", OK, pages.chromium())
    except DomainError as error:
        in_standard = [
            name in config.profiles.get("standard", config.gates)
            for config in configs
            for name, gate in config.gates.items()
            if gate.serve
        ]
        if any(in_standard):
            return Finding("chromium", FAIL, error.detail, error.hint)
        return Finding("chromium", WARN if in_standard else ABSENT, error.detail, pages.INSTALL_HINT)


def _config_here(top: Path | None, configs: list[Config]) -> Iterator[Finding]:
    if not top:
        yield Finding("config", ABSENT, "This folder is in no git repository.")
        return
    clone = clones.open_clone(Repository(source=str(top)))
    base = clone.base(fetch=False)
    yield from _config(top.name, base.config, base.note, configs)
    yield from _mcp_servers(base.config, Turn("", read_base=lambda path: clone.read(base.commit, path) or b""))
    yield from doctor_forges.examine(clone.repository)
    yield from doctor_hooks.examine(top, Folder.top(clone, base.commit), base.config)
    yield from guarded("signing", lambda: _signing(clone))
    if (path := top / config_file.FILE_NAME).is_file():  # edits count only once committed, so warn before that
        edited = config_file.parse(path.read_bytes()).schedules
        yield from _schedules(
            top.name, {key: edited[key] for key in edited if edited[key] != base.config.schedules.get(key)}
        )


def _mcp_servers(config: Config, turn: Turn) -> Iterator[Finding]:
    for name in config.agents:
        if problem := choosing.agent_named(name, config).mcp_problem(turn):
            yield Finding(name, FAIL, problem, "Correct `mcp`, or add the server to that agent's settings.")


def _schedules(repo: str, schedules: dict[str, Schedule]) -> Iterator[Finding]:
    for name, schedule in schedules.items():
        try:
            cron.next_after(timezone.now(), schedule.cron, schedule.timezone)
        except DomainError as error:
            yield Finding("schedule", FAIL, f"{repo}: [schedules.{name}] cannot run. {error.detail}", error.hint)


def _signing(clone: clones.Clone) -> Iterator[Finding]:
    if signing.is_on(clone):
        signing.try_out(clone)
        yield Finding("signing", OK, "What Tendril pushes or lands is signed with your key.")


def _config(name: str, config: Config, note: str, configs: list[Config]) -> Iterator[Finding]:
    configs.append(config)
    choosing.check(config)
    if config.gates:
        yield Finding("config", OK, f"{name}: land = {config.land}; gates: {', '.join(config.gates)}.")
    else:
        fix = "Add one to .tendril.toml; `tendril init` writes that file."
        yield Finding("config", FAIL, f"{name} has no gate, so no plan can run.", fix)
    yield from _schedules(name, config.schedules)
    if note:
        yield Finding("config", WARN, f"{name}: {note}")


def _database() -> Iterator[Finding]:
    place = connection.settings_dict["NAME"]
    if not database.exists():
        yield Finding("database", ABSENT, f"{place} is made by the first `tendril up`.")
        return
    try:
        migrated = database.migrated()
    except Error as error:
        fix = "Check TENDRIL_DATABASE_URL, and that PostgreSQL runs."
        fix = fix if settings.TENDRIL_DATABASE_URL else f"Move {place} away, and use `tendril restore` on a backup."
        yield Finding("database", FAIL, database.first_line(error), fix)
        return
    if migrated:
        yield Finding("database", OK, f"{connection.display_name}, {place}")
    else:
        yield Finding("database", WARN, "Its schema is not up to date.", "Start `tendril up` or `tendril serve`.")


def _server(top: Path | None, configs: list[Config]) -> Iterator[Finding]:
    try:
        api = client.connect()
        ready = api.get("/ready")
    except DomainError as error:
        if error.code != client.NO_SERVER:
            raise
        yield Finding("server", WARN, error.detail, error.hint)
        yield Finding("workers", WARN, "Without a server they are unknown.", "`tendril up` starts both.")
        return
    yield Finding("server", OK, api.url)
    yield _workers(ready)
    with client.expecting(403):
        yield from _registered(api, top, configs)
        return
    yield Finding("repositories", ABSENT, "Only an admin token can check them.")


def _workers(ready: client.Json) -> Finding:
    if not ready["workers"]:
        return Finding("workers", FAIL, "None is taking work.", "Start one with `tendril worker`.")
    if ready.get("agent_slots") == 0:  # an older server does not say
        return Finding("workers", FAIL, "They run only gates.", "Start one for agents: `tendril worker --workers 4`.")
    return Finding("workers", OK, f"{plain.counted(ready['workers'], 'worker')} taking work.")


def _registered(api: client.Client, top: Path | None, configs: list[Config]) -> Iterator[Finding]:
    if not (known := api.get(REPOSITORIES)):
        yield Finding("repositories", WARN, "None is registered.", "Run `tendril repos add` in one.")
    for repo in known:
        if repo["source"] == str(top):  # its config has been checked here, all but what only the server knows
            if (wanted := repo["config"].get("name")) and wanted != repo["name"]:
                yield Finding("config", WARN, f"Another repository is registered as {wanted}.", "Change `name`.")
        elif repo["config_error"]:
            fix = "Correct it in the repository, on its base branch."
            yield Finding("config", FAIL, f"{repo['name']}: {repo['config_error']}", fix)
        else:
            config = Config.model_validate(repo["config"])
            yield from guarded("config", partial(_config, repo["name"], config, repo["note"], configs))
    for trouble in api.get("/api/v1/troubles"):
        if (check := trouble["topic"].partition(":")[0]) != "schedule":  # those are found without a server
            yield Finding(check, FAIL, f"{trouble['title']}: {trouble['detail']}", trouble["hint"])
    for pause in api.get(PAUSES):
        yield Finding("pause", WARN, pause["detail"], f"tendril resume {pause['name']}".strip())


def _notifications() -> Iterator[Finding]:
    if not settings.TENDRIL_NOTIFY:
        yield Finding("notifications", ABSENT, "TENDRIL_NOTIFY is not set here.")
    for service in services.configured():
        if service.plugin is None:
            fix = "Write it as apprise documents it, such as slack://TOKEN_A/TOKEN_B/TOKEN_C."
            yield Finding("notifications", FAIL, f"{service} is not one that apprise can use.", fix)
        else:
            yield Finding("notifications", OK, str(service))
