"""Files that are too large for a repository. Once pushed, one is in every clone for good."""

from collections.abc import Iterable

from worktrees.git import objects
from worktrees.git.command import Git

MAX_BYTES = 50 * 2**20  # where GitHub begins to warn; it refuses twice this
# Files above the first size may come to the second in one change. A runaway job's would be as large as its disk limit.
BULKY_BYTES, MAX_BULK_BYTES = 2**20, 2**30


def phrase(size: int) -> str:
    return f"is {size / 2**20:.0f} MB, over the limit of {MAX_BYTES // 2**20} MB for a file outside Git LFS"


def phrase_when_left_out(size: int) -> str:
    return f"{phrase(size)}, so it is neither committed nor saved"


def phrase_for_bulk(total: int) -> str:
    together = f"one of the large files that come to {total / 2**20:,.0f} MB together"
    return f"is {together}, over the limit of {MAX_BULK_BYTES // 2**20:,} MB, so it is neither committed nor saved"


def is_new(repository: Git, blob: str, replaced: str) -> bool:
    """A large file may be moved or changed, if the repository has it already."""
    return not among_blobs(repository, (blob, replaced))


def among_blobs(git: Git, blobs: Iterable[str]) -> dict[str, int]:
    """The size of each that is too large."""
    return {blob: size for blob, size in objects.sizes(git, blobs).items() if size > MAX_BYTES}
