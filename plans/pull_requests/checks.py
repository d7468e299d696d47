"""A commit's check runs and commit statuses, as one list."""

from contextlib import suppress
from typing import NamedTuple

from plans.pull_requests.client import Client, Outage, Refused
from plans.pull_requests.replies import CheckRun, CommitStatus, PullRequest
from tendril.core.masking import mask
from verification.excerpts import excerpt

FAILED = ("failure", "error", "timed_out")
UNFINISHED = ("", "pending")
MOST_DESCRIBED = 5


class Check(NamedTuple):
    name: str
    result: str
    output: str
    job: int | None = None  # of GitHub Actions, whose output is only in its log


class Failures(NamedTuple):
    own: list[Check]
    excused: list[Check]  # they fail on the base too, or are still running there


def failures(github: Client, pr: PullRequest) -> Failures:
    failed = [check for check in _on(github, pr.head.sha) if check.result in FAILED]
    on_base = _on(github, pr.base.sha) if failed else []
    excuses = {check.name for check in on_base if check.result in (*FAILED, *UNFINISHED)}
    return Failures([c for c in failed if c.name not in excuses], [c for c in failed if c.name in excuses])


def describe(github: Client, checks: list[Check]) -> str:
    parts = []
    for check in checks[:MOST_DESCRIBED]:
        log = ""
        if check.job:
            with suppress(Refused, Outage):  # logs expire, and the token need not be allowed to read them
                log = github.end_of(f"actions/jobs/{check.job}/logs")
        output = excerpt(mask(f"{check.output}\n{log}"))
        parts.append(f"## Check {check.name}: {check.result}\n\n{output}".strip())
    return "\n\n".join(parts)


def _on(github: Client, commit: str) -> list[Check]:
    """Both lists hold only the latest result of each check."""
    runs = github.all(CheckRun, f"commits/{commit}/check-runs", inside="check_runs")
    statuses = github.all(CommitStatus, f"commits/{commit}/status", inside="statuses")
    return [*map(_of_run, runs), *(Check(status.context, status.state, status.description) for status in statuses)]


def _of_run(run: CheckRun) -> Check:
    output = "\n".join(filter(None, (run.output.title, run.output.summary, run.output.text)))
    return Check(run.name, run.conclusion, output, run.id if run.app and run.app.slug == "github-actions" else None)
