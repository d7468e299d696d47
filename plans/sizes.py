"""How large a plan's change is. It is counted once, so that a list of plans need not read their diffs."""

import re
from typing import TypedDict

CUT = re.compile(r"\n\[(.*)\]\n\Z")  # a diff that was cut ends with a note. No line of git's starts with a bracket


class Size(TypedDict):
    files: int
    added: int
    removed: int
    is_cut: bool  # then the change is larger than these


def of(diff: str) -> Size:
    files, cut = split(diff)
    counts = [lines_in(patch) for patch in files]
    return {
        "files": len(files),
        "added": sum(added for added, _ in counts),
        "removed": sum(removed for _, removed in counts),
        "is_cut": bool(cut),
    }


def split(diff: str) -> tuple[list[str], str]:
    """The patch of each file, and the sentence that ends a diff which was cut."""
    if cut := CUT.search(diff[-200:]):
        diff = diff.removesuffix(cut[0]) + "\n"
    patches = f"\n{diff}".split("\ndiff --git ")[1:]
    return ["diff --git " + patch.removesuffix("\n") + "\n" for patch in patches], cut[1] if cut else ""


def lines_in(patch: str) -> tuple[int, int]:
    """How many one file's patch adds, and how many it removes."""
    hunks = patch.partition("\n@@ ")[2]
    return hunks.count("\n+"), hunks.count("\n-")
