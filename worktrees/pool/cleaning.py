"""Finding what must be undone in a used checkout. It imports little, since it may run in a process of its own."""

import json
from pathlib import Path
from typing import NamedTuple

from worktrees import manifests
from worktrees.manifests import Manifest

Signatures = dict[str, int | None]  # None for a path that is not there


class Repairs(NamedTuple):
    to_remove: list[str]  # only the outermost
    to_check_out: Manifest
    stale: set[str]  # the paths whose signatures these repairs outdate
    keeps_setup: bool


def read_manifest(file: Path, moved: Signatures) -> tuple[Manifest, Signatures]:
    manifest, made = json.loads(file.read_bytes())
    return manifests.updated(manifest, moved), made


def find_repairs(checkout: Path, manifest_file: Path, moved: Signatures, keep_setup: bool) -> Repairs:
    expected, made = read_manifest(manifest_file, moved)
    found = manifests.scan(checkout, enter=expected)
    new = {path for path, before in made.items() if before is None}
    stale = _with_contents({path for path, mark in expected.items() if found.get(path) != mark}, expected)
    from_setup = {path for path in stale if path in made or manifests.is_within(path, new)}
    # Python compiles again what is missing, so changed bytecode is only removed.
    keeps_setup = keep_setup and all("__pycache__" in path.split("/") for path in from_setup)
    if keeps_setup:
        tracked = {path: expected[path] for path in stale - from_setup}
    else:
        stale = _with_contents(stale | made.keys(), expected)
        tracked = {path: made.get(path) or expected[path] for path in stale if not manifests.is_within(path, new)}
    unwanted = (found.keys() - expected.keys()) | (stale & found.keys())
    outermost = [path for path in unwanted if path.rpartition("/")[0] not in unwanted]
    return Repairs(outermost, tracked, stale, keeps_setup)


def _with_contents(paths: set[str], manifest: Manifest) -> set[str]:
    folders = {path for path in paths if manifests.is_folder(manifest.get(path))}
    return paths | {path for path in manifest if manifests.is_within(path, folders)} if folders else paths
