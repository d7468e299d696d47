"""Reading .tendril.toml from a commit, or from a checkout."""

from functools import lru_cache
from pathlib import Path

from worktrees.config import FILE_NAME, MAX_BYTES, Config, bad_config, parse
from worktrees.git.command import Git


@lru_cache(maxsize=64)
def committed(common_dir: Path, commit: str) -> Config | None:
    # Unlike `cat-file blob`, this tells a missing file from a failure, which must not pass for "no config".
    request = f"{commit}:{FILE_NAME}\n".encode()
    reply = Git(common_dir, common_dir).run("cat-file", "--batch", "--follow-symlinks", stdin=request)
    header, _, content = reply.partition(b"\n")
    if header.endswith(b" missing"):
        return None
    if b" blob " not in header:
        raise bad_config("it must be a file, or a link to one in the repository")
    return parse(content[:-1])


def uncommitted(checkout: Path) -> Config | None:
    path = checkout / FILE_NAME
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return parse(file.read(MAX_BYTES + 1))
