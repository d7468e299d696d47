"""Real git repositories for tests."""

import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tests.support import scratch

IDENTITY = ("-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "protocol.file.allow=always")


@dataclass
class Repo:
    path: Path

    def git(self, *args):
        done = subprocess.run(["git", *IDENTITY, *map(str, args)], cwd=self.path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def write(self, files):
        """Write each file; None deletes it."""
        for name, content in files.items():
            path = self.path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                path.unlink()
            else:
                path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def commit(self, files, message="Change files"):
        self.write(files)
        self.git("add", "--all", "--", *files)
        self.git("commit", "--allow-empty", "-m", message)
        return self.head()

    def head(self, ref="HEAD"):
        return self.git("rev-parse", ref)

    def show(self, ref, name):
        return self.git("show", f"{ref}:{name}")

    def every_object(self):
        """The content of all that it stores, reachable or not."""
        return subprocess.check_output(["git", "cat-file", "--batch-all-objects", "--batch"], cwd=self.path)

    def files(self, ref="HEAD"):
        return self.git("ls-tree", "-r", "--name-only", ref).splitlines()


def make_repo(path, files=None, branch="main"):
    """A repository with one commit. Many tests ask for the same one, and a copy is quicker than git."""
    shutil.copytree(_template(tuple((files or {"README.md": "A project.\n"}).items()), branch), path)
    return Repo(path)


@cache
def _template(files, branch):
    repo = Repo(Path(tempfile.mkdtemp(prefix="template-", dir=scratch.folder())))
    repo.path.chmod(0o755)
    repo.git("init", "--template=", "-b", branch)  # without the sample hooks
    for name in ("hooks", "info"):
        (repo.path / ".git" / name).mkdir()
    repo.commit(dict(files), "Start")
    return repo.path
