"""`copy`: files that each checkout needs, but that are in no commit."""

import hashlib
import shutil
from collections.abc import Iterable
from pathlib import Path

from tendril.core import masking, processes
from worktrees import disk
from worktrees.config import Config
from worktrees.errors import SetupFailed
from worktrees.repositories.clones import Clone

MAX_FILES = 10_000


def folder(clone: Clone) -> Path:
    """Where they come from: the user's checkout or, where there is none, a folder that the operator fills."""
    return clone.copy_folder if clone.is_bare else clone.path


def find(clone: Clone, config: Config) -> dict[str, Path]:
    """Each file's path in a checkout, and its source. An entry names a file, a folder or a pattern."""
    root, found = folder(clone).resolve(), {}
    for entry in config.copy_files:
        for match in _matches(root, entry):
            for source in match.rglob("*") if match.is_dir() else [match]:
                name = source.relative_to(root)
                if ".git" in name.parts or not source.is_file():
                    continue
                if not source.resolve().is_relative_to(root):
                    raise SetupFailed(f"copy: {name} is a link that leads out of {root}. Put the file itself there.")
                found[str(name)] = source
                if len(found) > MAX_FILES:
                    raise SetupFailed(f"copy: it names more than {MAX_FILES} files. Have `setup` make them instead.")
    return found


def absent(clone: Clone, config: Config) -> list[str]:
    return [entry for entry in config.copy_files if not _matches(folder(clone), entry)]


def digest(clone: Clone, config: Config) -> str:
    """Changes whenever what a checkout would be given does."""
    return disk.short_hash(sorted((name, _content_hash(source)) for name, source in find(clone, config).items()))


def secrets(clone: Clone, config: Config) -> tuple[str, ...]:
    """The secret values that a checkout is given, in files and in `env`."""
    return (*secrets_in(find(clone, config).values()), *masking.secrets_among(config.variables().items()))


def all_secrets(clone: Clone, config: Config) -> tuple[str, ...]:
    """Those, and the ones that every command could see: index passwords, registry tokens and Tendril's own."""
    return (*secrets(clone, config), *processes.known_secrets())


def secrets_in(files: Iterable[Path]) -> list[str]:
    return [secret for file in files for secret in masking.secrets_in(file)]


def place(files: dict[str, Path], checkout: Path) -> None:
    for name, source in files.items():
        target = checkout / name
        if target.parent.resolve() != checkout.resolve() / Path(name).parent:
            raise SetupFailed(f"copy: {name} would be written through a link that the commit holds.")
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            target.unlink(missing_ok=True)
            shutil.copy(source, target)
        except OSError as error:
            raise SetupFailed(f"copy: {name} cannot be put in the checkout: {error.strerror}.") from None


def _matches(root: Path, entry: str) -> list[Path]:
    try:
        return [root / entry] if (root / entry).exists() else sorted(root.glob(entry))
    except (ValueError, OSError) as error:
        raise SetupFailed(f"copy: {entry} cannot be read: {error}.") from None


def _content_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
