"""`tendril run` and `tendril logs`."""

from typing import Annotated

from typer import Argument, Option

from tendril.cli import common, output, repos
from tendril.cli.common import api
from tendril.cli.following import Follower, take_step
from tendril.client import PLANS, Json, Refused, plan_path
from tendril.core.errors import NotFound


def run(
    prompt: Annotated[str, Argument(help="What the agent is to do; - reads the standard input.")],
    agent: common.Agent = None,
    merge: common.Merge = False,
    model: common.Model = None,
    profile: common.Profile = None,
    repo: common.Repo = None,
    as_json: common.AsJson = False,
) -> None:
    """Have an agent do something, and follow it. Exits 0 only if the work passed the gates."""
    prompt = common.or_stdin(prompt)
    fields = {"title": common.title_of(prompt), "description": prompt, "agent": agent, "model": model}
    plan = api().post(PLANS, repo=repos.choose(repo)["name"], **fields)
    output.note(f"Plan {plan['slug']} in {plan['repo']}", "bold")
    api().post(plan_path(plan["id"], "approve"))
    take_step(plan, "run", merge=merge, as_json=as_json, verification_profile=profile)


def logs(
    name: common.AnyId = None,
    follow: Annotated[bool, Option("--follow", "-f", help="Go on printing until the run ends.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print JSON Lines.")] = False,
) -> None:
    """Print the log of a plan or a task."""
    follower = Follower(_newest_plan() if name is None else _plan_named(name), as_json=as_json)
    follower.follow() if follow else follower.print_log()


def _plan_named(name: str) -> Json:
    try:
        return api().get(plan_path(name))
    except Refused as refusal:
        if refusal.status == 404 and (of_task := api().plans(1, task=name)):
            return of_task[0]
        raise


def _newest_plan() -> Json:
    if not (newest := api().plans(1, repo=repos.to_list(None, everywhere=False))):
        raise NotFound("PLAN_NOT_FOUND", "There is no plan yet.", 'Start one with `tendril run "PROMPT"`.')
    output.note(f"Plan {newest[0]['slug']}", "bold")
    return newest[0]
