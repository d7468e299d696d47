"""No work is destroyed: what is on no branch gets a ref of its own."""

from django.conf import settings
from django.db import transaction

from tendril.core import events
from tendril.core.ids import new_id
from worktrees.models import SavedWork
from worktrees.repositories.clones import Clone

NAMESPACE = "refs/tendril"


def keep(
    clone: Clone, commit: str, *, branch: str, reason: str, actor: str = events.SYSTEM, worker_lost: bool = False
) -> SavedWork | None:
    """Return None if the commit is safe already."""
    if not clone.git.text("rev-list", "-1", commit, "--not", "--branches", "--remotes", f"--glob={NAMESPACE}"):
        return None
    ref = f"{NAMESPACE}/saved/{new_id()}"
    clone.git.with_config({"core.fsync": "reference"}).run("update-ref", ref, commit)
    with transaction.atomic():
        saved = SavedWork.objects.create(
            repository=clone.repository,
            host=settings.TENDRIL_HOST,
            clone_path=str(clone.path),
            ref=ref,
            commit=commit,
            branch=branch,
            reason=reason[:200],
            worker_lost=worker_lost,
        )
        events.record("repository", clone.repository.pk, "work_saved", actor, ref=ref, branch=branch, reason=reason)
    return saved
