"""A comment on a running plan goes to its agent at once, and uses no attempt."""

from collections.abc import Iterator
from contextlib import contextmanager

from plans.running import lineup, prompts
from plans.running.active import ActiveRun
from tendril.plain import counted
from worktrees.errors import Stopped


def mark_all_as_read(active: ActiveRun) -> None:
    """Call it before writing a prompt, which has every open comment."""
    if active.look_for_comments() > active.run.last_comment:
        active.lease.write(last_comment=active.newest_comment)


def next_message(active: ActiveRun) -> str:
    """The comments that the agent at work has not been given. Each is returned once."""
    if not active.has_unread_comment():
        return ""
    unread = list(active.plan.annotations.filter(is_open=True, pk__gt=active.run.last_comment))
    if not unread:
        active.look_for_comments()  # it has been deleted again
        return ""
    active.lease.write(last_comment=unread[-1].pk)
    active.log.say(f"Passing {counted(len(unread), 'new comment')} to {active.agent.name}.")
    return prompts.for_steering(unread)


def stop_for_a_late_comment(active: ActiveRun) -> None:
    if active.stops_for_comments and active.look_for_comments() > active.run.last_comment:
        raise Stopped


@contextmanager
def unless_a_comment_comes(active: ActiveRun) -> Iterator[None]:
    """Judging work that is about to change is a waste, so a comment ends the block and reopens the last turn."""
    active.stops_for_comments = bool(active.run.attempts_left)  # only if an agent has worked in this run
    try:
        yield
    except Stopped:
        if active.must_stop():
            raise
        if active.look_for_comments() > active.run.last_comment:  # or it has been deleted again
            active.log.say("Back to the agent: there is a new comment.")
            lineup.give_back_attempt(active, needs_turn=True, consent=None, feedback="")
    finally:
        active.stops_for_comments = False
