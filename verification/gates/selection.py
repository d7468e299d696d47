"""Which gates a profile, a suite and a change call for."""

import re
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from pathlib import PurePosixPath

from pathspec import GitIgnoreSpec

from tendril.core.errors import Invalid
from worktrees.config import BUILT_IN_PROFILES, FILE_NAME, Config, Gate

Gates = dict[str, Gate]
SUITES = ("build", "lint", "unit", "visual")
NOT_PLAIN = re.compile(r"[*?/!\s]|[\[\\].*", re.DOTALL)  # in a pattern; nothing after a [ or a backslash is relied on


def matching(patterns: Iterable[str], paths: Iterable[str]) -> set[str]:
    spec, words = _compiled(tuple(patterns))
    likely = filter(words.search, paths)  # which takes a tenth of the time in a large repository
    return {path for path in likely if spec.match_file(path.replace("\n", " "))}  # its wildcards stop at a line end


@lru_cache(maxsize=256)
def _compiled(patterns: tuple[str, ...]) -> tuple[GitIgnoreSpec, re.Pattern[str]]:
    """With a search for the longest plain word of each, which a path must hold to match it."""
    words = {max(NOT_PLAIN.split(pattern), key=len) for pattern in patterns if not pattern.startswith("!")}
    return GitIgnoreSpec.from_lines(patterns), re.compile("|".join(map(re.escape, sorted(words))))


def covers(gate: Gate, path: str) -> bool:
    return bool(matching(gate.paths, [path])) if gate.paths else PurePosixPath(path).is_relative_to(gate.dir)


def builds(gates: Gates) -> Gates:
    return {name: gate for name, gate in gates.items() if gate.suite == "build"}


def with_builds(gates: Gates, names: Collection[str]) -> Gates:
    """The named gates, and the builds that they may rest on."""
    return {name: gate for name, gate in gates.items() if name in names or (names and gate.suite == "build")}


def choose_gates(config: Config, profiles: Sequence[str] = ("standard",), suite: str = "all") -> Gates:
    """The gates of these profiles, builds first. A suite asked for by name is taken whole, whatever the profile."""
    names = {name for profile in profiles for name in _profile(config, profile)}
    if suite != "all":
        names = {name for name, gate in config.gates.items() if gate.suite == suite}
        if suite in ("unit", "visual"):
            names = set(with_builds(config.gates, names))
    chosen = [(name, gate) for name, gate in config.gates.items() if name in names]
    if not chosen:
        asked = f"the profile {' or '.join(profiles)}" if suite == "all" else f"the {suite} suite"
        raise Invalid(
            "NO_GATES",
            f"No gate is configured or detected for {asked}, so nothing can be verified.",
            f"Add a [gates.NAME] table to {FILE_NAME} on the base branch; `tendril init` writes one.",
        )
    return dict(sorted(chosen, key=lambda pair: SUITES.index(pair[1].suite)))


def named(gates: Gates, names: Collection[str]) -> Gates:
    if unknown := sorted(set(names) - gates.keys()):
        raise Invalid("NO_GATES", f"There is no gate named {unknown[0]!r}.", f"Choose among: {', '.join(gates)}.")
    return with_builds(gates, names)


def needed_for(gates: Gates, changed: Sequence[str]) -> tuple[Gates, list[str]]:
    """The gates that these changed paths need, and the paths that none of them covers.

    If no gate is needed they all run, because a verdict must rest on something.
    """
    covered = {name: matching(gate.paths, changed) if gate.paths else set(changed) for name, gate in gates.items()}
    uncovered = sorted(set(changed).difference(*covered.values()))
    # A gate that spans two projects needs the builds of both.
    spanned = {path for name, gate in gates.items() if covered[name] and gate.suite != "build" for path in gate.paths}
    needed = {
        name: gate
        for name, gate in gates.items()
        if covered[name] or (gate.suite == "build" and spanned.intersection(gate.paths))
    }
    return needed or gates, uncovered


def _profile(config: Config, profile: str) -> Iterable[str]:
    match profile:
        case "standard" if profile not in config.profiles:
            return config.gates
        case "strict":
            return config.gates
        case "none":
            return ()
    if profile not in config.profiles:
        known = ", ".join(dict.fromkeys([*BUILT_IN_PROFILES, *config.profiles]))
        raise Invalid("UNKNOWN_PROFILE", f"There is no profile named {profile!r}.", f"Choose one of: {known}.")
    if unknown := [name for name in config.profiles[profile] if name not in config.gates]:
        raise Invalid(
            "BAD_CONFIG",
            f"{FILE_NAME}: profiles.{profile}: no gate named {unknown[0]!r} was detected.",
            f"The detected gates are: {', '.join(config.gates) or 'none'}.",
        )
    return config.profiles[profile]
