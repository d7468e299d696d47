"""Replay a repository's last commits as one chain of tasks, with nobody there, and say how far the night gets.

The agent is a script that applies each author's patch: no model is involved.
"""

import argparse
import shlex
import signal
import subprocess
import time
import tomllib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import tomlkit

from benchmarks.stage import Json, Stage, until
from tendril import plain
from tests.support.repos import Repo
from tests.support.servers import Server

CONFIG = ".tendril.toml"
MOST_COMMITS = 1000  # the highest `stack`
NOT_FOR_A_REPLAY = ("name", "base", "remote", "review", "intake", "schedules")
PAGE = 200
QUIET_SECONDS = 5
PASSES_BY_ITSELF = ("WORKER", "QUEUE", "TESTING", "RETRY", "CONFLICT")
VERIFIED = ("held", "queued", "merged")


@dataclass
class Commit:
    id: str
    subject: str
    is_empty: bool = False
    plan: Json | None = None
    is_green_upstream: bool = True

    @property
    def is_verified(self) -> bool:
        return self.plan is not None and self.plan["standing"] in VERIFIED

    @property
    def needs_a_person(self) -> bool:
        return bool(self.plan and self.plan["waiting"] and self.plan["waiting"]["code"] != "PARENT")

    @property
    def causes(self) -> list[str]:
        assert self.plan
        return sorted({finding["kind"] for finding in self.plan["findings"]}) or [self.plan["waiting"]["code"]]


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks replay", description=__doc__)
    parser.add_argument("path", type=Path, help="a local git repository; it is only read")
    parser.add_argument("--commits", type=int, default=20, help="how many, along first parents (default: 20)")
    parser.add_argument("--tip", default="HEAD", help="the last of them (default: HEAD)")
    options = parser.parse_args(arguments)
    if not 1 <= options.commits <= MOST_COMMITS:
        parser.error(f"--commits must be from 1 to {MOST_COMMITS}")
    source = Repo(options.path.expanduser().resolve())
    try:
        history = first_parents(source, options.tip, options.commits + 1)
        config = own_config(source, history[-1])
    except subprocess.CalledProcessError as error:
        parser.error(f"cannot read {options.tip} in {source.path}: {error.stderr.decode(errors='replace').strip()}")
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        parser.error(f"its {CONFIG} cannot be read: {error}")
    if len(history) == 1:
        parser.error(f"{options.tip} is the first commit, so there is nothing to start from")

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that its server is stopped
    print(f"Replaying {plain.counted(len(history) - 1, 'commit')} of {source.path.name}.\n", flush=True)
    with TemporaryDirectory(prefix="tendril-replay-") as scratch, Stage(Path(scratch).resolve(), False, None) as stage:
        print(*report(Replay(stage, source, history, config).run()), sep="\n", flush=True)


def read(repo: Repo, *arguments: str) -> bytes:
    """As bytes, since patches and old messages are in any encoding."""
    return subprocess.run(["git", "-C", repo.path, *arguments], capture_output=True, check=True).stdout


def first_parents(source: Repo, tip: str, count: int) -> list[str]:
    """Oldest first. A merge then stands for all that it brought in."""
    last = read(source, "rev-parse", "--verify", "--end-of-options", f"{tip}^{{commit}}").decode().strip()
    return read(source, "rev-list", "--first-parent", "--reverse", f"--max-count={count}", last, "--").decode().split()


def own_config(source: Repo, tip: str) -> Json:
    """The checkout's, committed or not, or else the tip's. Without either, Tendril detects the gates."""
    if (source.path / CONFIG).is_file():
        return tomllib.loads((source.path / CONFIG).read_text())
    if read(source, "ls-tree", "--full-tree", tip, CONFIG):
        return tomllib.loads(read(source, "cat-file", "blob", f"{tip}:{CONFIG}").decode())
    return {}


class Replay:
    def __init__(self, stage: Stage, source: Repo, history: list[str], config: Json) -> None:
        self.history, self.patches, self.repo = history, stage.folder / "patches", Repo(stage.folder / "project")
        self.patches.mkdir()
        self.repo.path.mkdir()
        self.repo.git("init", "-b", "main", f"--object-format={source.git('rev-parse', '--show-object-format')}")
        top = source.git("rev-parse", "--path-format=absolute", "--git-common-dir")
        self.repo.git("fetch", "--update-shallow", top, history[-1], "refs/tags/*:refs/tags/*")
        self.repo.git("reset", "--hard", history[0])
        self.config = self._unattended(config)
        self.repo.write({CONFIG: tomlkit.dumps(self.config)})
        self.repo.git("add", "--force", CONFIG)
        self.repo.git("commit", "-m", "Configure the replay")
        self.server: Server = stage.serve(self.repo)

    def run(self) -> list[Commit]:
        commits, before = [], []
        for parent, name in zip(self.history, self.history[1:], strict=False):
            subject = read(self.repo, "log", "-1", "--no-show-signature", "--format=%s", name).decode(errors="replace")
            instruction = self._instruction(parent, name)
            commits.append(commit := Commit(name, plain.line(subject, 60), is_empty=not instruction))
            if instruction:
                task = {"id": name, "title": commit.subject or name, "description": instruction, "dependencies": before}
                self.server.client.post("/tasks", json=task | {"status": "pending", "assignee": "tendril"})
                before = [name]
        self._wait_for_the_morning()
        plans = {plan["task"]: plan for plan in self._plans()}
        for commit in commits:
            commit.plan = plans.get(commit.id)
        # From here on nothing may land, or the next commit would be judged with more than its own files.
        self.repo.commit({CONFIG: tomlkit.dumps(self.config | {"land": "review"})}, "Land nothing more")
        for commit in commits:
            if not (commit.is_empty or commit.is_verified):
                commit.is_green_upstream = self._passes_as_it_is(commit)
        return commits

    def _unattended(self, config: Json) -> Json:
        """Its own set-up, gates and protection. One attempt, since a script repairs nothing."""
        patch = f"{shlex.quote(str(self.patches))}/$(sed -n 's/^Apply the patch //p' | head -n 1)"
        agent = {"command": ["sh", "-c", f"git apply --index --whitespace=nowarn {patch}"]}
        sandbox = config.get("sandbox", {})
        ours = {"agent": "scripted", "agents": {"scripted": agent}, "attempts": 1, "land": "merge"}
        ours["stack"] = max(len(self.history) - 1, 20)
        ours["sandbox"] = sandbox | {"read": [*sandbox.get("read", []), str(self.patches)]}
        return {key: value for key, value in config.items() if key not in NOT_FOR_A_REPLAY} | ours

    def _instruction(self, old: str, new: str) -> str:
        """Save the patch between the two, and return what tells the agent to apply it. Empty if there is no change."""
        patch = read(self.repo, "diff-tree", "-p", "--binary", old, new, "--", f":(exclude){CONFIG}")
        (self.patches / f"{old}-{new}").write_bytes(patch)
        return f"Apply the patch {old}-{new}" if patch else ""

    def _wait_for_the_morning(self) -> None:
        moved_at = time.monotonic()
        while time.monotonic() - moved_at < QUIET_SECONDS:
            time.sleep(1)
            if any(map(is_moving, self._plans())):
                moved_at = time.monotonic()

    def _plans(self) -> Iterator[Json]:
        for offset in range(0, len(self.history), PAGE):
            yield from self.server.client.get("/api/v1/plans", params={"limit": PAGE, "offset": offset}).json()

    def _passes_as_it_is(self, commit: Commit) -> bool:
        """Judge the author's own files by the same gates, as a plan that rests on no other."""
        client = self.server.client
        instruction = self._instruction(self.repo.head("main"), commit.id)
        if not instruction:
            return True  # they are the base's
        plan = client.post("/api/v1/plans", json={"title": "As upstream", "description": instruction}).headers[
            "Location"
        ]
        client.post(f"{plan}/approve")
        client.post(f"{plan}/run")
        until(lambda: not is_moving(client.get(plan).json()), every=1)
        return bool((client.get(plan).json()["verification"] or {}).get("success"))


def is_moving(plan: Json) -> bool:
    return plan["standing"] != "merged" and (not plan["waiting"] or plan["waiting"]["code"] in PASSES_BY_ITSELF)


def report(commits: list[Commit]) -> Iterator[str]:
    yield "| Commit | By morning | Why |\n| --- | --- | --- |"
    for commit in commits:
        cells = (f"{commit.id[:8]} {commit.subject}", outcome(commit), plain.line(why(commit), 400))
        yield "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"
    changes = [commit for commit in commits if not commit.is_empty]
    green = [commit for commit in changes if commit.is_green_upstream]
    waiting = [commit for commit in changes if commit.needs_a_person]
    causes = Counter(" and ".join(commit.causes) for commit in waiting)
    yield f"\nGreen upstream: {len(green)} of {len(changes)}"
    yield f"Verified by morning: {sum(commit.is_verified for commit in green)} of those {len(green)}"
    yield f"Landed: {sum(outcome(commit) == 'landed' for commit in changes)}"
    yield f"Need a person: {len(waiting)}"
    yield from (f"  {count} for {cause}" for cause, count in causes.most_common())


def outcome(commit: Commit) -> str:
    if commit.is_empty:
        return "left out"
    if not commit.is_verified:
        upstream = "green" if commit.is_green_upstream else "red"
        return f"{'not verified' if commit.plan else 'never started'}; {upstream} upstream"
    if commit.needs_a_person:
        return "verified; needs a person"
    return "verified; lands after its parent" if commit.plan and commit.plan["waiting"] else "landed"


def why(commit: Commit) -> str:
    if commit.is_empty:
        return f"It changes nothing, or only {CONFIG}."
    if not (commit.plan and commit.needs_a_person):
        return ""
    reasons = [f"{finding['kind']}: {finding['reason']}" for finding in commit.plan["findings"]]
    return " ".join([*reasons, *commit.plan["doubts"]]) or commit.plan["waiting"]["detail"]
