"""What to grant or install, going by the output of a set-up or a gate that failed."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from itertools import islice, takewhile
from posixpath import normpath

from tendril.cli.findings import Finding, Verdict
from tendril.core.processes import environment
from tendril.plain import printable, without_colours
from worktrees.config import Config
from worktrees.manifests import folders_above
from worktrees.repositories.bases import Base
from worktrees.repositories.clones import Clone

MOST = 5  # of each kind
MOST_LEFTOVERS = 20
NOTE = "[tendril] "
LACKING = re.compile(
    r"not (set|defined|found|exist|configured)|no such|missing|required|undefined|unset|must be|KeyError|ENOENT"
    r"|can(not|'t) (open|find|read)|set the",
    re.IGNORECASE,
)
VARIABLE = re.compile(r"\b[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+\b")
FILE = re.compile(r"[\w./-]*\.\w[\w.-]*")
INSTALL = "Install {0} on Tendril's PATH, outside any virtual environment, or have `setup` install it."
NOT_IN_INDEX = "Your package index has no {0} for this machine: use an index that has it, or lock another version."
# What shells, runtimes and compilers say of something that the host or the set-up lacks.
LACKS = {
    r"\b(?:ba|da|z)?sh: (?:(?:line )?\d+: )?([\w.+-]+): (?:command )?not found": INSTALL,
    r"\bmake(?:\[\d+\])?: ([\w.+-]+): (?:No such file or directory|[Cc]ommand not found)": INSTALL,
    r"\benv: \W?([\w.+-]+)\W?: No such file or directory": INSTALL,
    r'exec: "([\w.+-]+)": executable file not found': INSTALL,
    r"bundler: command not found: (\S+)": "Add {0} to the Gemfile.",
    r"No module named '?([\w.]+)": "Have `setup` install the package that has the Python module {0}.",
    r"PluginValidationError: Plugin '([\w-]+)'": "Add `-p no:{0}` to the gate: that plug-in does not fit this pytest.",
    r"Cannot find (?:module|package) '([@\w][^']*)'": "Have `setup` install the Node package {0}.",
    r"fatal error: '?([\w./+-]+\.h\w*)'?:? (?:No such file|file not found)": "Install the library that has {0}.",
    r"Could NOT find (\w+)": "Install {0} with its development files.",
    r"""(?:required: \{ node: '|wanted: \{"node":"|Expected version:? "?)([\^~>=\d][^'"\n]*)""": (
        "Install a Node that matches {0}."
    ),
    # What pnpm, npm, Yarn, pip, uv, Cargo and Bundler say of a version that their index lacks.
    r"(\S+@\S+) could not be checked against \w+ \(version not present": NOT_IN_INDEX,
    r"No matching (?:version|distribution) found for (\S*[^\s.])": NOT_IN_INDEX,
    r"(?:404 +'|GET \S+/-/)([^'\s]+?)(?:' is not in this registry|\.tgz: Not Found)": NOT_IN_INDEX,
    r"""Couldn't find any versions for ("[^"]+" that matches "[^"]+")""": NOT_IN_INDEX,
    r"there is no version of (\S+)": NOT_IN_INDEX,
    r"failed to select a version for the requirement `([^`]+)`": NOT_IN_INDEX,
    r"Your bundle is locked to (\S+ \([^)]+\)) from": NOT_IN_INDEX,
    r"requires a different Python: \S+ not in '([^']+)'": "Install a Python that matches {0}.",
    r"requires (go >= [\d.]+|rustc [\d.]+)": "Install {0}.",
    r"(?:Could not resolve host:|getaddrinfo (?:ENOTFOUND|EAI_AGAIN)|Unknown host|lookup) ([\w-]+(?:\.[\w-]+)+)": (
        "It could not look up {0}: see that this machine reaches that host."
    ),
    r"(CMake [\d.]+) or higher is required": "Install {0} or later.",
}


def for_output(said: str, clone: Clone, base: Base) -> list[str]:
    said = without_colours(said)
    advice = _first(_closing_notes(said))
    for pattern, sentence in LACKS.items():
        advice += [sentence.format(name) for name in _first(re.findall(pattern, said))]
    complaints = "\n".join(line[:1000] for line in said.splitlines() if LACKING.search(line))
    if names := _first(_variables(complaints, base.config)):
        advice.append(f"If it needs {', '.join(names)}, set {_line('env', *base.config.env, *names)} in .tendril.toml.")
    if files := _first(_local_files(complaints, clone, base)):
        line = _line("copy", *base.config.copy_files, *files)
        advice.append(f"Only your checkout has {', '.join(files)}. If it is needed, set {line} in .tendril.toml.")
    return advice


def for_hosts(refused: list[str], config: Config, *, matters: bool) -> Finding:
    detail = f"The sandbox refused connections to {', '.join(refused)}."
    fix = f"To allow them, set {_line('hosts', *config.sandbox.hosts, *refused)} under [sandbox] in .tendril.toml."
    if matters:
        return Finding("hosts", Verdict.FAIL, detail, fix)
    return Finding("hosts", Verdict.WARN, f"{detail} The gates passed without them.", fix)


def for_leftovers(paths: Iterable[str], tracked: Iterable[str]) -> Finding:
    shared = {folder for path in tracked for folder in folders_above(path)}

    def place(path: str) -> str:
        return min((f"/{folder}/" for folder in folders_above(path) if folder not in shared), default=f"/{path}")

    places = [printable(name) for name in sorted(set(map(place, paths)))]
    detail = "The gates leave files that git does not ignore, so an agent that runs them would commit those."
    more = f", and {len(places) - MOST_LEFTOVERS} more" if len(places) > MOST_LEFTOVERS else ""
    return Finding("ignore", Verdict.WARN, detail, f"Add to .gitignore: {' '.join(places[:MOST_LEFTOVERS])}{more}")


def _closing_notes(said: str) -> list[str]:
    """What the sandbox adds once a command has ended. A note further up only marks a cut in the output."""
    notes = takewhile(lambda line: line.startswith(NOTE), reversed(said.rstrip().split("\n")))
    return [note.removeprefix(NOTE) for note in notes][::-1]


def _variables(complaints: str, config: Config) -> Iterator[str]:
    """Those that the user's shell has, or that the output calls variables, and that the command did not get."""
    given = {*config.env, *environment.inherited()}
    for line in complaints.splitlines():
        is_about_variables = re.search(r"environment variable|env var|KeyError|parameter not set", line, re.IGNORECASE)
        for name in VARIABLE.findall(line):
            if (name in os.environ or is_about_variables) and name not in given and not name.startswith("TENDRIL_"):
                yield name


def _local_files(complaints: str, clone: Clone, base: Base) -> Iterator[str]:
    """Files in the user's checkout that are in no commit. The output may name them by their place in the trial's."""
    known = {*clone.files(base.commit), *base.config.copy_files}
    for word in islice(FILE.findall(complaints), 500):
        parts = normpath(word.rstrip(".")).split("/")
        endings = ("/".join(parts[start:]) for start in range(len(parts)) if parts[start] and ".." not in parts[start:])
        name = next((name for name in endings if os.path.isfile(clone.path / name)), None)  # noqa: PTH113 - any length
        if name and name not in known and not re.search(r"(^|/)(\.git|\.venv|node_modules|\.tendril\.toml)(/|$)", name):
            yield name


def _first(items: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(items))[:MOST]


def _line(key: str, *values: str) -> str:
    return f"`{key} = {json.dumps(list(dict.fromkeys(values)), ensure_ascii=False)}`"
