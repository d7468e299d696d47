"""A commented .tendril.toml to start from, for `tendril init`."""

import json

from worktrees.config import Config, Gate

HEADER = """\
# Tendril reads this file from the tip of the base branch, so commit it there.
# Every key is optional; Tendril's docs/reference/configuration.md lists them all.
"""
OPTIONAL = """\
# copy = [".env"]              # ignored files that each checkout needs; never committed
# env = ["DATABASE_URL"]       # variables passed through to set-up, agents and gates
# protect = ["migrations/**"]  # changes that always wait for a person
# attempts = 3                 # agent turns in a run: the first, then repairs
"""
HOSTS = "[sandbox]\n# What set-up, agents and gates may reach, beside the package registries.\nhosts = {}\n"
GATES = "# A gate is a shell command that must exit 0 on a clean checkout. Every gate runs, builds first.\n"
NO_GATES = """\
# No gate was detected, and Tendril runs no plan without one. Add yours:
# [gates.tests]
# run = "make test"
# junit = "report.xml"  # optional: per-test results
"""
KEYS = {
    "name": "What a task's `repo` must match.",
    "base": "The branch that work starts from and lands on.",
    "remote": "Tendril fetches the base from this remote, and lands by pushing to it.",
    "agent": "The coding agent.",
    "land": "review: a person presses Merge. merge: automatic. pr: a pull request.",
    "setup": "Runs once in each checkout, and again when a file that it read changes.",
}


def render(config: Config) -> str:
    """Of `config`, this writes the gates and the keys that `tendril init` detects or asks about."""
    keys = [f"# {why}\n{key} = {_toml(value)}\n" for key, why in KEYS.items() if (value := getattr(config, key))]
    gates = [_gate(name, gate) for name, gate in config.gates.items()]
    sandbox = [HOSTS.format(_toml(config.sandbox.hosts))] if config.sandbox.hosts else []
    return "\n".join([HEADER, *keys, OPTIONAL, *sandbox, GATES + "\n".join(gates) if gates else NO_GATES])


def _gate(name: str, gate: Gate) -> str:
    keys = {**gate.model_dump(mode="json", exclude_defaults=True), "suite": gate.suite}
    title = name if name.isascii() and name.replace("-", "_").isidentifier() else _toml(name)
    return f"[gates.{title}]\n" + "".join(f"{key} = {_toml(value)}\n" for key, value in keys.items())


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)  # JSON's strings, numbers and arrays are TOML's too
