"""A scripted agent (no model is involved) and a gate for scenarios in which many changes meet."""

import subprocess

from tests.support.repos import Repo

# It runs the prompt's lines that start with "$ ". They find the whole prompt in the file $PROMPT.
AGENT = """PROMPT=$TMPDIR/prompt; cat > "$PROMPT"; eval "$(sed -n 's/^\\$ //p' "$PROMPT")" """
# The file `broken` fails it, and so does `left-X` beside `right-X`.
GATE = (
    'if [ -e broken ]; then echo "found the file broken"; exit 1; fi; for left in left-*; do '
    'if [ -e "right-${left#left-}" ]; then echo "$left and its partner clash"; exit 1; fi; done'
)


def script(*lines):
    return "\n".join(f"$ {line}" for line in lines)


def share(repo, folder):
    """Give the repository a bare `origin`. Return that, and a teammate's clone of it."""
    origin, teammate = Repo(folder / "origin.git"), Repo(folder / "teammate")
    repo.git("clone", "--bare", repo.path, origin.path)
    origin.git("config", "core.logAllRefUpdates", "always")
    repo.git("remote", "add", "origin", origin.path)
    repo.git("clone", origin.path, teammate.path)
    return origin, teammate


def push(teammate, files=None):
    """Commit the files and push main, however often somebody else gets there first."""
    if files:
        teammate.commit(files, "A teammate's change")
    while True:
        teammate.git("pull", "--rebase", "origin", "main")
        if not subprocess.run(["git", "push", "origin", "main"], cwd=teammate.path, capture_output=True).returncode:
            return teammate.head()


def trailers(repo, key, ref="main"):
    """The trailer's values, oldest first."""
    return repo.git("log", "--reverse", f"--format=%(trailers:key={key},valueonly)", ref).split()
