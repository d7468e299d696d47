"""What the people who may write to the repository have said of a pull request. Nobody else counts."""

from typing import NamedTuple
from urllib.parse import quote

from plans.pull_requests.client import Client, Refused
from plans.pull_requests.replies import Comment, Permission, PullRequest, Review

APPROVED, CHANGES_REQUESTED, DISMISSED = "APPROVED", "CHANGES_REQUESTED", "DISMISSED"


class Standing(NamedTuple):
    approved: bool  # at its present commit, and nobody objects
    requests: list[Review]  # for changes, which their authors have not taken back


def standing(github: Client, pr: PullRequest) -> Standing:
    by_author: dict[str, list[Review]] = {}
    for review in github.all(Review, f"pulls/{pr.number}/reviews"):  # oldest first
        if review.user and review.state in (APPROVED, CHANGES_REQUESTED, DISMISSED):
            earlier = by_author.get(review.user.login, []) if review.state == CHANGES_REQUESTED else []
            by_author[review.user.login] = [*(old for old in earlier if old.state == CHANGES_REQUESTED), review]
    counted = [review for login, reviews in by_author.items() if _may_write(github, login) for review in reviews]
    requests = [review for review in counted if review.state == CHANGES_REQUESTED]
    approved = any(review.state == APPROVED and review.commit_id == pr.head.sha for review in counted)
    return Standing(approved and not requests, requests)


def remarks(github: Client, pr: PullRequest, review: Review) -> list[Comment]:
    """The review's text, and its own comments on lines. Replies to those may be anybody's."""
    comments = github.all(Comment, f"pulls/{pr.number}/comments")
    own = [comment for comment in comments if comment.pull_request_review_id == review.id]
    return [comment for comment in (Comment(body=review.body), *own) if comment.body.strip()]


def _may_write(github: Client, login: str) -> bool:
    """`author_association` would not do: a member or a collaborator may have read access alone."""
    try:
        return github.get(Permission, f"collaborators/{quote(login, safe='')}/permission").permission in (
            "admin",
            "write",
        )
    except Refused as error:
        if error.http_status != 404:
            raise
        return False
