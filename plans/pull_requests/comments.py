"""Tendril's comments on a pull request."""

from contextlib import suppress

from plans.forges.errors import Refused
from plans.forges.facts import Thread
from plans.forges.interface import Forge
from plans.pull_requests import wording


def say_once(forge: Forge, number: int, sentence: str, quoted: str = "") -> None:
    """`sentence` is Tendril's own, and `quoted` anybody's text. A worker may have died just after saying it."""
    body, thread = wording.comment(sentence, quoted), Thread("pull", number)
    with suppress(Refused):  # a locked conversation must not hold up what the comment explains
        if all(comment.body != body for comment in forge.comments(thread)):
            forge.add_comment(thread, body)
