"""Noticing that a base has lost a landed plan's change, or has got it back, however that came about.

New commits only make a plan a suspect. What the base holds now decides.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime

from django.db import transaction
from django.db.models import Q, QuerySet

from plans.dispatch import faults, undone_tasks
from plans.lifecycle import announce, changing, update
from plans.merge_queue import landed_changes, trailers
from plans.merge_queue.models import MergeQueue
from plans.models import Plan
from plans.standing import Standing
from tendril.core.errors import DomainError, NotFound
from tendril.core.events import SYSTEM
from worktrees.repositories import clones
from worktrees.repositories.bases import Base
from worktrees.repositories.clones import Clone

RECENT_PLANS = 500  # older ones are noticed only by a message that names their commit
MOST_COMMITS = 5000  # in one look
NAMED = re.compile(r"\breverts? (?:commit )?([0-9a-f]{7,64})\b", re.IGNORECASE)


def notice_everywhere() -> None:
    for queue in MergeQueue.objects.select_related("repository"):
        repository = queue.repository
        for branch in {"", *queue.searched} - {repository.base_branch}:
            with faults.logged(f"The reverts in {repository}"), suppress(DomainError):  # its runs report that
                clone = clones.open_clone(repository)
                notice(clone, clone.base(fetch=False, branch=branch))


def notice(clone: Clone, base: Base) -> bool:
    """Go through what has happened on the base since the last look. Return whether any plan was affected."""
    queue = MergeQueue.objects.filter(pk=clone.repository.pk)
    last: dict[str, str] = (queue.values_list("searched", flat=True).first() or {}).get(base.branch, {})
    landed = _landed_on(clone, base)
    news = list(landed.filter(landed_at__gt=datetime.fromisoformat(last["landed_at"])) if last else landed[:1])
    if not news and (not last or last["commit"] == base.commit):
        return False
    seen = [plan.landed_commit for plan in news[:RECENT_PLANS]] + ([last["commit"]] if last else [])
    if _dropped(clone, seen, base.commit) or not all(map(clone.git.commit_id, {seen[0], seen[-1]})):
        base = clone.base(branch=base.branch)  # it may only have been read too early
    affected: list[Plan] = []
    for plan, commit in _suspects(clone, base.commit, seen, landed).items():
        if plan not in affected:  # or it has followed the plan that reverted it, which says more than its lines do
            affected += _settle(clone, base, plan, commit)
    for undoing in reversed(news):
        if undoing.reverts and not undoing.reverted_commit:
            affected += _settle_originals(clone, base, undoing)
    landed_at = news[0].landed_at.isoformat() if news and news[0].landed_at else last["landed_at"]
    with transaction.atomic():
        searched = queue.select_for_update().values_list("searched", flat=True).first() or {}
        queue.update(searched=searched | {base.branch: {"commit": base.commit, "landed_at": landed_at}})
    return bool(affected)


def _landed_on(clone: Clone, base: Base) -> QuerySet[Plan]:
    """Newest first."""
    names = ["", base.branch] if base.is_default else [base.branch]
    plans = Plan.objects.filter(repository=clone.repository, base__in=names, landed_at__isnull=False)
    needed = ("task", "reverts", "commit", "base_commit", "landed_at", "landed_commit", "reverted_commit")
    return plans.filter(standing=Standing.MERGED).only(*needed).order_by("-landed_at")


def _suspects(clone: Clone, tip: str, seen: Sequence[str], landed: QuerySet[Plan]) -> dict[Plan, str]:
    """Each with the commit that may have undone it, or redone it."""
    suspects: dict[Plan, str] = {}
    for plan in landed.filter(landed_commit__in=_dropped(clone, seen, tip)):
        if _has_left_history(clone, tip, plan):
            suspects[plan] = tip
    messages = _messages_since(clone, seen, tip)
    suspects |= dict.fromkeys(landed.filter(landed_commit__in=messages).exclude(reverted_commit=""), tip)
    by_hand = {commit: message for commit, message in messages.items() if not trailers.parse(commit, message)}
    for plan, commit in (*_mirrored(clone, list(by_hand), landed), *_named(by_hand, landed)):
        is_other = commit != plan.landed_commit and clone.git.commit_id(plan.landed_commit)
        if is_other and clone.is_ancestor(plan.landed_commit, commit):
            suspects.setdefault(plan, commit)
    return suspects


def _dropped(clone: Clone, seen: Sequence[str], tip: str) -> list[str]:
    return clone.git.text("rev-list", "--ignore-missing", f"-{MOST_COMMITS}", *seen, f"^{tip}", "--").split()


def _messages_since(clone: Clone, seen: Sequence[str], tip: str) -> dict[str, str]:
    """By commit, oldest first. A landing may be heard of late, so this goes back to the oldest that was `seen`."""
    known = clone.git.text("rev-list", "--ignore-missing", "--no-walk", *seen, "--").split()
    if not (since := known and clone.git.ask("merge-base", "--octopus", tip, *known)):
        return {}
    options = ("-z", "--no-show-signature", "--reverse", f"-{MOST_COMMITS}", "--format=%H%n%B")
    records = (record.partition("\n") for record in clone.git.fields("log", *options, tip, f"^{since}", "--"))
    return {commit: message for commit, _, message in records}


def _named(messages: dict[str, str], landed: QuerySet[Plan]) -> Iterator[tuple[Plan, str]]:
    for commit, message in messages.items():
        for name in set(NAMED.findall(message.lower())):
            for plan in landed.filter(Q(landed_commit__startswith=name) | Q(reverted_commit__startswith=name)):
                yield plan, commit


def _mirrored(clone: Clone, commits: Sequence[str], landed: QuerySet[Plan]) -> Iterator[tuple[Plan, str]]:
    """Commits that are a plan's exact inverse or, for one that was reverted, its exact change."""
    if not commits:
        return
    recent = list(landed[:RECENT_PLANS])
    paths = _paths_of(clone, [*commits, *(plan.landed_commit for plan in recent)])
    by_paths = defaultdict(list)
    for plan in recent:
        by_paths[paths.get(plan.landed_commit)].append(plan)
    for commit in filter(paths.get, commits):
        if not (alike := by_paths[paths[commit]]):
            continue
        forward, backward = clone.lines_digest(f"{commit}^", commit), clone.lines_digest(commit, f"{commit}^")
        for plan in alike:
            own = clone.lines_digest(f"{plan.landed_commit}^", plan.landed_commit)
            if own == (forward if plan.reverted_commit else backward):
                yield plan, commit


def _paths_of(clone: Clone, commits: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """The files that each changes, with their numbers of lines, whichever way round. Two alike are then rare."""
    options = ("--stdin", "--ignore-missing", "--no-walk", "--no-show-signature", "--format=%x00%x00%H", "-z")
    diff = ("--numstat", "--no-renames", "--diff-merges=first-parent", "--min-parents=1")
    listing = clone.git.run("log", *options, *diff, stdin="\n".join(commits).encode()).decode(errors="replace")
    found = {}
    for record in filter(None, listing.split("\0\0")):
        commit, *rows = filter(None, (field.lstrip("\n") for field in record.split("\0")))
        counts = (row.split("\t", 2) for row in rows)
        found[commit] = tuple(f"{sorted((added, removed))} {path}" for added, removed, path in counts)
    return found


def _settle(clone: Clone, base: Base, plan: Plan, commit: str, *, is_presumed_there: bool = False) -> list[Plan]:
    """Return the plans that have turned.

    Once its lines have been edited, the base cannot tell. The fate of the plan that reverted it then decides.
    """
    if not (change := landed_changes.find(clone, base.commit, plan)):
        return []
    redone = change.redone_on(clone, base.commit)
    if redone.conflicts:
        is_there = is_presumed_there and not _has_left_history(clone, base.commit, plan)
    else:
        is_there = redone.tree == clone.tree(base.commit)
    if not _mark(Plan(pk=plan.pk), "" if is_there else commit, SYSTEM):
        return []
    original = Plan.objects.filter(pk=plan.reverts).first()
    return [plan, *(_settle(clone, base, original, commit, is_presumed_there=not is_there) if original else ())]


def _has_left_history(clone: Clone, tip: str, plan: Plan) -> bool:
    """A rebase gives its commit another id, but keeps the trailers."""
    return bool(_dropped(clone, [plan.landed_commit], tip)) and not trailers.landings_of(clone, tip, plan.pk, "")


def _settle_originals(clone: Clone, base: Base, undoing: Plan) -> list[Plan]:
    """A person has asked for this revert and let it land, so it counts even if it is no exact inverse."""
    original = Plan.objects.filter(pk=undoing.reverts).first()
    undoing.refresh_from_db()
    if not original or undoing.reverted_commit or not _mark(original, undoing.landed_commit, undoing.created_by):
        return []
    if restored := Plan.objects.filter(pk=original.reverts).first():
        _settle(clone, base, restored, undoing.landed_commit, is_presumed_there=True)
    return [original]


def _mark(plan: Plan, reverted_commit: str, actor: str) -> bool:
    with suppress(NotFound), transaction.atomic():
        undone_tasks.lock_task_of(plan)
        with changing(plan):
            if bool(plan.reverted_commit) == bool(reverted_commit):
                return False
            note = f"It was reverted by {reverted_commit[:10]}." if reverted_commit else "Its revert was undone."
            update(plan, reverted_commit=reverted_commit, detail=note)
            announce(plan, "reverted" if reverted_commit else "restored", actor, reverted_commit)
        undone_tasks.follow(plan, actor)
        return True
    return False
