"""Tendril's comments on a pull request."""

from contextlib import suppress

from plans.pull_requests import wording
from plans.pull_requests.client import Client, Refused
from plans.pull_requests.replies import Comment


def say_once(github: Client, number: int, sentence: str, quoted: str = "") -> None:
    """`sentence` is Tendril's own, and `quoted` anybody's text. A worker may have died just after saying it."""
    body, path = wording.comment(sentence, quoted), f"issues/{number}/comments"
    with suppress(Refused):  # a locked conversation must not hold up what the comment explains
        if all(comment.body != body for comment in github.all(Comment, path)):
            github.write(Comment, "POST", path, body=body)
