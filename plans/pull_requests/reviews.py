"""What the people who may write to the repository have said of a pull request. Nobody else counts."""

from typing import NamedTuple

from plans.forges.facts import PullRequest, Remark, Review, Verdict
from plans.forges.interface import Forge


class Standing(NamedTuple):
    approved: bool  # at its present commit, and nobody objects
    requests: list[Review]  # for changes, which their authors have not taken back


def standing(forge: Forge, pr: PullRequest) -> Standing:
    by_author: dict[str, list[Review]] = {}
    for review in forge.reviews(pr):
        earlier = by_author.get(review.author, []) if review.verdict == Verdict.CHANGES_REQUESTED else []
        by_author[review.author] = [*(old for old in earlier if old.verdict == Verdict.CHANGES_REQUESTED), review]
    counted = [review for login, reviews in by_author.items() if forge.may_write(login) for review in reviews]
    requests = [review for review in counted if review.verdict == Verdict.CHANGES_REQUESTED]
    approved = any(review.verdict == Verdict.APPROVED and review.commit == pr.head_commit for review in counted)
    return Standing(approved and not requests, requests)


def remarks(forge: Forge, pr: PullRequest, review: Review) -> list[Remark]:
    return [remark for remark in (Remark(review.body), *forge.remarks(pr, review)) if remark.text.strip()]
