"""`tendril doctor` asks the present repository's forge what the workers will ask it."""

from collections.abc import Iterator

from plans.forges import access, connecting
from tendril.cli.findings import Finding, Verdict
from tendril.core.errors import DomainError
from worktrees.models import Repository


def examine(repository: Repository) -> Iterator[Finding]:
    """The repository need not be registered, but its base has been read."""
    if not access.is_needed_by(repository.config):
        return
    label = access.intake_label(repository.config)
    try:
        with connecting.connect(repository) as forge:
            forge.api.shares_limits = False  # there may be no database yet
            access.require_all(forge, repository.base_branch, label)
    except DomainError as error:
        # The workers may have variables that this shell lacks. They report their own troubles.
        is_only_here = error.code in ("NO_FORGE_TOKEN", "NOT_ON_A_FORGE")
        yield Finding("forge", Verdict.WARN if is_only_here else Verdict.FAIL, error.detail, error.hint)
    else:
        intake = f', and has the label "{label}"' if label else ""
        yield Finding("forge", Verdict.OK, f"{forge.name} on {forge.site.title} accepts the token{intake}.")
