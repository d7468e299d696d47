"""How a plan is shown: its standing, changes, gates and cost, and what would move it."""

import hashlib
from collections.abc import Iterator

from unidiff import PatchSet, UnidiffParseError

from tendril import plain, wording
from tendril.cli import output, stacks
from tendril.cli.common import api, waits_for
from tendril.client import Json, expecting, plan_path

MAX_FILES = 40
MESSAGE_LINES = 8  # of a failing old test


def standing(plan: Json) -> str:
    if plan["state"] == "Running":
        return f"Running: {plan['phase']}"
    if plan["question"]:
        return "question"
    if waits_for(plan) == "PARENT_REJECTED":
        return "stopped"
    if waits_for(plan) == "TURNED_DOWN":
        return "rejected"
    if plan["reverted_commit"]:
        return "reverted"
    return plan["landing"] or ("review" if plan["standing"] == "held" else plan["state"])


def short_version(plan: Json) -> str:
    """Short enough to type."""
    return hashlib.sha256(plan["version"].encode()).hexdigest()[:6]


def open_proposal(plan: Json) -> Json | None:
    proposal = _proposal(plan) if plan["state"] in ("Draft", "Approved") else None
    return None if not proposal or proposal["approved_at"] else proposal


def gave_way_to_tasks(plan: Json) -> bool:
    proposal = _proposal(plan) if plan["state"] == "Icebox" else None
    return bool(proposal and proposal["approved_at"])


def _proposal(plan: Json) -> Json | None:
    with expecting("NO_PROPOSAL"):
        return api().get(plan_path(plan["id"], "proposal"))
    return None


def reasons(plan: Json) -> list[str]:
    """Where the plan stands, and what would move it."""
    return [reason for reason in _reasons(plan, plan["slug"]) if reason]


def _reasons(plan: Json, slug: str) -> Iterator[str]:
    if plan["state"] == "Running":
        yield f"It is running ({plan['phase']}). {plan['phase_detail']}".strip()
        yield f"Follow it: tendril logs -f {slug}"
    elif "answer" in plan["actions"]:
        failure = plan["failure"]
        yield failure["detail"] if plan["question"] else f"{failure['code']}: {failure['detail']}"
        yield f"Answer: tendril plans answer {slug} --seen {short_version(plan)} TEXT"
    elif plan["landing"] == "merged":
        yield f"It is merged as {plan['landed_commit'][:10]}. {plan['landing_detail']}".strip()
    elif waits_for(plan) == "PARENT_REJECTED":
        yield plan["waiting"]["detail"]
        yield from about_stopped_work(stacks.up_to(plan))
    elif plan["state"] == "Completed":
        yield plan["landing_detail"] or "It is about to be queued or held."
        if plan["landing"] in (None, "rejected"):
            if plan["open_comments"]:
                yield f"{wording.open_comments(plan['open_comments'])} Hand over: tendril plans revise {slug}"
            yield f"Read it: tendril plans diff {slug}"
            yield f"Land it: tendril plans merge {slug}{stack_option(plan)}"
            yield "" if waits_for(plan) == "TURNED_DOWN" else f"Or reject it: tendril plans reject {slug} REASON"
        elif waits_for(plan) == "PARENT":
            yield f"Land what it is built on: tendril plans merge {slug} --stack"
    else:
        yield f"{plan['failure']['code']}: {plan['failure']['detail']}" if plan["failure"] else ""
        yield _next_step(plan, slug)
    if waits_for(plan) == "TURNED_DOWN" or plan["standing"] == "icebox":
        yield from about_stopped_work([member for member in stacks.of(plan) if member["id"] == plan["id"]])


def stack_option(plan: Json) -> str:
    """What `merge` needs in order to land the plan. A rejected one can only be merged by itself."""
    return " --stack" if plan["parents"] and waits_for(plan) != "TURNED_DOWN" else ""


def about_stopped_work(members: list[Json]) -> Iterator[str]:
    for slug in (member["slug"] for member in members if member["has_stopped_others"]):
        yield f"Redo the work that is built on {slug}, without it: tendril plans descendants redo {slug}"
        yield f"Or cancel that work: tendril plans descendants cancel {slug}"


def _next_step(plan: Json, slug: str) -> str:
    if plan["state"] == "Failed" and plan["from_branch"] and not plan["agent"]:
        return f"Mend {plan['from_branch']}, and then: tendril plans verify {slug}"
    if "accept" in plan["actions"]:
        return f"Look at the screenshots in the console. If they are as intended: tendril plans accept {slug}"
    if open_proposal(plan):
        return f"No task is queued until you approve them: tendril plans approve {slug}"
    if gave_way_to_tasks(plan):
        return f"Its tasks, {slug}.*, do its work now. See them: tendril tasks list"
    return {
        "Draft": f"It waits for approval: tendril plans approve {slug}",
        "Approved": f"It waits to be run: tendril plans run {slug}",
        "Failed": f"Continue from the work so far: tendril plans run {slug}\nBy hand: tendril plans checkout {slug}",
        "Icebox": f"It is parked. Bring it back: tendril plans approve {slug}",
    }[plan["state"]]


def show_text(plan: Json) -> None:
    output.section("Description", plan["description"])
    output.section("Comments", output.bullets(plan["annotations"]))
    if proposal := open_proposal(plan):
        output.say("\nProposed tasks", "bold")
        rows = [(task["key"], ", ".join(task["depends_on"]), task["title"]) for task in proposal["tasks"]]
        output.table(("KEY", "AFTER", "TITLE"), rows)


def show_stack(plan: Json) -> None:
    members = stacks.of(plan)
    if len(members) < 2:
        return
    output.say("\nStack, in landing order", "bold")
    rows = [(m["slug"], standing(m), (m["commit"] or "")[:10], stacks.size(m), m["title"]) for m in members]
    output.table(("PLAN", "STATE", "COMMIT", "SIZE", "TITLE"), rows)
    first = [plain.line(f"{m['slug']}: {' '.join(m['concerns'])}") for m in members if m["concerns"]]
    output.section("Look at these first", output.bullets(first))


def show_outcome(plan: Json) -> None:
    if plan["commit"] and (diff := api().get(plan_path(plan["id"], "diff"))):
        output.say("\nChanges", "bold")
        _show_diffstat(diff)
    if plan["verification"]:
        output.say("\nGates", "bold")
        output.table((), map(_gate, plan["verification"]["gates"]), cut=False)
        output.section("The old tests", plan["verification"].get("old_tests"))
    output.section("Findings", "\n".join(line for finding in plan["findings"] for line in _finding(finding)))
    if review := plan["review"]:
        output.section(f"The reviewer, {review['agent']} (a model's opinion, not a gate)", _opinion(review))
    if plan["attempts"]:
        output.section("Cost", _cost(plan))
    output.say("\n" + "\n".join(reasons(plan)), output.STYLES.get(standing(plan), ""))


def _finding(finding: Json) -> Iterator[str]:
    yield f"{plain.spelt_out(finding['path'])}: {finding['reason']}"
    if finding.get("cleared_by"):
        yield f"  Cleared by the reviewer, {finding['cleared_by']}."
    for test in finding.get("old_tests") or ():
        yield f"  Fails as it was: {plain.line(test['id'])}"
        yield from (f"    {line}" for line in plain.text(test["message"]).strip().splitlines()[-MESSAGE_LINES:])
    for edit in finding.get("edits") or ():
        yield f"  {plain.line(edit['test'] or finding['path'])}"
        for sign, text in (("-", edit["before"]), ("+", edit["after"])):
            yield from (f"  {sign} {line}" for line in plain.spelt_out(text or "").splitlines())


def _opinion(review: Json) -> str:
    places = (":".join(str(c[name]) for name in ("path", "line") if c.get(name)) for c in review["comments"])
    remarks = (f"{place} {comment['text']}".strip() for place, comment in zip(places, review["comments"], strict=True))
    return f"{review['verdict']}: {review['summary']}\n{output.bullets(remarks)}"


def _show_diffstat(diff: str) -> None:
    try:
        files = PatchSet(diff, metadata_only=True)
    except UnidiffParseError:  # the server cuts a very large diff short
        output.say("Too large to count.")
        return
    counts = [(file.path, "binary" if file.is_binary_file else f"+{file.added} -{file.removed}") for file in files]
    output.table((), counts[:MAX_FILES])
    shown = f" (the first {MAX_FILES} are listed)" if len(files) > MAX_FILES else ""
    output.say(f"{plain.counted(len(files), 'file')} changed{shown}, +{files.added} -{files.removed}")


def _gate(gate: Json) -> tuple[str, ...]:
    remarks = [remark for remark in ("cached", "flaky") if gate[remark]]
    return gate["name"], gate["status"], f"{gate['seconds']:.1f} s", gate["reason"] or ", ".join(remarks)


def dollars(plan: Json) -> str:
    return output.dollars(plan["cost_usd"]) + (" (estimate)" if plan["cost_is_estimate"] else "")


def _cost(plan: Json) -> str:
    parts = [
        dollars(plan) or "not reported by the agent",
        plain.counted(plan["attempts"], "attempt"),
    ]
    if plan["input_tokens"] is not None or plan["output_tokens"] is not None:
        parts.append(f"{plan['input_tokens'] or 0:,} tokens in and {plan['output_tokens'] or 0:,} out")
    return ", ".join(parts)
