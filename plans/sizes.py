"""How large a plan's change is. It is counted once, so that a list of plans need not read their diffs."""

import re
from typing import TypedDict

CUT = re.compile(r"\n\[(The rest is cut.*)\]\n\Z")  # how a diff that was too large to keep ends


class Size(TypedDict):
    files: int
    added: int
    removed: int
    is_cut: bool  # then the change is larger than these


def of(diff: str) -> Size:
    hunks = [patch.partition("\n@@ ")[2] for patch in f"\n{diff}".split("\ndiff --git ")[1:]]
    return {
        "files": len(hunks),
        "added": sum(text.count("\n+") for text in hunks),
        "removed": sum(text.count("\n-") for text in hunks),
        "is_cut": bool(CUT.search(diff[-200:])),
    }
