"""The page of a stack, its row in the inbox and the digest, on made-up plans."""

import html
import re
from datetime import timedelta
from importlib import import_module

import pytest
from django.apps import apps
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import made_up
from plans import editing, sizes
from plans.models import ParentLink, Plan, Turn
from tendril.console import diffs, findings, inbox
from tendril.core.admin.display import url_for, url_of

MARKUP = '<img src=x onerror="alert(1)">'
VISUAL = made_up.FAILED | {"waiting": "VISUAL", "failure_code": "VISUAL_DIFFERENCE"}
RUNNING = {"standing": "running", "waiting": "", "phase": "agent", "needs_person_since": None}


@pytest.fixture
def plans(db):
    made_up.fill(0, 0)
    return made_up.stack(4, seed=1)


def address(plan):
    return url_for(Plan, "stack", plan.pk)


def seen_on(person, plan):
    return re.search(r'id="merge".*name="seen" value="([^"]+)"', person.get(address(plan)).text)[1]


def merge(person, plan, seen, **fields):
    return html.unescape(person.post(address(plan), {"seen": seen, **fields}, follow=True).text)


def queued(plans):
    return [Plan.objects.get(pk=plan.pk).standing == "queued" for plan in plans]


def change(plan, **fields):
    Plan.objects.filter(pk=plan.pk).update(**fields)


def test_one_merge_is_for_the_whole_stack_and_twice_is_once(operator, plans):
    seen = seen_on(operator, plans[2])
    assert "You have merged 4 plans" in merge(operator, plans[0], seen)
    assert list(inbox.items()) == []  # though no worker has told their tasks yet
    first = list(Plan.objects.values_list("moved_at", flat=True))
    assert "has changed" not in merge(operator, plans[0], seen)
    assert (queued(plans), list(Plan.objects.values_list("moved_at", flat=True))) == ([True] * 4, first)


@pytest.mark.parametrize(
    "meanwhile",
    [
        lambda plan: change(plan, commit="1" * 40),
        lambda plan: change(plan, doubts=["No gate covers it."]),
        lambda plan: change(plan, findings=[made_up.FINDING]),
        lambda plan: change(plan, **RUNNING),
        lambda plan: editing.annotate(plan, "sam", text="Wait"),
        lambda plan: editing.reject(plan, "sam", "No"),
    ],
    ids=["commit", "doubt", "finding", "run", "comment", "rejection"],
)
def test_a_stale_page_merges_nothing_unless_the_change_is_above_the_chosen_plan(operator, plans, meanwhile):
    seen = seen_on(operator, plans[0])
    meanwhile(plans[2])
    assert "has changed since that page was loaded" in merge(operator, plans[0], seen)
    assert queued(plans) == [False] * 4
    merge(operator, plans[0], seen, up_to=plans[1].pk)
    assert queued(plans) == [True, True, False, False]


def test_a_merge_also_names_the_plans_that_were_queued_already(operator, plans):
    merge(operator, plans[0], seen_on(operator, plans[0]), up_to=plans[0].pk)
    said = merge(operator, plans[0], seen_on(operator, plans[0]))
    assert "You have merged 3 plans" in said and f"In the merge queue already: {plans[0].slug}." in said


def test_merging_up_to_a_plan_leaves_its_siblings(operator, plans):
    ParentLink.objects.filter(child=plans[2]).update(parent=plans[0])
    merge(operator, plans[0], seen_on(operator, plans[0]), up_to=plans[2].pk)
    assert queued(plans) == [True, False, True, False]


@pytest.mark.parametrize(
    ("state", "why"), [(RUNNING, "still running"), (made_up.FAILED, "has failed"), (VISUAL, "visual difference")]
)
def test_it_says_what_it_leaves_out_and_why(operator, plans, state, why):
    change(plans[2], **state)
    assert re.search(f"It leaves out .*{why}", operator.get(address(plans[0])).text)
    told = merge(operator, plans[0], seen_on(operator, plans[0]))
    assert re.search(f"Left out: {plans[2].slug}. [^.]*{why}.*landing only after it: {plans[3].slug}", told)
    assert queued(plans) == [True, True, False, True]


def test_only_an_operator_merges_and_only_what_a_page_named(operator, signed_in, plans):
    seen, viewer = seen_on(operator, plans[0]), signed_in("viewer")
    assert not re.search("/do/|<button[^>]*>(Merge|Reject)", viewer.get(address(plans[0])).text)
    assert viewer.post(address(plans[0]), {"seen": seen}).status_code == 403
    for odd in ({"seen": ""}, {"seen": "a:b"}, {"seen": "a:b:c"}, {"seen": "\0::"}, {"seen": seen, "up_to": "x"}):
        assert re.search("named no plans|Nothing was merged", merge(operator, plans[0], **odd))
    assert queued(plans) == [False] * 4


def test_findings_and_the_reviewers_opinion_show_as_text_for_their_commit(operator, plans):
    first = plans[0]
    change(first, detail="Behaviour has changed.")
    assert "Behaviour has changed." in operator.get("/admin/").text
    for url in (url_of(first), address(first)):
        page = operator.get(url).text
        assert re.search(r'class="case">\s*<div><h4>Fails as it was.*?test_total\[eur\].*?\n.*?The edit to', page)
        assert "Yen have no decimals" in page and "a model's opinion, not a gate" in page
    test, edit = {"id": MARKUP, "message": MARKUP}, dict.fromkeys(("test", "before", "after"), MARKUP)
    finding = {"path": MARKUP, "kind": "assertion", "reason": MARKUP, "old_tests": [test], "edits": [edit]}
    remark = dict.fromkeys(("path", "line", "text"), MARKUP)
    review = dict.fromkeys(("verdict", "summary", "agent"), MARKUP) | {"comments": [remark], "commit": first.commit}
    gates = {"gates": [{"name": MARKUP, "status": MARKUP}], "old_tests": MARKUP}
    Plan.objects.update(title=MARKUP, summary=MARKUP, findings=[finding], review=review, verification=gates)
    for url in ("/admin/", url_of(first), address(first)):
        assert "<img src=x" not in operator.get(url).text
    assert "The old tests still pass" in operator.get(address(first)).text
    assert "opinion" not in operator.get(url_of(plans[1])).text


def test_a_plan_from_before_findings_still_names_its_protected_files(operator, plans):
    change(plans[0], findings=[])
    assert operator.get(address(plans[0])).text.count("tests/test_cart.py") == 2


def test_a_finding_that_the_reviewer_cleared_is_shown_but_not_first(operator, plans):
    change(plans[0], protected_changes=[], review=None, findings=[made_up.FINDING | {"cleared_by": "codex"}])
    page = operator.get(address(plans[0])).text
    assert "cleared by the reviewer, codex" in page and 'id="first"' not in page


def test_each_failing_old_test_stands_beside_its_own_edit():
    failed = ["t.py::Cart::test_sum[1]", "t.py::Cart::test_sum[2]", "t.py::test_sum", "t.py::test_untouched"]
    edits = [{"test": name} for name in ("test_sum", "test_sum_twice", "Cart.test_sum")]
    plan = Plan(findings=[{"path": "t.py", "old_tests": [{"id": name} for name in failed], "edits": edits}])
    cases = findings.of(plan)["listed"][0]["cases"]
    assert [([test["id"] for test in case.failures], case.edit) for case in cases] == [
        (failed[:2], edits[2]),
        (failed[2:3], edits[0]),
        (failed[3:], None),
        ([], edits[1]),
    ]


LINES = st.lists(st.tuples(st.sampled_from("+- "), st.sampled_from(["", "x", "++ b", "-- a", "diff --git a b"])))


@given(st.lists(LINES, max_size=4))
def test_the_size_counts_files_and_lines_whatever_the_lines_hold(files):
    header = "diff --git a/f b/f\n--- a/f\n+++ b/f\n@@ -1 +1 @@\n"
    diff = "".join(header + "".join(f"{sign}{text}\n" for sign, text in lines) for lines in files)
    signs, size, shown = [sign for lines in files for sign, _ in lines], sizes.of(diff), diffs.Changes(diff)
    assert size == {"files": len(files), "added": signs.count("+"), "removed": signs.count("-"), "is_cut": False}
    assert (shown.added, shown.removed) == (size["added"], size["removed"])


def test_an_upgrade_counts_the_diffs_that_were_there(plans):
    Plan.objects.update(size=None)
    import_module("plans.migrations.0008_plan_size").count_old_diffs(apps, connection.schema_editor())
    assert [plan.size for plan in Plan.objects.all()] == [{"files": 1, "added": 1, "removed": 1, "is_cut": False}] * 4


def test_a_stack_of_fifty_takes_the_queries_of_a_stack_of_four(operator, api, plans):
    def queries(plan):
        calls = {"inbox": (operator, "/admin/"), "page": (operator, address(plan)), "plan": (operator, url_of(plan))}
        calls |= {"api": (api, f"/api/v1/plans/{plan.pk}/stack"), "digest": (api, "/api/v1/digest")}
        counts = {}
        for name, (client, url) in calls.items():
            with CaptureQueriesContext(connection) as made:
                assert client.get(url).status_code == 200
            assert name == "plan" or not any("plans_diff" in query["sql"] for query in made)
            counts[name] = len(made)
        return counts

    operator.get("/admin/")  # the first visit writes to the session
    few, many = queries(plans[-1]), queries(made_up.stack(50, seed=2)[-1])
    assert few == many
    assert many["inbox"] <= 32 and many["page"] <= 12, many


def test_the_digest_says_what_landed_waits_and_failed_within_a_tokens_reach(api, api_for, plans):
    made_up.fill(1, 12, seed=3)
    now = timezone.now()
    since = {"since": (now - timedelta(minutes=1)).isoformat()}
    for model, time in ((Turn, "reported_at"), (Plan, "moved_at")):
        model.objects.update(**{time: now - timedelta(days=2)})
    merged = Plan.objects.filter(standing="merged")
    merged.update(landed_at=now - timedelta(days=2))
    change(new := merged[0], landed_at=now, repository=plans[0].repository)
    change(plans[3], **made_up.FAILED, needs_person_since=now)
    Turn.objects.create(repository=plans[0].repository, attempt=1, cost_usd=1.5)

    found = api.get("/api/v1/digest", since).json()
    assert found["headline"] == f"1 landed, {len(list(inbox.items()))} waiting, 1 failed, 1 unfinished, $1.50 spent"
    assert ([plan["id"] for plan in found["landed"]], found["failed"][0]["task"]) == ([new.pk], plans[3].task)
    [stack] = [item for item in found["waiting"] if item["kind"] == "stack"]
    assert [plan["slug"] for plan in stack["plans"]] == [plan.slug for plan in plans]
    assert "hitl" in [item["kind"] for item in found["waiting"]]

    limited = api_for(agent_id="ann", scopes=["plans:read"], repos=["acme/api"]).get("/api/v1/digest", since).json()
    assert (limited["landed"], limited["failed"], limited["cost_usd"]) == ([], [], None)
    assert {(item["repo"], bool(item["plans"])) for item in limited["waiting"]} == {("acme/api", True)}
    for bad in ("", "yesterday", "0001-01-01T00:00+10:00"):
        assert api.get("/api/v1/digest", {"since": bad}).json()["code"] == "INVALID_PARAMETER"
