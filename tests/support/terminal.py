"""The real `tendril` command, as a user at a real server runs it."""

import json
import os
import pty
import signal
import subprocess
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from tests.support.repos import Repo
from tests.support.servers import TENDRIL, Server, environment

# Scripted: no model is involved. The plan's text picks what it does.
AGENT = r"""
prompt=$(cat)
name=$(printf '%s\n' "$prompt" | sed -n 's/.*write \([a-z]*\).*/\1/p' | head -n 1)
case "$prompt" in
*'"depends_on"'*) echo '{"tasks": [{"key": "a", "title": "Please write base"},
    {"key": "b", "title": "Please write tower", "depends_on": ["a"]}]}' ;;
*'follows this JSON Schema'*)
    echo '{"title": "Drafted", "summary": "In short.", "steps": ["Step one"], "acceptance_criteria": ["It works"]}' ;;
*'write tower'*) cp base.txt tower.txt ;;
*'The answer: blue'*) echo blue > colour.txt ;;
*'ask me'*) echo 'TENDRIL-QUESTION: Which colour?' ;;
*'break it'*) echo "$TENDRIL_ATTEMPT" > broken ;;
*'loosen the config'*) echo '# loosened' >> .tendril.toml ;;
*'take your time'*) echo 'agent at work'; sleep 600 ;;
*'be hostile'*) printf '\033]0;title\007\033[2J[red]said[/red] [/x] \302\233 :smile:\n' | tee "hostile.txt" ;;
*'make it longer'*) echo longer >> "$name.txt" ;;
*) echo "writing $name"; echo done > "$name.txt" ;;
esac
"""
GATE = "test ! -e broken"


@dataclass
class User:
    server: Server
    repo: Repo

    def environment(self, env=None):
        """Only the home is given: the command must find the server and its token by itself."""
        return environment(self.server.home, {"NO_COLOR": None, "FORCE_COLOR": None, **(env or {})})

    def run(self, *args, status=0, env=None, cwd=None, stdin=""):
        done = subprocess.run(
            [TENDRIL, *map(str, args)],
            env=self.environment(env),
            cwd=cwd or self.repo.path,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=200,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def json(self, *args, **options):
        return json.loads(self.run(*args, "--json", **options).stdout)

    @contextmanager
    def started(self, *args, env=None):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "cwd": self.repo.path}
        # Tests that a shell runs in the background ignore Ctrl-C, and a command would inherit that.
        options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        with subprocess.Popen([TENDRIL, *args], env=self.environment(env), **options) as process:
            try:
                yield process
            finally:
                process.kill()

    def on_terminal(self, *args, env=None):
        return on_terminal(args, self.environment(env), self.repo.path)


def on_terminal(args, env, cwd, typed=""):
    """All that a terminal would receive."""
    ours, theirs = pty.openpty()
    env = env | {"TERM": "xterm-256color", "COLUMNS": "120"}
    received = b""
    with subprocess.Popen([TENDRIL, *args], env=env, cwd=cwd, stdin=theirs, stdout=theirs, stderr=theirs):
        os.close(theirs)
        os.write(ours, typed.encode())
        with suppress(OSError):  # how Linux says that the other end has closed
            while chunk := os.read(ours, 2**16):
                received += chunk
    os.close(ours)
    return received.decode()


def read_until(stream, words):
    seen = ""
    while words not in seen:
        line = stream.readline()
        assert line, f"{words!r} never came: {seen}"
        seen += line
    return seen
