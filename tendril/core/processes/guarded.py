"""File operations inside a folder that an untrusted process can write, where any name may be a link to elsewhere."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath

from tendril.core.plain_files import open_plain

LARGEST_READ = 1024 * 1024


class GuardedFolder:
    """Follows no link below its root. Where one is in the way, it reads nothing and writes nothing."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def read(self, name: str) -> bytes | None:
        with suppress(OSError), self._parent_of(name) as (folder, leaf), open_plain(leaf, folder) as file:
            return file.read(LARGEST_READ)
        return None

    def write(self, name: str, content: bytes, mode: int = 0o600) -> None:
        with suppress(OSError), self._parent_of(name) as (folder, leaf), _replacing(folder, leaf) as draft:
            descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder)
            with os.fdopen(descriptor, "wb") as file:
                file.write(content)

    def link(self, name: str, target: Path) -> None:
        with suppress(OSError), self._parent_of(name) as (folder, leaf):
            try:
                os.symlink(target, leaf, dir_fd=folder)
            except FileExistsError:
                with _replacing(folder, leaf) as draft:
                    os.symlink(target, draft, dir_fd=folder)

    def link_each(self, name: str, source: Path) -> None:
        """Fill the folder `name` with links to what `source` holds, keeping what is there already."""
        with suppress(OSError):
            entries = [entry for entry in source.iterdir() if not entry.name.startswith(".")]
            with self._parent_of(f"{name}/*") as (folder, _):
                for entry in entries:
                    with suppress(FileExistsError):
                        os.symlink(entry, entry.name, dir_fd=folder)

    def remove(self, name: str) -> None:
        with suppress(OSError), self._parent_of(name) as (folder, leaf):
            os.unlink(leaf, dir_fd=folder)

    @contextmanager
    def _parent_of(self, name: str) -> Iterator[tuple[int, str]]:
        *parents, leaf = PurePath(name).parts
        folder = os.open(self.root, os.O_RDONLY | os.O_DIRECTORY)
        try:
            for part in parents:
                with suppress(FileExistsError):
                    os.mkdir(part, 0o700, dir_fd=folder)
                outer, folder = folder, os.open(part, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
                os.close(outer)
            yield folder, leaf
        finally:
            os.close(folder)


@contextmanager
def _replacing(folder: int, leaf: str) -> Iterator[str]:
    draft = f".tendril-{secrets.token_hex(8)}"
    try:
        yield draft
        os.replace(draft, leaf, src_dir_fd=folder, dst_dir_fd=folder)
    except OSError:
        os.unlink(draft, dir_fd=folder)
