"""A commit's check runs and commit statuses on GitHub, as one list."""

from pydantic import BaseModel

from plans.forges.api import Text
from plans.forges.errors import unless_refused
from plans.forges.facts import Check, Result
from plans.forges.github_style import RESULTS, GitHubStyle, Message

ACTIONS = "github-actions"
CONCLUSIONS = {"": Result.RUNNING, "failure": Result.FAILED, "timed_out": Result.FAILED, "cancelled": Result.CANCELLED}
TIMED_OUT = "exceeded the maximum execution time"  # such a job concludes as cancelled, and only an annotation tells


class Output(BaseModel):
    title: Text = ""
    summary: Text = ""
    text: Text = ""


class App(BaseModel):
    slug: Text = ""


class Run(BaseModel):
    """A check run, or a job of Actions, which is one too."""

    id: int
    name: Text
    conclusion: Text = ""  # none while it runs
    output: Output = Output()
    app: App | None = App(slug=ACTIONS)  # a job names none


class WorkflowRun(BaseModel):
    id: int


class Status(BaseModel):
    context: Text
    state: str
    description: Text = ""


def on(github: GitHubStyle, commit: str) -> list[Check]:
    # GitHub lists the latest run of each suite, and a commit gets a new suite whenever a workflow is triggered again.
    runs = sorted(_runs(github, commit), key=lambda run: run.id)
    latest = {(run.app and run.app.slug, run.name): run for run in runs}
    statuses = github.every(Status, f"commits/{commit}/status", inside="statuses")
    return [
        *(_of_run(github, run) for run in latest.values()),
        *(Check(each.context, RESULTS.get(each.state, Result.PASSED), each.description) for each in statuses),
    ]


def _runs(github: GitHubStyle, commit: str) -> list[Run]:
    """A fine-grained token cannot read a private repository's check runs, but may read its jobs of Actions."""
    with unless_refused(403):
        return github.every(Run, f"commits/{commit}/check-runs", inside="check_runs", optional=True)
    with unless_refused(403, 404):
        workflows = github.every(WorkflowRun, "actions/runs", inside="workflow_runs", optional=True, head_sha=commit)
        return [job for each in workflows for job in github.every(Run, f"actions/runs/{each.id}/jobs", inside="jobs")]
    github.unreadable = "Its token may read neither checks nor Actions, so Tendril sees only commit statuses."
    return []


def _of_run(github: GitHubStyle, run: Run) -> Check:
    result = CONCLUSIONS.get(run.conclusion, Result.PASSED)
    output = "\n".join(filter(None, (run.output.title, run.output.summary, run.output.text)))
    if not run.app or run.app.slug != ACTIONS:
        return Check(run.name, result, output)
    if result == Result.CANCELLED and (overrun := _overrun(github, run)):
        result, output = Result.FAILED, f"{overrun}\n{output}"
    return Check(run.name, result, output, github.at(f"actions/jobs/{run.id}/logs"))


def _overrun(github: GitHubStyle, run: Run) -> str:
    with unless_refused(403):
        notes = github.every(Message, f"check-runs/{run.id}/annotations", optional=True)
        return next((note.message for note in notes if TIMED_OUT in note.message), "")
    return "It was cancelled, perhaps by its time limit."
