"""The files that gates run, as opposed to those that they examine: `sh check.sh app.py` runs only check.sh.

Commands are followed through shell scripts, make targets and package.json scripts, all as the base has them.
"""

import json
import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import dropwhile, groupby, pairwise
from posixpath import basename, dirname, join, normpath

from worktrees.config import Config
from worktrees.detection.recipes import JUSTFILES, MAKEFILES

MAX_SCRIPTS = 200
MAX_SCRIPT_BYTES = 200_000
SHELLS = re.compile(r"(ba|da|z|k)?sh|source|\.")
INTERPRETERS = re.compile(r"python[\d.]*|\$\W?PYTHON\w*|coverage|node|bun|deno|tsx|ts-node|ruby|perl|php|lua|go|bats")
# Words that come before the real program: keywords, wrappers with their options, and variable settings.
PRELUDE = re.compile(
    r"if|then|else|elif|do|while|until|!|\{|env|exec|time|timeout|nice|nohup|command|xvfb-run|cross-env|npx|run"
    r"|uv|poetry|pipenv|pdm|bundle|-.*|\d+[smh]?|\w+=.*"
)
TASK_FILES = {
    "just": JUSTFILES,
    "task": ("Taskfile.yml", "Taskfile.yaml"),
    "rake": ("Rakefile",),
    "invoke": ("tasks.py",),
    "mvn": ("pom.xml",),
    "mvnw": ("pom.xml",),
    "gradle": ("build.gradle", "build.gradle.kts"),
    "gradlew": ("build.gradle", "build.gradle.kts"),
}
MAKE_RULE = re.compile(r"^([^\s:=#][^:=#\n]*)::?(?!=)([^\n;]*);?(.*(?:\n+\t.*)*)", re.MULTILINE)
MAKE_INCLUDE = re.compile(r"^-?include +(.+)", re.MULTILINE)
VARIABLE_FOLDER = re.compile(r".*\$[^/]*/")  # as in "$(dirname "$0")/more.sh"


def run_by_gates(config: Config, read: Callable[[str], bytes | None]) -> set[str]:
    """Paths are listed whether or not the base has them: a new pytest.py would answer `python -m pytest`."""
    follower = _Follower(read)
    follower.shell(config.setup or "", {""})
    for gate in config.gates.values():
        follower.shell(gate.run or gate.serve, {gate.dir})
    return follower.found


def run_by_command(command: str, read: Callable[[str], bytes | None]) -> set[str]:
    follower = _Follower(read)
    follower.shell(command, {""})
    return follower.found


def _commands(text: str) -> Iterator[list[str]]:
    for line in text.replace("\\\n", " ").splitlines():
        lexer = shlex.shlex(re.sub(r"\$\([^()]*\)(?=/)", "$FOLDER", line), posix=True, punctuation_chars="();&|")
        lexer.whitespace_split = True
        try:
            words = list(lexer)
        except ValueError:  # a quotation that goes on in the next line
            words = line.split()
        for is_separator, command in groupby(words, lambda word: bool(word) and not word.strip("();&|")):
            if not is_separator and (command_words := list(dropwhile(PRELUDE.fullmatch, command))):
                yield command_words


def _values(arguments: list[str], *options: str) -> list[str]:
    words = [part for word in arguments for part in (word.split("=", 1) if word.startswith("--") else [word])]
    return [value for option, value in pairwise(words) if option in options]


def _places(folders: set[str], *names: str) -> set[str]:
    paths = {normpath(join(folder, VARIABLE_FOLDER.sub("", name))) for folder in folders for name in names}
    return {path for path in paths if not path.startswith(("/", "../"))}


class _Follower:
    """`folders` are all the places where a command might be running; one too many only protects an unused name."""

    def __init__(self, read: Callable[[str], bytes | None]) -> None:
        self.found: set[str] = set()
        self._read = read
        self._followed: set[tuple[str, str]] = set()

    def shell(self, text: str, folders: set[str]) -> None:
        start = folders
        for program, *arguments in _commands(text):
            name = basename(program).partition("@")[0]  # as in `npx pnpm@9 test`
            if "/" in program:
                self._script(program, folders)
            if name == "cd":
                folders = start | _places(start, *arguments[:1]) | _places({max(folders, key=len)}, *arguments[:1])
            elif SHELLS.fullmatch(name):
                self._shell_call(arguments, folders)
            elif name in ("make", "gmake", "$MAKE"):
                self._make(arguments, _places(folders, *_values(arguments, "-C", "--directory")) or folders)
            elif name in ("npm", "pnpm", "yarn", "bun", "run-s", "run-p", "npm-run-all"):
                self._npm(arguments, _places(folders, *_values(arguments, "--prefix", "--dir", "--cwd")) or folders)
            if INTERPRETERS.fullmatch(name):
                self._interpreter_call(arguments, folders)
            self.found |= _places(folders, *TASK_FILES.get(name, ()))

    def _open(self, path: str, part: str = "") -> str:
        """The file's text, the first time that this part of it is asked for."""
        if (path, part) in self._followed or len(self._followed) >= MAX_SCRIPTS:
            return ""
        self._followed.add((path, part))
        return (self._read(path) or b"")[:MAX_SCRIPT_BYTES].decode("utf-8-sig", errors="replace").replace("\r", "")

    def _script(self, name: str, folders: set[str]) -> None:
        for path in _places(folders, name):
            self.found.add(path)
            text = self._open(path)
            if len(text.split()) == 1 and not text.endswith("\n"):  # a link holds only its target
                self._script(text, {dirname(path)})
            elif not text.startswith("#!") or re.search(r"sh\b", text.partition("\n")[0]):
                self.shell(text, folders | {dirname(path)})

    def _shell_call(self, arguments: list[str], folders: set[str]) -> None:
        first = next((word for word in arguments if not word.startswith("-") and word != "pipefail"), None)
        if first and any(re.fullmatch(r"-\w*c", word) for word in arguments[: arguments.index(first)]):
            self.shell(first, folders)
        elif first:
            self._script(first, folders)

    def _interpreter_call(self, arguments: list[str], folders: set[str]) -> None:
        for word, following in pairwise([*arguments, ""]):
            if word in ("-c", "-e", "-p", "--test", "--check", "test", "vet", "build"):
                return  # what follows is code, or what is being examined
            if word == "-m":
                module = following.replace(".", "/")
                self.found |= _places(folders, f"{module}.py", f"{module}/__main__.py")
                if module == "coverage":
                    self._interpreter_call(arguments[arguments.index(following) + 1 :], folders)
                return
            if not word.startswith("-") and ("." in word or "/" in word):
                self.found |= _places(folders, word)
                return

    def _make(self, arguments: list[str], folders: set[str]) -> None:
        for path in _places(folders, *(_values(arguments, "-f", "--file") or MAKEFILES)):
            self.found.add(path)
            text = self._open(path, " ".join(arguments)).replace("\\\n", " ")
            self.found |= _places(folders, *" ".join(MAKE_INCLUDE.findall(text)).split())
            rules = [(targets.split(), needs, recipe) for targets, needs, recipe in MAKE_RULE.findall(text)]
            targets = [target for names, _, _ in rules for target in names if not target.startswith(".")]
            wanted = [word for word in arguments if word in targets] or targets[:1]
            for target in wanted:  # it grows as prerequisites are found
                for _, needs, recipe in (rule for rule in rules if target in rule[0]):
                    wanted += [need for need in needs.split() if need in targets and need not in wanted]
                    self.shell(re.sub(r"\$\((\w+)\)", r"$\1", re.sub(r"(?m)^\t[@+-]*", "", recipe)), folders)

    def _npm(self, arguments: list[str], folders: set[str]) -> None:
        """package.json itself is a manifest, of which only some sections are protected."""
        for path in _places(folders, "package.json"):
            with suppress(ValueError, TypeError, AttributeError, RecursionError):
                scripts = json.loads(self._open(path, " ".join(arguments))).get("scripts", {})
                for name in (stage + word for word in arguments for stage in ("pre", "", "post")):
                    self.shell(scripts.get(name, ""), {dirname(path)})
