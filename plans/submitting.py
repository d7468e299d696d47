"""A plan for work that exists already, on anybody's branch."""

from django.db import transaction

from plans import configs, editing, runs, take_over
from plans.lifecycle import allows, changing
from plans.models import Plan, RunKind
from plans.standing import Standing, Waiting
from tendril.core.db import transactions
from tendril.core.errors import Invalid
from worktrees.git.names import OWN_PREFIX, checked
from worktrees.models import Repository
from worktrees.repositories import clones, submitted


def submit(repository: Repository, actor: str, *, from_branch: str, base: str = "", **fields: str) -> Plan:
    """Start the gates on it. A branch whose plan is still open has that one verified again."""
    _require_submittable(repository, from_branch, base)
    editing.check_agent(repository, fields.get("agent", ""))
    tip = _local_tip(repository, from_branch)
    if tip and (landed := landed_as(repository, tip, base)):  # asking twice is no mistake
        return landed
    with transaction.atomic():
        transactions.one_at_a_time("submit")
        if not (plan := _open_plan(repository, from_branch, base)):
            fields["title"] = fields.get("title") or from_branch
            plan = editing.insert(Plan(repository=repository, from_branch=from_branch, base=base, **fields), actor)
            with changing(plan):
                runs.start(plan, actor, kind=RunKind.VERIFY, needs_turn=False)
            return plan
    _require_same_fields(plan, fields)
    return plan if _has_all_of_it(plan, tip) else take_over.verify(plan, actor)


def landed_as(repository: Repository, commit: str, base: str) -> Plan | None:
    """The plan that has put this submitted commit on the base. It was squashed, so git cannot tell."""
    landed = repository.plans.filter(from_commit=commit, standing=Standing.MERGED, reverted_commit="")
    return next((plan for plan in landed if plan.lands_on == (base or repository.base_branch)), None)


def _require_submittable(repository: Repository, branch: str, base: str) -> None:
    configs.known(repository, base)
    if checked(branch).startswith(OWN_PREFIX) and (owner := repository.plans.filter(branch=branch).first()):
        hint = f"To have it verified as it is: tendril plans verify {owner.slug}"
        raise Invalid("BAD_BRANCH", f"{branch} is the branch of the plan {owner.slug}.", hint)
    if branch == (base or repository.base_branch):
        raise Invalid("BAD_BRANCH", f"{branch} is the base itself.", "Put the work on a branch of its own.")


def _local_tip(repository: Repository, branch: str) -> str | None:
    """None for a URL, which only a worker reads."""
    if repository.is_url:
        return None
    if tip := submitted.tip(clones.open_clone(repository), branch):
        return tip
    raise submitted.unknown(repository, branch)


def _open_plan(repository: Repository, branch: str, base: str) -> Plan | None:
    plans = repository.plans.filter(from_branch=branch).exclude(standing=Standing.MERGED)
    alike = (plan for plan in plans if plan.lands_on == (base or repository.base_branch))
    return next((plan for plan in alike if allows(plan, "verify") or plan.standing == Standing.RUNNING), None)


def _require_same_fields(plan: Plan, fields: dict[str, str]) -> None:
    if other := [name for name, value in fields.items() if value and value != getattr(plan, name)]:
        detail = f"{plan.from_branch} has been submitted as the plan {plan.slug}, with another {other[0]}."
        raise Invalid("ALREADY_SUBMITTED", detail, f"Leave `{other[0]}` out, or edit that plan.")


def _has_all_of_it(plan: Plan, tip: str | None) -> bool:
    """Verifying a commit again would only take away the consent that it has."""
    return tip == plan.from_commit and bool(plan.landing_by) and plan.waiting != Waiting.TURNED_DOWN
