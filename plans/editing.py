"""What people do to a plan that is not running."""

from typing import Any

from django.db import IntegrityError, transaction
from django.utils.text import slugify

from plans import choosing, configs
from plans.lifecycle import announce, changing, move, update
from plans.models import Annotation, Plan, Revision
from plans.standing import MOVES, Standing, Waiting
from tendril.core.errors import Invalid
from worktrees.models import Repository
from worktrees.repositories import registry

MAX_TITLE = 500
MAX_DESCRIPTION = 500_000
MAX_COMMENT = 50_000
MAX_COMMENTS = 1000


def create(repository: Repository, actor: str, *, agent: str = "", base: str = "", **fields: Any) -> Plan:
    check_agent(repository, agent)
    if base:
        configs.known(repository, base)
    return insert(Plan(repository=repository, agent=agent, base=base, **fields), actor)


def insert(plan: Plan, actor: str) -> Plan:
    """Give a new plan its slug and its branch. This asks git nothing, so it may be part of a transaction."""
    name = slugify(plan.title.replace(".", " ").replace("/", " "))[:40].strip("-_") or "plan"
    unique_name = f"{name}-{plan.pk[-8:].lower()}"
    plan.branch, plan.created_by = f"tendril/{unique_name}", actor
    try:
        # A slug as long as a ULID could be taken for one.
        _insert_as(plan, unique_name if len(name) == len(plan.pk) and name.isalnum() else name)
    except IntegrityError:
        _insert_as(plan, unique_name)
    return plan


def edit(plan: Plan, actor: str, **fields: str) -> Plan:
    """Change the title, description, base, agent or model. Approval was for the old text and base."""
    if fields.get("agent", plan.agent) != plan.agent:
        check_agent(plan.repository, fields["agent"])
    if fields.get("base", plan.base) != plan.base:
        configs.known(plan.repository, fields["base"])
    with changing(plan, "edit"):
        changes: dict[str, Any] = {name: value for name, value in fields.items() if value != getattr(plan, name)}
        if not changes:
            return plan
        if "base" in changes:
            _require_free_base(plan)
        note = ", ".join(changes)
        has_new_text = bool(changes.keys() & {"title", "description"})
        if has_new_text:
            keep_revision(plan, actor)
        if changes.keys() - {"model"}:
            changes["session"] = None
        if "agent" in changes:
            changes["agent_choice"] = None
        needs_approval = (has_new_text or "base" in changes) and plan.standing != Standing.ICEBOX
        move(plan, "rewrite" if needs_approval else "edit", actor, note, **changes)
    return plan


def keep_revision(plan: Plan, replaced_by: str) -> None:
    Revision.objects.create(plan=plan, title=plan.title, description=plan.description, replaced_by=replaced_by)


def approve(plan: Plan, actor: str) -> Plan:
    return _take_step(plan, "approve", actor)


def icebox(plan: Plan, actor: str) -> Plan:
    return _take_step(plan, "icebox", actor)


def reject(plan: Plan, actor: str, reason: str, commit: str | None = None) -> Plan:
    """Turn it down. The branch stays, and the work that is built on it stops. `commit` is the one that they saw."""
    with changing(plan, "reject"):
        require_commit(plan, commit)
        if plan.waiting != Waiting.TURNED_DOWN:  # asking twice is no mistake
            why = {"waiting": Waiting.TURNED_DOWN, "detail": f"Rejected by {actor}: {reason}"}
            if plan.standing == Standing.FAILED:
                move(plan, "reject_failed", actor, reason, failure_code=plan.failure_code, **why)
            else:
                move(plan, "reject", actor, reason, **why)
    return plan


def require_commit(plan: Plan, seen: str | None) -> None:
    if seen and seen != plan.commit:
        raise Invalid("COMMIT_CHANGED", f"The plan's commit is {plan.commit}, not {seen}.", "Look at its diff again.")


def delete(plan: Plan, actor: str) -> None:
    """The branch stays: it may be the only copy of the work."""
    with changing(plan, "delete"):
        if plan.standing != Standing.MERGED and plan.child_links.exists():
            hint = "Reject it, and then redo or cancel that work."
            raise Invalid("PLAN_HAS_DESCENDANTS", "Other plans are built on this one.", hint)
        announce(plan, "deleted", actor, plan.title)
        Plan.objects.filter(pk=plan.pk).delete()


def annotate(plan: Plan, actor: str, *, text: str, path: str = "", line: int | None = None) -> Annotation:
    if line and not path:
        raise Invalid("BAD_REQUEST", "`line` needs `path`.", "Name the file that the line is in.")
    with changing(plan):
        if plan.standing == Standing.MERGED:
            detail = "The plan has been merged, so no agent would read a comment."
            raise Invalid("PLAN_ALREADY_MERGED", detail, "Create a new plan for further changes.")
        if plan.annotations.count() >= MAX_COMMENTS:
            raise Invalid("TOO_MANY_COMMENTS", f"A plan holds {MAX_COMMENTS} comments.", "Go on in a new plan.")
        announce(plan, "commented", actor)
        return plan.annotations.create(text=text, path=path, line=line, commit=plan.commit, author=actor)


def detach_from_task(plan: Plan) -> None:
    update(plan, task="")


@transaction.atomic
def _insert_as(plan: Plan, slug: str) -> None:
    plan.slug = slug
    plan.save(force_insert=True)
    announce(plan, "created", plan.created_by)


def _take_step(plan: Plan, step: str, actor: str) -> Plan:
    if plan.standing != MOVES[step].target:  # asking twice is no mistake
        with changing(plan, step):
            move(plan, step, actor)
    return plan


def _require_free_base(plan: Plan) -> None:
    if plan.task:
        raise Invalid("BASE_IS_FIXED", f"The plan has the base of its task {plan.task}.", "Change it on the task.")
    if plan.commit or plan.reverts:
        detail = f"The plan's work is built on {plan.lands_on}, and would bring that branch along."
        raise Invalid("BASE_IS_FIXED", detail, "Create a new plan for the other base.")


def check_agent(repository: Repository, name: str) -> None:
    if name and name not in choosing.BUILT_IN:
        choosing.agents_for(name, registry.known_config(repository))
