"""Which text may name a branch."""

import re

from tendril.core.errors import Invalid

ORIGIN = "origin"
OWN_PREFIX = "tendril/"
MAX_BRANCH_BYTES = 240  # a ref is a file, and needs room for ".lock"

# The rules of `git check-ref-format --branch`, without starting a process for each name.
_FORBIDDEN = re.compile(
    r"^[-/] | [/.]\Z | (^|/)\. | \.lock(/|\Z) | \.\. | // | @\{ | ^(@|HEAD)\Z | [\x00-\x20\x7f~^:?*\[\\\ud800-\udfff]",
    re.VERBOSE,
)


def is_branch_name(text: str) -> bool:
    return not _FORBIDDEN.search(text) and 0 < len(text.encode()) <= MAX_BRANCH_BYTES


def checked(name: str) -> str:
    if not is_branch_name(name):
        hint = "Use a name that `git check-ref-format --branch` accepts, of at most 240 bytes."
        raise Invalid("BAD_BRANCH", f"{name[:300]!r} is not a valid branch name.", hint)
    return name
