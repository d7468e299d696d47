"""The one place that starts git: without hooks or prompts, with a deadline, and never on a guessed repository."""

import os
import re
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any, BinaryIO, NamedTuple, cast

from worktrees.errors import GitError
from worktrees.git import deadlines, stale_locks

TIMEOUT_SECONDS = 900
GITLINK, SYMLINK = "160000", "120000"  # modes in a tree
PATHS_PER_CALL = 500

ALWAYS = {
    "core.hooksPath": os.devnull,  # even the user's own hooks may be scripts in a tree that an agent edited
    "core.fsmonitor": "false",
    "core.quotePath": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
    "submodule.recurse": "false",
}
NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    "GIT_EDITOR": "true",
}
# Set when Tendril is started from a git hook or alias; they would aim every call at that repository.
INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_NAMESPACE")
_LOGIN_IN_URL = re.compile(r"(?<=://)[^/\s]*@")

Argument = str | Path


class Reply(NamedTuple):
    status: int
    output: bytes
    message: str


@dataclass(frozen=True)
class Git:
    """Git, aimed at one repository. `git_dir` is always ours to trust; `folder` need not be."""

    folder: Path
    git_dir: Path | None = None
    config: Mapping[str, str] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict, repr=False)

    def at(self, work_tree: Path, git_dir: Path) -> "Git":
        return replace(self, folder=work_tree, git_dir=git_dir).with_env(GIT_WORK_TREE=work_tree)

    def with_config(self, config: Mapping[str, str]) -> "Git":
        return replace(self, config={**self.config, **config})

    def with_env(self, **env: Argument) -> "Git":
        return replace(self, env={**self.env, **{name: str(value) for name, value in env.items()}})

    def text(self, *args: Argument, stdin: bytes | IO[bytes] = b"") -> str:
        return os.fsdecode(self.run(*args, stdin=stdin)).strip()

    def fields(self, *args: Argument, stdin: bytes = b"") -> list[str]:
        """The output of a command that was given `-z`."""
        return os.fsdecode(self.run(*args, stdin=stdin)).split("\0")[:-1]

    def run(self, *args: Argument, stdin: bytes | IO[bytes] = b"", limit: int | None = None) -> bytes:
        reply = self.attempt(*args, stdin=stdin, limit=limit)
        if reply.status:
            raise GitError(str(args[0]), reply.message)
        return reply.output

    def ask(self, *args: Argument) -> str | None:
        """For commands whose exit status 1 means "no" or "none"."""
        reply = self.attempt(*args)
        if reply.status not in (0, 1):
            raise GitError(str(args[0]), reply.message)
        return None if reply.status else os.fsdecode(reply.output).strip()

    def attempt(self, *args: Argument, stdin: bytes | IO[bytes] = b"", limit: int | None = None) -> Reply:
        """Run git, whatever its exit status. With `limit`, stop it after that many bytes of output."""
        import git  # slow to import, and many processes never need it

        if not os.access(self.folder, os.X_OK):  # GitPython would run in the current folder instead
            raise GitError(str(args[0]), f"the folder {self.folder} is missing")
        for name in INHERITED:
            os.environ.pop(name, None)
        options = [word for key, value in {**ALWAYS, **self.config}.items() for word in ("-c", f"{key}={value}")]
        if self.git_dir:
            options.append(f"--git-dir={self.git_dir}")
        piped = stdin if isinstance(stdin, bytes) else None
        # GitPython ends the process when this handle is dropped.
        handle: Any = git.Git(self.folder).execute(
            ["git", *options, *map(str, args)],
            istream=subprocess.PIPE if piped else cast(BinaryIO, stdin),
            env={**NO_PROMPTS, **self.env},
            as_process=True,
            start_new_session=True,  # without a terminal, ssh cannot prompt either
        )
        process: subprocess.Popen[bytes] = handle.proc
        with deadlines.hold_to(TIMEOUT_SECONDS, process):
            if limit is None:
                output, errors = process.communicate(piped or None)
            else:
                assert process.stdout
                if len(output := process.stdout.read(limit)) == limit:
                    deadlines.end(process)
                    return Reply(0, output, "")
                errors = process.communicate()[1]
        message = without_logins(errors[-4000:].decode(errors="replace").replace("\0", "")).strip()
        if process.returncode < 0:
            message = f"it was interrupted, or took longer than {TIMEOUT_SECONDS} s. {message}"
        if process.returncode and self.git_dir and stale_locks.clear(self.git_dir, message) and piped is not None:
            return self.attempt(*args, stdin=stdin, limit=limit)
        return Reply(process.returncode, output, message)

    def commit_id(self, revision: str) -> str | None:
        reply = self.attempt("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
        found = reply.output.decode(errors="replace").strip()
        return found if reply.status == 0 and found.isalnum() else None

    def settings(self, *source: Argument) -> dict[str, str]:
        """Every config value, or those of one `--file` or `--blob`."""
        entries = (entry.partition("\n") for entry in self.fields("config", *source, "--list", "-z"))
        return {key: value if separator else "true" for key, separator, value in entries}


def nul_separated(items: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(item) + b"\0" for item in items)


def without_logins(text: str) -> str:
    return _LOGIN_IN_URL.sub("", text)
