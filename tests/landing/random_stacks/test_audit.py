"""The audit of the random stacks can fail: each kind of breach is made by hand."""

from collections import Counter

import pytest

from tests.landing.random_stacks import audit
from tests.landing.random_stacks.story import Decision, Story

A, B = ("a", {"work/a": "a A\n"}), ("b", {"work/b": "b B\n"})
MERGE_A, MERGE_B = (
    Decision("merge", name.upper(), 1, 1, Counter([(f"work/{name}", f"{name} {name.upper()}")])) for name in "ab"
)
STOP_B, RESUME_B = Decision("stop", "B", 1, 1), Decision("resume", "B", 1, 1)
NO_CONSENT = "b landed without consent to these lines"


def b_with(files):
    return "b", B[1] | files


@pytest.mark.parametrize(
    ("landings", "story", "breach"),
    [
        ([A, B], {"land": "review", "decisions": [MERGE_A, MERGE_B]}, None),
        ([A, B], {"land": "review", "decisions": [MERGE_A]}, NO_CONSENT),
        ([A, B], {"land": "review", "decisions": [MERGE_A, MERGE_B, STOP_B, RESUME_B]}, NO_CONSENT),
        ([A, B], {"land": "review", "decisions": [MERGE_A, Decision("merge", "B", 1, 0, MERGE_B.change)]}, NO_CONSENT),
        ([A, b_with({"more": "b B\n"})], {"land": "review", "decisions": [MERGE_A, MERGE_B]}, NO_CONSENT),
        ([A, b_with({"guarded/b": "b B\n"})], {}, NO_CONSENT),
        ([A, B], {"decisions": [STOP_B]}, "b landed although it was rejected or withdrawn"),
        ([A, b_with({"more": "a A\n"})], {}, "b brought another's line of more: a A"),
        ([A, b_with({"work/a": ""})], {}, "b removed another's line of work/a: a A"),
        ([A, b_with({"left-1": "", "right-1": ""})], {}, "the base was red after b"),
        ([B, A], {}, "b landed before a"),
        ([A, B, B], {}, "b landed twice"),
        ([A], {}, "b never landed"),
        ([A, B], {"revisions": [("B", "revision B")]}, "a revision is missing: revision B"),
        ([A, b_with({"work/b": "also shared B\n"})], {}, "b landed without its line of shared"),
        ([A, B], {"pushed": ["1234"]}, "the teammate's 1234 is gone"),
    ],
)
def test_the_audit_names_the_breach(repo, landings, story, breach):
    for task, files in landings:
        repo.commit(files, f"Work\n\nTendril-Plan: {task.upper()}\nTendril-Task: {task}")
    story = Story(**{"land": "merge", "needs": {"a": set(), "b": {"a"}}} | story)
    assert audit.breaches(repo, story, Counter("AB")) == ([breach] if breach else [])
