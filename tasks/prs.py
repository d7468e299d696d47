"""PR records: who reviews, patches or deploys each pull request, and how far it has come."""

from typing import Any

import orjson
from django.db.models import F
from django.db.models.functions import Coalesce

from tasks import access, late_calls, pausing, pr_bodies, rows, wire
from tasks.late_calls import Ending
from tasks.models import OLDEST_FIRST, Finding, PullRequest, PullRequestEvent, claim_cutoff, stamp
from tasks.validation import parse
from tendril.core import events
from tendril.core.auth.callers import Caller
from tendril.core.db import sql, transactions
from tendril.core.errors import Conflict, Invalid, NotFound

State, ReviewState, Phase = PullRequest.State, PullRequest.ReviewState, PullRequest.Phase

FREED: dict[str, Any] = {**rows.UNCLAIMED, "phase": None}
REVIEWED = (ReviewState.POSTED, ReviewState.APPROVED)
OF_THE_CLAIM = ("claimed_by", "phase", "commit_sha", "review_state")  # the holder's to change, while it is open
CI_FAILURES_THAT_BLOCK = 3
NEXT_PHASE: dict[str, str] = {
    ReviewState.PENDING: Phase.REVIEW,
    ReviewState.POSTED: Phase.PATCH,
    ReviewState.APPROVED: Phase.DEPLOY,
}


def get(pr_id: str, *, lock: bool = False) -> PullRequest:
    records = PullRequest.objects.select_for_update() if lock else PullRequest.objects.all()
    if "\0" in pr_id or not (pr := records.filter(pk=pr_id).first()):
        raise NotFound("PR_NOT_FOUND", f"There is no PR record {pr_id}.")
    return pr


@transactions.writes
def claim(body: object, caller: Caller) -> tuple[PullRequest, bool]:
    """Claim a PR for one phase. Return its record, and whether this claim made it."""
    asked = parse(pr_bodies.PrClaim, body)
    access.require_repo(caller, asked.repo)
    holder = access.claimant(caller, asked.claimed_by)
    if pausing.stops(holder):
        raise pausing.refusal()
    phase = asked.phase or Phase.REVIEW
    pr, created = PullRequest.objects.select_for_update().get_or_create(repo=asked.repo, pr_number=asked.pr_number)
    reviewed_already = phase == Phase.REVIEW and pr.review_state != ReviewState.PENDING
    if pr.claimed_by is not None and pr.commit_sha == asked.commit_sha and (pr.phase == phase or reviewed_already):
        raise Conflict("ALREADY_CLAIMED", f"{pr} is already claimed by {pr.claimed_by} at this commit.")
    changes = _taken(pr, holder, phase) | {"commit_sha": asked.commit_sha}
    if asked.task_id is not None:
        changes["task_id"] = asked.task_id
    if not created:
        return _change(pr, "claim", holder, caller, changes), False
    if phase == Phase.REVIEW:
        changes["ready_for_review_at"] = stamp()
    return _change(pr, "create", None, caller, changes | {"pr_created_at": asked.pr_created_at}), True


@transactions.writes
def claim_next(body: object, caller: Caller) -> PullRequest | None:
    asked = parse(pr_bodies.PrClaimNext, body)
    holder = access.claimant(caller, asked.agent_id, "agentId")
    if pausing.stops(holder):
        return None
    transactions.one_at_a_time(f"PR claims of {holder}")  # or an agent's racing calls could pass its limit
    if PullRequest.objects.filter(claimed_by=holder, heard_at__gte=claim_cutoff()).count() >= asked.max_concurrent:
        return None
    free = PullRequest.objects.filter(state=State.OPEN, claimed_by=None, review_state__in=NEXT_PHASE)
    if not caller.is_admin:
        free = free.filter(repo__in=caller.repos or ())
    since = Coalesce("ready_for_review_at", "ready_for_patch_at", "ready_for_deploy_at")
    pr = free.alias(since=since).order_by(F("since").asc(nulls_last=True), *OLDEST_FIRST).select_for_update().first()
    if not pr:
        return None
    changes = _taken(pr, holder, NEXT_PHASE[pr.review_state])
    if changes["phase"] == Phase.REVIEW:
        changes["ready_for_review_at"] = pr.ready_for_review_at or stamp()
    return _change(pr, "claimNext", holder, caller, changes)


@transactions.writes
def track(repo: str, pr_number: int, body: object, caller: Caller) -> PullRequest:
    """Keep the record of a PR that Tendril itself opened or follows, making it without a claim if there is none."""
    access.require_admin(caller, "make a PR record without claiming it")
    first = {"pr_created_at": stamp(), "ready_for_review_at": stamp()}
    pr, _ = PullRequest.objects.get_or_create(repo=repo, pr_number=pr_number, defaults=first)
    return update(pr.id, body, caller)


@transactions.writes
def update(pr_id: str, body: object, caller: Caller) -> PullRequest:
    pr = _lock_for(pr_id, caller)
    changes = parse(pr_bodies.PrChanges, body).sent()
    if not changes:
        raise Invalid("NOTHING_TO_CHANGE", f"Send at least one of {', '.join(pr_bodies.WRITABLE)}.")
    if changes.get("review_state", pr.review_state) != pr.review_state:
        late_calls.refuse(pr, caller, str(pr), as_holder=True)
    has_ended = changes.get("state") in (State.MERGED, State.CLOSED)  # a fact of the forge, which anybody may report
    if has_ended or changes.get("review_state") in REVIEWED:
        changes |= FREED
    if not has_ended and any(changes[name] != getattr(pr, name) for name in OF_THE_CLAIM if name in changes):
        access.require_no_other_holder(caller, pr.claimed_by, str(pr))
    if changes.get("review_state") == ReviewState.APPROVED:
        changes.setdefault("ready_for_deploy_at", pr.ready_for_deploy_at or stamp())
    return _change(pr, "update", None, caller, changes, _ending_by_update(pr, changes, caller))


@transactions.writes
def heartbeat(pr_id: str, caller: Caller) -> PullRequest:
    pr = _lock_as_holder(pr_id, caller)
    rows.save(pr, heartbeat_at=stamp())
    return pr


@transactions.writes
def complete(pr_id: str, caller: Caller) -> PullRequest:
    pr, moment = _lock_as_holder(pr_id, caller), stamp()
    changes = {"review_cycles": pr.review_cycles + 1, "reviewed_at": moment, "ready_for_patch_at": moment}
    return _change(
        pr,
        "complete",
        _holder(pr),
        caller,
        changes | {"review_state": ReviewState.POSTED} | FREED,
        _ending_by_result(pr, caller),
    )


@transactions.writes
def patch(pr_id: str, body: object, caller: Caller) -> PullRequest:
    """Record that a patch cycle has ended."""
    pr = _lock_as_holder(pr_id, caller)
    sent = parse(pr_bodies.PrPatched, body)
    changes = {"patch_cycles": pr.patch_cycles + 1, "patched_at": stamp()} | FREED
    if sent.commit_sha is None or sent.commit_sha != pr.commit_sha:
        changes |= {"review_state": ReviewState.PENDING, "commit_sha": sent.commit_sha or pr.commit_sha}
    if (signature := sent.ci_failure_signature) is not None:
        count = pr.consecutive_ci_failure_count + 1 if signature == pr.last_ci_failure_signature else 1
        changes |= {"last_ci_failure_signature": signature, "consecutive_ci_failure_count": count}
        if count >= CI_FAILURES_THAT_BLOCK:
            reason = rows.auto_blocked(f"{count} consecutive patch cycles hitting the same CI failure ({signature})")
            changes |= {"blocked": True, "blocked_reason": reason}
    return _change(pr, "patch", _holder(pr), caller, changes, _ending_by_result(pr, caller))


@transactions.writes
def release(pr_id: str, caller: Caller) -> PullRequest:
    pr = _lock_for(pr_id, caller)
    access.require_no_other_holder(caller, pr.claimed_by, str(pr))
    return _change(pr, "release", _holder(pr), caller, released(pr), late_calls.ending_by(caller, pr))


@transactions.writes
def skip(pr_id: str, caller: Caller) -> PullRequest:
    pr = _lock_for(pr_id, caller)
    return _change(pr, "recordSkip", _holder(pr), caller, rows.one_more_skip(pr, {"blocked": True}))


@transactions.writes
def reset_skips(pr_id: str, caller: Caller) -> PullRequest:
    pr = _lock_for(pr_id, caller)
    changes = rows.NO_SKIPS.copy()
    if pr.blocked and rows.SKIPPED_TOO_OFTEN in (pr.blocked_reason or ""):
        changes |= {"blocked": False, "blocked_reason": None}
    return _change(pr, "resetSkip", _holder(pr), caller, changes)


@transactions.writes
def add_finding(pr_id: str, body: object, caller: Caller) -> Finding:
    pr = _lock_for(pr_id, caller)
    sent = parse(pr_bodies.NewFinding, body)
    if sent.source == Finding.Source.PATCH and sent.disposition != Finding.Disposition.REJECTED:
        raise Invalid("INVALID_FIELD", "disposition: a finding whose source is patch can only be rejected.")
    return pr.findings.create(**sent.sent() | {"at": sent.at or stamp()})


def released(pr: PullRequest) -> dict[str, Any]:
    return {**rows.UNCLAIMED, "review_state": pr.review_state if pr.review_state in REVIEWED else ReviewState.PENDING}


def _lock_for(pr_id: str, caller: Caller) -> PullRequest:
    pr = get(pr_id, lock=True)
    access.require_repo(caller, pr.repo)
    late_calls.refuse(pr, caller, str(pr), as_holder=False)
    return pr


def _lock_as_holder(pr_id: str, caller: Caller) -> PullRequest:
    pr = _lock_for(pr_id, caller)
    access.require_no_other_holder(caller, pr.claimed_by, str(pr))
    late_calls.refuse(pr, caller, str(pr), as_holder=True)
    return pr


def _ending_by_result(pr: PullRequest, caller: Caller) -> Ending:
    """When another reports the result, the holder may still record what it saw, such as the merge that it made."""
    return Ending.FINISHED if caller.agent_id == pr.claimed_by else Ending.GIVEN_UP


def _ending_by_update(pr: PullRequest, changes: dict[str, Any], caller: Caller) -> Ending:
    is_cancelled = changes.get("state") == State.CLOSED
    return late_calls.ending_by(caller, pr) if is_cancelled else _ending_by_result(pr, caller)


def _holder(pr: PullRequest) -> str:
    return pr.claimed_by or "system"


def _taken(pr: PullRequest, holder: str, phase: str) -> dict[str, Any]:
    changes = rows.claimed_by(holder) | {"phase": phase}
    if phase == Phase.REVIEW:
        changes["review_state"] = ReviewState.IN_PROGRESS
    if phase == Phase.DEPLOY:
        changes["ready_for_deploy_at"] = pr.ready_for_deploy_at or stamp()
    return changes


def _change(
    pr: PullRequest,
    method: str,
    actor: str | None,
    caller: Caller,
    changes: dict[str, Any],
    ending: Ending = Ending.REVOKED,
) -> PullRequest:
    """Write changes and an audit event. With an `actor`, the record's own history gets a line for each field."""
    before = wire.pr(pr)
    rows.save(pr, ending, **changes)
    moved = {k: v for k, v in wire.pr(pr).items() if v != before[k] and k not in ("heartbeatAt", "updatedAt")}
    if actor:
        line = {"pr_record_id": pr.id, "actor": actor, "method": method, "at": stamp()}
        sql.insert(
            [
                sql.build(PullRequestEvent, field=key, old_value=_text(before[key]), new_value=_text(value), **line)
                for key, value in moved.items()
            ]
        )
    events.record("pr", pr.id, method, caller.name, pr=str(pr), state=pr.state, fields=list(moved))
    return pr


def _text(value: object) -> str | None:
    return value if value is None or isinstance(value, str) else orjson.dumps(value).decode()
