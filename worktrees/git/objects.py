"""Asking one git process about many objects, by their ids."""

from collections.abc import Collection, Iterable, Iterator
from io import BytesIO

from worktrees.git.command import Git


def contents(git: Git, ids: Collection[str]) -> Iterator[bytes]:
    """In the same order. The repository must have them all."""
    reply = BytesIO(git.run("cat-file", "--batch", stdin="\n".join(ids).encode()))
    for _ in ids:
        _, _, size = reply.readline().split()
        yield reply.read(int(size))
        reply.readline()


def sizes(git: Git, ids: Iterable[str]) -> dict[str, int]:
    """Of those that the repository has, in the same order. A diff's id of zeros stands for none."""
    names = "\n".join(dict.fromkeys(name for name in ids if name.strip("0")))
    if not names:
        return {}
    lines = git.text("cat-file", "--batch-check=%(objectname) %(objectsize)", stdin=names.encode()).splitlines()
    return {name: int(size) for name, size in map(str.split, lines) if size != "missing"}
