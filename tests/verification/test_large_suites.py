"""Judging a change takes work in step with the number of its tests. These count Python's calls, and time nothing."""

import cProfile
import pstats
import re
from concurrent.futures import ThreadPoolExecutor
from difflib import SequenceMatcher
from threading import Barrier
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from verification.protection import tests as judging
from verification.protection.edits import comparing
from verification.protection.edits.comparing import Comparison
from verification.protection.edits.outline import Part
from verification.protection.findings import Failure, GateFailure
from verification.protection.old_tests import OldTests
from verification.protection.runner_ids import RunnerIds
from verification.protection.touched import TouchedTests
from worktrees.git.history import Change

PATH = "tests/test_cart.py"
TEXTS = st.text("ab_ .[é", max_size=8)
BODIES = st.lists(st.sampled_from("abcd"), max_size=8).map(" ".join)


def calls_in(work, *args):
    profile = cProfile.Profile()
    profile.runcall(work, *args)
    return pstats.Stats(profile).total_calls


def suite(size, name="test_order", total=1):
    return {PATH: "".join(f"def {name}_{n}():\n    assert total({n}) == {total}\n" for n in range(size)).encode()}


def renaming(size):
    heirs = Comparison(suite(size), suite(size, name="test_that_order")).heirs
    assert [heir.name for (heir,) in heirs.values()] == [f"test_that_order_{n}" for n in range(size)]


def explaining_failures(size):
    comparison = Comparison(suite(size), suite(size, total=2))
    touched = SimpleNamespace(comparison=comparison, paths=[PATH], edited=[PATH], unclear=[])
    failures = [Failure(f"{PATH}::test_order_{n}", "") for n in range(size)]
    (finding,) = judging.judge(touched, OldTests(failures=failures), None).findings
    assert len(finding.old_tests) == len(finding.edits) == size


def finding_titles(size):
    ids = RunnerIds(f"cart.test.js::the cart should hold {n} things" for n in range(size))
    assert all(len(ids.named(f"should hold {n} things")) == 1 for n in range(size))


@pytest.mark.parametrize("work", [renaming, explaining_failures, finding_titles])
def test_each_further_test_costs_the_same(work):
    work(1)
    assert calls_in(work, 200) <= 4 * calls_in(work, 50)


def test_a_vanished_test_is_not_compared_word_by_word_with_unlike_ones(monkeypatch):
    monkeypatch.setattr(comparing, "SequenceMatcher", None)
    unlike = {PATH: b"def test_new():\n    with raises(KeyError):\n        stock.take('pears', many=True)\n"}
    assert len(Comparison(suite(3), unlike).files[PATH].losses) == 3


@given(st.lists(TEXTS), TEXTS.filter(bool))
def test_the_index_finds_every_id_that_has_the_name_as_whole_words(ids, name):
    assert RunnerIds(ids).named(name) == [one for one in ids if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", one)]


@given(BODIES, st.lists(BODIES, max_size=6))
def test_the_short_cut_finds_the_most_alike(body, others):
    old, *candidates = (Part("name", "", form) for form in (body, *others))
    likeness = {part: SequenceMatcher(None, old.words, part.words, autojunk=False).ratio() for part in candidates}
    alike = [part for part in candidates if likeness[part] >= comparing.ALIKE]
    assert comparing._most_alike(old, candidates) is max(alike, key=likeness.get, default=None)


def test_judging_a_large_change_holds_up_no_other():
    both_reading = Barrier(2)

    def read(commit, path):
        both_reading.wait(20)
        return suite(1)[PATH]

    def compare(_):
        clone = SimpleNamespace(read=read, changes=lambda a, b: [Change("M", PATH)])
        return list(TouchedTests(clone, "old", "new").comparison.files)

    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(compare, range(2))) == [[PATH], [PATH]]


@pytest.mark.parametrize(
    ("failure", "kind"), [(GateFailure("tests", ""), "behaviour"), (Failure("it (the whole gate)", ""), "lost")]
)
def test_only_a_gate_that_names_no_test_is_explained_by_any_edit(failure, kind):
    comparison = Comparison(suite(1), suite(1, total=2))
    touched = SimpleNamespace(comparison=comparison, paths=[PATH], edited=[PATH], unclear=[])
    assert judging.judge(touched, OldTests(failures=[failure]), None).findings[0].kind == kind
