"""Plans that conflict in one file are resolved one on top of the other, and use no attempt for it."""

import sys

import pytest
from django.db import connection

from plans import jobs
from plans.merge_queue import conflicts
from plans.models import Plan, Run, Turn
from plans.running import dropped_work
from tests.support.landing import GATE

KEEP_BOTH = "sed -i '/^[<=>]\\{7\\}/d' answer"


def appending(shop, words, *more):
    return [shop.completed(f"grep -qx {word} answer || echo {word} >> answer", KEEP_BOTH, *more) for word in words]


def landings(shop, plans):
    return [shop.get(plan)["landing"] for plan in plans]


def own_lines(shop, plan):
    diff = shop.api.get(f"/api/v1/plans/{plan['id']}/diff").content.decode()
    return [line for line in diff.splitlines() if line[:1] in "+-" and line[:3] not in ("+++", "---")]


def test_each_is_resolved_once_before_any_of_them_has_landed(make_shop):
    shop = make_shop('land = "merge"\nattempts = 1')
    plans = appending(shop, "abcd")
    jobs.admissions.drain()
    shop.look()
    jobs.runs.drain()

    assert shop.repo.show("main", "answer").split() == ["0", "a"]
    assert [own_lines(shop, plan) for plan in plans[1:]] == [["+b"], ["+c"], ["+d"]]
    shop.settle()
    assert landings(shop, plans) == ["merged"] * 4
    assert sorted(shop.repo.show("main", "answer").split()) == ["0", "a", "b", "c", "d"]
    assert (Turn.objects.count(), [shop.get(plan)["attempts"] for plan in plans]) == (7, [1] * 4)


@pytest.mark.slow
def test_under_review_one_more_merge_of_each_lands_them_in_any_order(shop):
    plans = appending(shop, "abc")
    shop.merge(*plans)
    shop.settle()
    assert landings(shop, plans) == ["merged", None, None]
    assert f"on top of {plans[1]['slug']}, which must land first" in shop.get(plans[2])["waiting"]["detail"]

    shop.merge(plans[2], plans[1])
    shop.settle()

    assert (landings(shop, plans), Turn.objects.count()) == (["merged"] * 3, 5)


@pytest.mark.slow
def test_nothing_of_the_plan_ahead_lands_with_one_that_was_resolved_on_it(shop):
    plans = [*appending(shop, "a"), *appending(shop, "b", "touch unwanted"), *appending(shop, "c")]
    shop.merge(*plans)
    shop.settle()
    shop.post(plans[1], "reject", {"reason": "No."})

    for _ in range(2):
        shop.merge(plans[2])
        shop.settle()
        if shop.get(plans[2])["landing"]:
            break

    assert landings(shop, plans) == ["merged", "rejected", "merged"]
    assert "unwanted" not in shop.repo.files()


@pytest.mark.parametrize("is_heeded", [True, False])
def test_the_line_of_a_rejected_plan_does_not_land_as_part_of_the_one_behind_it(make_shop, is_heeded):
    shop = make_shop('land = "merge"')
    heeding = (
        f"if {str(is_heeded).lower()} && grep -q 'None of that may [s]urvive' $PROMPT; then sed -i /b/d answer; fi"
    )
    plans = [*appending(shop, "ab"), *appending(shop, "c", heeding if is_heeded else "true")]
    jobs.admissions.drain()
    shop.look()
    jobs.runs.drain()
    shop.post(plans[1], "reject", {"reason": "No."})
    shop.settle()

    landed = sorted(shop.repo.show("main", "answer").split())
    found = [(finding["kind"], 'adds "b"' in finding["reason"]) for finding in shop.get(plans[2])["findings"]]
    assert (landed, found) == ((["0", "a", "c"], []) if is_heeded else (["0", "a"], [("conflict", True)]))


@pytest.mark.parametrize(
    ("versions", "kept"),
    [  # the root, the plan's first version, the old base, the plan on that, the new base, and the result
        ("a; a|c; a|b; a|b|c; a; a|c", None),
        ("a; a|c; a|b; a|b|c; a; a\r|  b\r|c", 'adds "b"'),
        ("a|check; a|check|log; a; a|log; a|check; a|check|log", None),
        ("a|check; a|check|log; a; a|log; a|check; a|log", 'removes "check"'),
        ("b|[a]; b|[a c]; b|[a b]; b|[a b c]; b|[a d]; b|[a c d]", None),
        ("b|[a]; b|[a c]; b|[a b]; b|[a b c]; b|[a d]; b|[a b c d]", 'adds "b"'),
        ("[a b]; [a b c]; [a]; [a c]; [a b]; [a c]", 'removes "b"'),
        ("a; os|a|c; os|a|b; os|a|b|c; a; os|a|c", None),  # both needed it
        ("n 3; n 4; n 4; n 5; n 3; n 4", None),
        ("[old]; [old c]; [old b]; [old b c]; [b]; [old b c]", None),  # `b` has landed, and main has moved on
        ("a; a|c; a|x b; a|x b|c; a; a|c|x y", None),
    ],
)
def test_what_counts_as_taken_over_from_dropped_work(versions, kept):
    root, first, old_base, tip, new_base, result = versions.replace("|", "\n").encode().split(b"; ")
    spans = (root, old_base), (new_base, old_base), (old_base, tip), (root, first), (new_base, result)
    edits = dropped_work.Edits(*(dropped_work.Edit(*span) for span in spans))
    assert next(dropped_work.taken_over(edits), None) == kept


def test_what_a_plan_needed_from_the_start_is_not_blamed_on_the_rejected_one(make_shop):
    shop = make_shop('land = "merge"')
    first = appending(shop, "a")
    rejected = appending(shop, "b", "grep -qx both answer || echo both >> answer")
    heeding = "if grep -q 'None of that may [s]urvive' $PROMPT; then sed -i /^b$/d answer; fi"
    once = "grep -vx both answer > $TMPDIR/rest; { cat $TMPDIR/rest; echo both; } > answer"
    [last] = appending(shop, "c", heeding, once)
    jobs.admissions.drain()
    shop.look()
    jobs.runs.drain()
    shop.post(rejected[0], "reject", {"reason": "No."})
    shop.settle()

    assert landings(shop, [*first, last]) == ["merged"] * 2
    assert sorted(shop.repo.show("main", "answer").split()) == ["0", "a", "both", "c"]
    assert Plan.objects.get(pk=last["id"]).drops == []


@pytest.mark.slow
def test_a_plan_is_not_blamed_for_the_one_ahead(make_shop):
    shop = make_shop('land = "merge"\nattempts = 1', gate=GATE)
    spoiling = f"if grep -q '^===' answer; then touch broken; else echo b >> answer; fi; {KEEP_BOTH}"
    first, spoilt, innocent = *appending(shop, "a"), shop.completed(spoiling), *appending(shop, "c")
    shop.settle()

    assert shop.get(spoilt)["failure"]["code"] == "GATES_FAILED"
    assert landings(shop, [first, innocent]) == ["merged", "merged"]
    assert sorted(shop.repo.show("main", "answer").split()) == ["0", "a", "c"]


@pytest.mark.slow
def test_conflicts_have_a_limit_of_their_own(make_shop, monkeypatch):
    monkeypatch.setattr(conflicts, "MOST_CONFLICTS", 2)
    shop = make_shop('land = "merge"\nattempts = 1')
    [plan] = appending(shop, "a")
    for number in range(3):
        shop.repo.commit({"answer": f"theirs {number}\n"})
        jobs.admissions.drain()
        shop.look()
        jobs.runs.drain()

    plan = shop.get(plan)
    assert (plan["landing"], Run.objects.count()) == ("rejected", 3)
    assert "conflicts with main in answer. Its agent has resolved 2 conflicts" in plan["landing_detail"]


@pytest.mark.slow
def test_one_that_needs_the_plan_ahead_waits_for_it_even_if_it_applies_without(make_shop):
    shop = make_shop("attempts = 1", gate="test ! -e needs-b || grep -qx b answer")
    first_try = "grep -q '^===' answer || { echo c >> answer; exit; }"
    needing = shop.completed(first_try, KEEP_BOTH, "sed -i /^c/d answer; touch needs-b")
    plans = [*appending(shop, "ab"), needing]
    shop.merge(*plans)
    jobs.runs.drain()

    [needing] = shop.merge(needing)
    assert needing["waiting"]["code"] == "CONFLICT"
    shop.merge(plans[1])
    assert landings(shop, plans) == ["merged"] * 3


@pytest.mark.slow
def test_the_base_does_not_become_part_of_a_resolved_plan_whose_pages_it_changes(make_shop, scripted_browser):
    serve = f"cat $(cat parts) > index.html; exec {sys.executable} -m http.server --bind 127.0.0.1 $PORT"
    files = {"parts": "heading", "heading": "<h1>Shop</h1>", "hours": "<p>Open daily"}
    shop = make_shop(more=f"[gates.home]\nsuite = 'visual'\nserve = '{serve}'", files=files)
    lines = ("grep -qx c answer || echo c >> answer", KEEP_BOTH, "echo '<p>Closed' > hours")
    plans = [*appending(shop, "ab"), shop.completed(*lines, profile="strict")]
    shop.merge(*plans)
    jobs.runs.drain()
    shop.merge(plans[1])
    shop.repo.commit({"parts": "heading hours"})

    shop.merge(plans[2])
    shop.settle()

    assert shop.get(plans[2])["waiting"]["code"] == "VISUAL"
    assert sorted(own_lines(shop, plans[2])) == ["+<p>Closed", "+c", "-<p>Open daily"]


def test_a_conflict_in_a_file_whose_name_is_not_utf_8_is_resolved_like_any_other(shop):
    name = "$(printf 'caf\\351')"
    steps = "grep -qsx {0} {1} || echo {0} >> {1}; sed -i '/^[<=>]\\{{7\\}}/d' {1}"
    plans = [shop.completed(steps.format(word, name)) for word in "ab"]
    shop.merge(*plans)
    shop.settle()
    assert landings(shop, shop.merge(plans[1])) == ["merged"]

    Plan.objects.update(conflicts=["caf\udce9" if connection.vendor == "sqlite" else ""])  # as 0.1.0 stored it
    assert landings(shop, plans) == ["merged"] * 2
