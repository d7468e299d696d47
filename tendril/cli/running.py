"""`tendril run`, `tendril submit` and `tendril logs`."""

import time
from typing import Annotated

from typer import Argument, BadParameter, Option

from tendril.cli import common, folder, output, repos
from tendril.cli.common import api
from tendril.cli.following import SLOWEST_POLL, Follower, require_following, see_through, take_step
from tendril.client import PLANS, TENDRIL, Json, expecting, plan_path, task_path
from tendril.core.errors import NotFound


def run(
    prompt: Annotated[str, Argument(help="What the agent is to do; - reads the standard input.")],
    agent: common.Agent = None,
    merge: common.Merge = False,
    model: common.Model = None,
    profile: common.Profile = None,
    repo: common.Repo = None,
    base: common.Base = None,
    as_json: common.AsJson = False,
) -> None:
    """Have an agent do something, and follow it. Exits 0 only if the work passed the gates."""
    prompt = common.or_stdin(prompt)
    fields = {"title": common.title_of(prompt), "description": prompt, "agent": agent, "model": model, "base": base}
    plan = api().post(PLANS, repo=repos.choose(repo)["name"], **fields)
    output.note(f"Plan {plan['slug']} in {plan['repo']}", "bold")
    api().post(plan_path(plan["id"], "approve"))
    take_step(plan, "run", merge=merge, as_json=as_json, verification_profile=profile)


def submit(
    branch: Annotated[str | None, Argument(help="A local or remote branch.", show_default="the present one")] = None,
    merge: common.Merge = False,
    title: Annotated[str | None, Option(help="The plan's title.", show_default="that of its first commit")] = None,
    base: common.Base = None,
    repo: common.Repo = None,
    detach: common.Detach = False,
    as_json: common.AsJson = False,
) -> None:
    """Take anybody's branch through the gates, with no agent. Exits 0 only if it passed. The branch is only read."""
    if not (branch := branch or folder.git("symbolic-ref", "--quiet", "--short", "HEAD")):
        raise BadParameter("No branch is checked out here. Name the one to submit.")
    require_following(detach=detach, merge=merge)
    plan = api().post(PLANS, repo=repos.choose(repo)["name"], from_branch=branch, title=title, base=base)
    output.note(f"Plan {plan['slug']} in {plan['repo']}", "bold")
    see_through(Follower(plan, aside=as_json), detach=detach, merge=merge, as_json=as_json)


def logs(
    name: common.AnyId = None,
    follow: Annotated[bool, Option("--follow", "-f", help="Go on printing until the run ends.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print JSON Lines.")] = False,
) -> None:
    """Print the log of a plan or a task."""
    follower = Follower(_newest_plan() if name is None else _plan_named(name, wait=follow), as_json=as_json)
    if follow:
        follower.follow()
    else:
        follower.print_log()


def _plan_named(name: str, *, wait: bool) -> Json:
    with expecting(404):
        return api().get(plan_path(name))
    with expecting(404):
        return _plan_of_task(name, wait=wait)
    raise NotFound("NOT_FOUND", f"There is no plan or task {name!r}.", "`tendril plans` and `tendril tasks` list them.")


def _plan_of_task(task_id: str, *, wait: bool) -> Json:
    said = ""
    while True:
        task = api().get(task_path(task_id))  # first, since a task leaves `pending` as its plan is made
        if of_task := api().plans(1, task=task_id):
            return of_task[0]
        why = " ".join(api().why_task_waits(task_id))
        if not wait or (task["status"], task["assignee"]) != ("pending", TENDRIL):
            raise NotFound("PLAN_NOT_FOUND", f"Tendril has not worked on {task_id}, so it has no log.", why)
        if why != said:
            output.note(said := why)
        time.sleep(SLOWEST_POLL)


def _newest_plan() -> Json:
    if not (newest := api().plans(1, repo=repos.to_list(None, everywhere=False))):
        raise NotFound("PLAN_NOT_FOUND", "There is no plan yet.", 'Start one with `tendril run "PROMPT"`.')
    output.note(f"Plan {newest[0]['slug']}", "bold")
    return newest[0]
