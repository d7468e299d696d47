"""The `test` target of a Makefile, or the `test` recipe of a justfile."""

import re
from collections.abc import Iterator

from worktrees.config import Gate
from worktrees.detection.projects import Folder, Project

MAKEFILES = ("GNUmakefile", "makefile", "Makefile")  # in the order in which make looks for them
JUSTFILES = ("justfile", "Justfile", ".justfile")
TARGETS = ("test", "tests", "check")
MAKE_RULE = re.compile(r"^([^\s:=#][^:=#\n]*)::?(?![:=])([^=\n]*?(?:[;#].*)?)\r?$", re.MULTILINE)
# Its parameters must be optional: `*args`, or with a default.
JUST_RECIPE = re.compile(
    r"""^(?:@?test(?: +(?:\*\$?[\w-]+|[+*]?\$?[\w-]+ *= *(?:"[^"\n]*"|'[^'\n]*'|\w+)))* *:(?!=)|alias +test *:=)""",
    re.MULTILINE,
)


def projects(top: Folder) -> Iterator[Project]:
    for folder in top.with_any(*MAKEFILES, *JUSTFILES):
        if JUST_RECIPE.search(folder.text(*JUSTFILES)):
            yield Project("just", folder, "", {"tests": Gate(run="just test")}, "")
        elif command := _make_command(folder):
            yield Project("make", folder, "", {"tests": Gate(run=command)}, "")


def _make_command(folder: Folder) -> str:
    text = folder.text(*list(filter(folder.has, MAKEFILES))[:1])
    rules = [(targets.split(), needs.split()) for targets, needs in MAKE_RULE.findall(re.sub(r"\\\r?\n", " ", text))]
    target = next((name for name in TARGETS if any(name in targets for targets, _ in rules)), None)
    if not target:
        return ""
    is_phony = any(".PHONY" in targets and target in needs for targets, needs in rules)
    is_path = any(name.partition("/")[0] == target for name in folder.files())
    # To make, a folder of the target's name would mean that there is nothing to do.
    return f"make --always-make {target}" if is_path and not is_phony else f"make {target}"
