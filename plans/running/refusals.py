"""When a provider refuses a turn, another agent takes over or the run waits. Neither uses an attempt."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import takewhile

from django.db.models import Q
from django.utils import timezone

from plans import pauses
from plans.agents import Agent, TurnEnding, TurnResult
from plans.models import Turn
from plans.running import lineup
from plans.running.active import ActiveRun, Ended, Wait
from plans.standing import Waiting
from tendril import plain
from tendril.core.back_off import BackOff

RETRY = BackOff(timedelta(seconds=5), timedelta(minutes=15))
MOST_REFUSALS = 100  # in a row, which is about a day if the provider names no time
LONGEST_WAIT = timedelta(days=8)  # a weekly limit fits
# Trouble that passes sooner than this is not worth losing the conversation for.
PATIENCE = 2
SHORT_WAIT = timedelta(minutes=2)
REASON_CHARS = 400


def wait_or_hand_over(active: ActiveRun, agent: Agent, result: TurnResult, others: Sequence[Agent]) -> None:
    """Return only if neither can help. `others` could do its job, and may include it."""
    is_login = result.ending is TurnEnding.LOGIN_FAILED
    count = 0 if result.usage.output_tokens else active.run.rate_limits
    if count >= MOST_REFUSALS:
        code = "AGENT_LOGIN_FAILED" if is_login else "AGENT_RATE_LIMITED"
        raise Ended(code, f"The provider refused {count} times in a row: {result.detail}")
    now = timezone.now()
    retry_at = min(max(now + RETRY.after(count), result.retry_at or now), now + LONGEST_WAIT)
    reason = plain.line(result.detail, REASON_CHARS)
    others = [other for other in others if other.name != agent.name and not pauses.ordered_for(other.name)]
    if is_login and all(_cannot_log_in(active, other) for other in others) and not _login_may_recover(active, agent):
        return
    active.lease.write(rate_limits=count + 1)
    back = agent
    if is_login or result.out_of_quota or count >= PATIENCE or retry_at > now + SHORT_WAIT:
        streak = _refusals_in_all_runs(active, agent) if result.out_of_quota else 0
        _note_away(active, max(retry_at, now + RETRY.after(streak)))
        for other in others:
            if not (until := lineup.away_until(active, other)):
                raise Wait(Waiting.WORKER, f"{other.name} is next. {reason}", timedelta(0))
            if until < retry_at:
                back, retry_at = other, until
    cause = "a refused login" if is_login else "a rate limit or outage"
    outlook = f"Trying {back.name} again {_when(retry_at)}, after {cause}."
    if retry_at > now + SHORT_WAIT:
        outlook += " `tendril resume` tries it now."
    raise Wait(Waiting.RATE_LIMIT, f"{outlook} {reason}", retry_at - now)


def worked_lately(active: ActiveRun, agent: Agent) -> bool:
    return lineup.recent_turns(active, agent).filter(Q(ending=TurnEnding.DONE) | Q(output_tokens__gt=0)).exists()


def _cannot_log_in(active: ActiveRun, agent: Agent) -> bool:
    return active.run.turns.filter(agent=agent.name).values_list("ending", flat=True).last() == TurnEnding.LOGIN_FAILED


def _login_may_recover(active: ActiveRun, agent: Agent) -> bool:
    """A token that is being replaced is refused for a moment."""
    is_early = active.run.rate_limits <= PATIENCE
    if not active.plan.task:  # a person who runs a plan wants to know soon
        return is_early and worked_lately(active, agent)
    is_the_author = active.run.needs_turn  # once that is paused, a failure returns the task to the queue
    return worked_lately(active, agent) or (not pauses.for_failures_of(agent.name) if is_the_author else is_early)


def _refusals_in_all_runs(active: ActiveRun, agent: Agent) -> int:
    """In a row, before this one. Spent credit has no reset, and each new run would otherwise find that out again."""
    newest_first = lineup.recent_turns(active, agent).reverse().values_list("retry_at", flat=True)[1:MOST_REFUSALS]
    return len(list(takewhile(bool, newest_first)))


def _note_away(active: ActiveRun, until: datetime) -> None:
    with active.lease.guard():
        Turn.objects.filter(pk=active.run.turns.latest("id").pk).update(retry_at=until)


def _when(time: datetime) -> str:
    time = time.astimezone(UTC)
    day = "" if time.date() == timezone.now().date() else f"on {time:%Y-%m-%d} "
    return f"{day}at {time:%H:%M:%S} UTC"
