"""Manifests hold dependencies, which are ordinary work, beside settings that steer the checks, which are not."""

import configparser
import json
import tomllib
from collections.abc import Callable
from fnmatch import fnmatchcase
from posixpath import basename
from typing import Any


def _ini(text: str) -> dict[str, dict[str, str]]:
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(text)
    return {name: dict(parser[name]) for name in parser.sections()}


# How each is read, and its guarded sections: keys joined by dots, with * as a wildcard.
MANIFESTS: dict[str, tuple[Callable[[str], Any], str]] = {
    "pyproject.toml": (
        tomllib.loads,
        """tool.pytest* tool.coverage tool.tox tool.nox tool.ruff tool.mypy tool.*pyright tool.ty tool.pyrefly
        tool.pylint* tool.flake8 tool.black tool.isort tool.bandit tool.importlinter tool.codespell tool.poe
        tool.taskipy tool.hatch.envs tool.pixi.tasks tool.*.scripts project.scripts project.entry-points.pytest11
        tool.poetry.plugins.pytest11""",
    ),
    "setup.cfg": (_ini, "*pytest* nosetests coverage:* tox:* testenv* flake8* pycodestyle pylint* mypy* isort aliases"),
    "Pipfile": (tomllib.loads, "scripts"),
    "package.json": (
        json.loads,
        """scripts wireit jest* vitest mocha ava tap nyc c8 tsd eslint* prettier stylelint xo standard""",
    ),
    "deno.json": (json.loads, "tasks test lint fmt exclude"),
    "composer.json": (json.loads, "scripts"),
    "Cargo.toml": (tomllib.loads, "test lints workspace.lints profile.test lib.*test lib.harness package.autotests"),
}


def is_manifest(path: str) -> bool:
    return basename(path) in MANIFESTS


def checks_differ(path: str, before: bytes, after: bytes) -> bool:
    parse, sections = MANIFESTS[basename(path)]
    try:
        old, new = (parse(content.decode("utf-8-sig")) if content else None for content in (before, after))
    except (ValueError, RecursionError, configparser.Error):
        return True  # what cannot be read cannot be cleared
    return any(_find(old, section.split(".")) != _find(new, section.split(".")) for section in sections.split())


def _find(table: Any, keys: list[str]) -> Any:
    if not keys:
        return table
    items = table.items() if isinstance(table, dict) else ()
    found = {key: _find(value, keys[1:]) for key, value in items if fnmatchcase(key, keys[0])}
    return {key: value for key, value in found.items() if value not in (None, {})}
