"""`tendril plans`."""

from itertools import groupby
from typing import Annotated

import typer
from typer import Argument, Option

from tendril import plain
from tendril.cli import by_hand, common, describing, output, repos, stacks
from tendril.cli.common import AsJson, Detach, PlanId, api
from tendril.cli.following import take_step
from tendril.client import PLANS, Json, plan_path
from tendril.core.errors import Conflict, Invalid

DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan", "d": "bold"}

app = common.group("List, write, run, review and merge plans.")
descendants = typer.Typer(help="Decide on the work that was built on a rejected plan.", no_args_is_help=True)
app.add_typer(descendants, name="descendants")
comments = typer.Typer(help="List, edit and delete a plan's comments.", no_args_is_help=True)
app.add_typer(comments, name="comments")
for command in (by_hand.checkout, by_hand.verify, by_hand.preview, by_hand.revert):
    app.command()(command)

CommentNumber = Annotated[int, Argument(metavar="NUMBER", min=1, help="As `comments list` shows it.")]


def _get(plan: str, seen: str | None = None) -> Json:
    found = api().get(plan_path(plan))
    if seen and seen not in (found["version"], describing.short_version(found)):
        hint = f"Nothing was done. Look at it again: tendril plans show {found['slug']}"
        raise Conflict("PLAN_CHANGED", "The plan has changed since you saw it.", hint)
    return found


@app.command("list")
def list_plans(
    status: Annotated[str | None, Option(help="Draft, Approved, Running, Completed, Failed or Icebox.")] = None,
    repo: common.Repo = None,
    everywhere: common.Everywhere = False,
    limit: common.Limit = 50,
    offset: common.Offset = 0,
    as_json: AsJson = False,
) -> None:
    """List plans, newest first."""
    found = api().plans(limit + 1, offset, status=status and status.capitalize(), repo=repos.to_list(repo, everywhere))
    if as_json:
        output.print_json(found[:limit])
    elif found:
        _show_table(found[:limit])
    else:
        output.note('No plans. Start one with `tendril run "PROMPT"`.')
    if len(found) > limit:
        output.note(f"There are more: --offset {offset + limit}")


def _show_table(plans: list[Json]) -> None:
    slugs = {plan["id"]: plan["slug"] for plan in plans}
    columns = {
        "PLAN": list(slugs.values()),
        "STATE": [describing.standing(plan) for plan in plans],
        "BUILT ON": [plain.some_of([slugs.get(key, key) for key in plan["parents"]], 2) for plan in plans],
        "COST": [describing.dollars(plan) for plan in plans],
        "TITLE": [plan["title"] for plan in plans],
    }
    if not any(columns["BUILT ON"]):
        del columns["BUILT ON"]
    output.table(list(columns), zip(*columns.values(), strict=True))


@app.command()
def show(plan: PlanId, as_json: AsJson = False) -> None:
    """Show a plan with its stack, changes, gates and cost."""
    found = _get(plan)
    if as_json:
        output.print_json(found | {"proposal": describing.open_proposal(found)})
        return
    output.say(plain.line(found["title"]), "bold")
    facts = {name: found[name] for name in ("id", "slug", "repo", "task", "agent", "model", "base", "branch", "commit")}
    output.fields({"state": describing.standing(found), **facts, "version": describing.short_version(found)})
    describing.show_text(found)
    output.section("The agent's summary", "" if found["question"] else found["summary"])
    describing.show_stack(found)
    describing.show_outcome(found)


@app.command()
def why(plan: PlanId, as_json: AsJson = False) -> None:
    """Say why a plan is not moving, and what would move it."""
    found = _get(plan)
    reasons = describing.reasons(found)
    output.result({"id": found["id"], "state": found["state"], "reasons": reasons}, as_json, "\n".join(reasons))


@app.command()
def diff(
    plan: PlanId,
    raw: Annotated[bool, Option("--raw", help="Keep control characters, for `git apply`.")] = False,
) -> None:
    """Print a plan's own change, without that of the plans that it is built on."""
    text = api().get(plan_path(plan, "diff"))
    if not text:
        output.note("The plan has changed nothing yet.")
    elif raw and not output.stdout.is_terminal:
        typer.echo(text.encode(), nl=False)
    else:
        lines = plain.spelt_out(text.replace("\r\n", "\n")).removesuffix("\n").split("\n")
        for style, alike in groupby(lines, lambda line: DIFF_STYLES.get(line[:1], "")):
            output.say("\n".join(alike), style)


@app.command()
def add(
    title: Annotated[str, Argument(help="The goal, in one line.")],
    description: common.Description = "",
    agent: common.Agent = None,
    model: common.Model = None,
    repo: common.Repo = None,
    base: common.Base = None,
    as_json: AsJson = False,
) -> None:
    """Add a Draft, and print its slug."""
    fields = {"title": title, "description": common.or_stdin(description), "agent": agent, "model": model}
    plan = api().post(PLANS, repo=repos.choose(repo)["name"], base=base, **fields)
    output.result(plan, as_json, plan["slug"])
    output.note(f"A Draft in {plan['repo']}. Next: tendril plans draft, split or approve.")


@app.command()
def draft(plan: PlanId, detach: Detach = False, as_json: AsJson = False) -> None:
    """Have a read-only agent write the plan out, with steps and acceptance criteria."""
    take_step(_get(plan), "draft", detach=detach, as_json=as_json)


@app.command()
def split(plan: PlanId, detach: Detach = False, as_json: AsJson = False) -> None:
    """Have a read-only agent propose small dependent tasks."""
    take_step(_get(plan), "split", detach=detach, as_json=as_json)


@app.command()
def approve(
    plan: PlanId,
    whole: Annotated[bool, Option("--whole", help="Approve the plan itself, though tasks are proposed.")] = False,
    seen: common.Seen = None,
    as_json: AsJson = False,
) -> None:
    """Allow a plan to run or, if it was split, queue its tasks."""
    found = _get(plan, seen)
    if not whole and describing.gave_way_to_tasks(found):
        hint = "To have the same work done again, as one plan, add --whole."
        raise Invalid("PROPOSAL_APPROVED", "Its tasks are queued already.", hint)
    if whole or not describing.open_proposal(found):
        approved = api().post(plan_path(plan, "approve"), version=found["version"])
        output.result(approved, as_json, f"Approved. Start it: tendril plans run {approved['slug']}")
        return
    proposal = api().post(plan_path(plan, "proposal/approve"), version=found["version"])
    queued = f"Queued {plain.counted(len(proposal['tasks']), 'task')}. {proposal['notice']}"
    output.result(proposal, as_json, queued.strip())


@app.command()
def run(
    plan: PlanId,
    merge: common.Merge = False,
    profile: common.Profile = None,
    detach: Detach = False,
    as_json: AsJson = False,
) -> None:
    """Run an Approved plan, or continue a Failed one."""
    take_step(_get(plan), "run", detach=detach, merge=merge, as_json=as_json, verification_profile=profile)


@app.command()
def comment(
    plan: PlanId,
    text: Annotated[str, Argument(help="The comment; - reads the standard input.")],
    path: Annotated[str | None, Option(help="The file that it is about.")] = None,
    line: Annotated[int | None, Option(min=1, help="The line of that file.")] = None,
    as_json: AsJson = False,
) -> None:
    """Comment on a plan, or on a line of its diff."""
    added = api().post(plan_path(plan, "annotations"), text=common.or_stdin(text), path=path, line=line)
    found = _get(plan)
    if found["phase"] == "agent":
        next_step = "Its agent is at work, and gets it now."
    elif found["state"] == "Running" or found["landing"] in ("queued", "pr_open"):
        next_step = "The plan will not land by itself before its agent has read this."
    else:
        next_step = f"Hand the comments to the agent: tendril plans revise {plan}"
    output.result(added, as_json, f"Noted. {next_step}")


@comments.command("list")
def list_comments(plan: PlanId, as_json: AsJson = False) -> None:
    """List a plan's comments, oldest first."""
    found = api().get(plan_path(plan, "annotations"))
    if as_json:
        output.print_json(found)
    elif found:
        rows = ((one["id"], one["author"], "open" if one["is_open"] else "done", one["text"]) for one in found)
        output.table(["NUMBER", "BY", "STATE", "TEXT"], rows)
    else:
        output.note("The plan has no comments.")


@comments.command("edit")
def edit_comment(
    plan: PlanId,
    number: CommentNumber,
    text: Annotated[str, Argument(help="The new text; - reads the standard input.")],
    as_json: AsJson = False,
) -> None:
    """Change a comment that the agent has not read yet."""
    edited = api().call("PATCH", plan_path(plan, f"annotations/{number}"), {"text": common.or_stdin(text)})
    output.result(edited, as_json, "Changed.")


@comments.command("delete")
def delete_comment(plan: PlanId, number: CommentNumber) -> None:
    """Delete a comment."""
    api().call("DELETE", plan_path(plan, f"annotations/{number}"))
    output.say("Deleted.")


@app.command()
def revise(plan: PlanId, detach: Detach = False, as_json: AsJson = False) -> None:
    """Run the agent again on the open comments."""
    take_step(_get(plan), "revise", detach=detach, as_json=as_json)


@app.command()
def answer(
    plan: PlanId,
    text: Annotated[str, Argument(help="The answer; - reads the standard input.")],
    seen: common.Seen = None,
    detach: Detach = False,
    as_json: AsJson = False,
) -> None:
    """Answer the agent's question, which resumes the plan."""
    found = _get(plan, seen)  # before the typing, during which somebody else may answer
    take_step(found, "answer", detach=detach, as_json=as_json, text=common.or_stdin(text), version=found["version"])


@app.command()
def accept(plan: PlanId, seen: common.Seen = None, detach: Detach = False, as_json: AsJson = False) -> None:
    """Accept a plan's visual differences as intended."""
    found = _get(plan, seen)
    take_step(found, "accept", detach=detach, as_json=as_json, version=found["version"])


@app.command()
def merge(
    plan: PlanId,
    commits: common.AllReviewed = None,
    stack: common.Stack = False,
    detach: Detach = False,
    as_json: AsJson = False,
) -> None:
    """Put a Completed plan in the merge queue, protected changes included, and wait for the landing."""
    found, commits = _get(plan), commits or []
    if stack:
        agreed = stacks.commits_to_merge(found, commits)
        take_step(found, "merge", detach=detach, as_json=as_json, stack=True, commits=agreed)
    elif len(commits) > 1:
        raise typer.BadParameter("One plan has one commit. For several, add --stack.")
    else:
        take_step(found, "merge", detach=detach, as_json=as_json, commit=_reviewed(found, next(iter(commits), None)))


@app.command()
def reject(
    plan: PlanId,
    reason: Annotated[str, Argument(help="What is wrong with it; - reads the standard input.")],
    commit: common.Reviewed = None,
    as_json: AsJson = False,
) -> None:
    """Turn a plan down. Its branch stays, its task is blocked, and the work that is built on it stops."""
    commit = _reviewed(_get(plan), commit)
    rejected = api().post(plan_path(plan, "reject"), reason=common.or_stdin(reason), commit=commit)
    output.result(rejected, as_json, "\n".join(describing.reasons(rejected)))


def _reviewed(plan: Json, commit: str | None) -> str | None:
    """The server takes only a whole commit id."""
    return plan["commit"] if commit and (plan["commit"] or "").startswith(commit) else commit


@descendants.command()
def redo(plan: PlanId, as_json: AsJson = False) -> None:
    """Start the work that was built on this plan afresh, without it. The old branches stay."""
    given_up = api().post(plan_path(plan, "descendants/redo"))
    output.result(given_up, as_json, f"The tasks that were built on {given_up['slug']} start afresh without it.")


@descendants.command("cancel")
def cancel_descendants(plan: PlanId, as_json: AsJson = False) -> None:
    """Cancel the tasks that were built on this plan, or were still to be. Their branches stay."""
    given_up = api().post(plan_path(plan, "descendants/cancel"))
    output.result(given_up, as_json, f"The tasks that were built on {given_up['slug']} are cancelled.")


@app.command()
def cancel(plan: PlanId, as_json: AsJson = False) -> None:
    """Stop a plan's run, keeping its work, or take it out of the merge queue."""
    cancelled = api().post(plan_path(plan, "cancel"))
    output.result(cancelled, as_json, f"Cancelled. Its work stays on {cancelled['branch']}.")


@app.command()
def icebox(plan: PlanId, as_json: AsJson = False) -> None:
    """Park a plan that is not running."""
    parked = api().post(plan_path(plan, "icebox"))
    output.result(parked, as_json, "\n".join(describing.reasons(parked)))
