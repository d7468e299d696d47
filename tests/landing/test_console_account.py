"""What the console says has happened to a plan, and which step it offers, with a scripted agent."""

import html
import random
import re

import pytest
from django.utils.html import strip_tags

from plans.merge_queue import reverts
from plans.models import Annotation, Plan, Turn
from tendril.console import agents, charts, diffs, inbox, since_merge
from tendril.core.admin.display import url_for, url_of
from tests.support.landing import script

QUEUE = "/admin/landing/entry/"
RESOLVING = "if grep -q '<<<<' answer; then echo both > answer; else echo second > answer; fi"


def row(plan):
    return Plan.objects.get(pk=plan["id"])


def read(person, url):
    return " ".join(html.unescape(strip_tags(person.get(url).text.partition('id="content"')[2])).split())


def main_buttons(person, plan):
    standing = re.search(r'class="card pad standing.*?</section>', person.get(url_of(row(plan))).text, re.DOTALL)[0]
    return re.findall(r'class="button primary"[^>]*>([^<]+)', standing)


def figure(title):
    return next(chart for charts_ in charts.over(7).values() for chart in charts_ if chart.title == title).headline


def test_a_plan_that_conflicts_in_the_queue_is_followed_until_it_lands(shop, operator):
    first, second = shop.completed("echo first > answer"), shop.completed(RESOLVING, "touch same", title="Second")
    for plan in (first, second):
        operator.do(row(plan), "merge")
    shop.settle()

    queue = read(operator, QUEUE)
    assert re.search("Left the queue without landing.*Second.*Queued by olga.*Sent back by tendril.*answer", queue)
    [item] = inbox.items()
    assert item.reason.startswith("The merge queue sent it back") and "answer" in item.reason
    assert "/do/merge/" not in operator.get("/admin/").text
    [changed] = since_merge.account_of(row(second)).files
    assert (changed.path, changed.before, changed.after) == ("answer", ["-0", "+second"], ["-first", "+both"])
    assert "Only as it is now" in read(operator, url_of(row(second)))

    operator.do(row(second), "merge")
    shop.settle()
    assert "Left the queue" not in read(operator, QUEUE) and not since_merge.account_of(row(second))


def test_a_gate_that_failed_in_the_queue_is_on_the_plan_which_can_go_back_to_its_agent(make_shop, operator):
    shop = make_shop("attempts = 1")
    mending = "if grep -q 'left-[a] and its' $PROMPT; then rm right-a; touch mended; else touch right-a; fi"
    left, right = shop.completed("touch left-a"), shop.completed(mending)
    shop.merge(left)
    shop.merge(right)
    assert (row(right).standing, main_buttons(operator, right)) == ("rejected", ["Have the agent try again"])
    for url in (QUEUE, "/admin/", "/admin/plans/plan/"):
        assert "it fails" in read(operator, url) and "## Gate" not in read(operator, url)
    assert "Merge anyway" not in read(operator, url_of(row(right)))

    operator.do(row(right), "retry")
    shop.settle()

    gates = operator.get(url_of(row(right))).text.partition('id="gates"')[2]
    assert "Merge queue" in gates and "left-a and its partner clash" in gates
    assert main_buttons(operator, right) == ["Merge"]


def test_a_question_and_a_cancellation_are_not_listed_as_failures(shop, operator):
    asking = shop.run(title="Asks", description=script("echo 'TENDRIL-QUESTION: Which?'"))
    cancelled = shop.post(shop.start(title="Stopped"), "cancel")
    crashed = shop.run(title="Crashes", description=script("exit 3"))

    def listed(state):
        return [plan.title for plan in operator.get(f"/admin/plans/plan/?state={state}").context["cl"].result_list]

    assert [listed(state) for state in ("Failed", "question", "cancelled")] == [["Crashes"], ["Asks"], ["Stopped"]]
    assert ["Failed" in read(operator, url_of(row(plan))) for plan in (asking, cancelled, crashed)] == [0, 0, 1]
    assert dict(agents.inside())["scripted"].failed == 1


def test_charts_count_a_crash_and_a_deleted_plan_and_mark_estimates(shop, operator):
    [landed] = shop.merge(shop.completed("touch one"))
    crashed = shop.run(description=script("exit 3"))
    asking = shop.run(description=script("echo 'TENDRIL-QUESTION: Which?'"))
    verified_again = shop.completed("touch two")
    shop.then(verified_again, "verify")
    Turn.objects.update(cost_usd=1, cost_is_estimate=True)
    assert figure("First-try pass rate") == "67%"
    for plan in (landed, crashed, asking):
        operator.do(row(plan), "delete")

    assert [figure(title) for title in ("Landed per day", "First-try pass rate")] == ["1", "67%"]
    assert figure("Cost by agent") == "~$4.00"
    assert re.search(r"1 ?landed.*1 ?failed.*~\$4.00 ?spent", read(operator, "/admin/"))
    assert shop.api.get("/api/v1/digest").json()["counts"]["landed"] == 1
    assert landed["id"] not in read(operator, "/admin/core/event/?q=").partition("Filter")[2]


def test_gates_that_ran_without_an_agent_are_no_attempt_of_its(shop, operator):
    plan = shop.then(shop.completed("touch one"), "verify")
    assert re.search(r"Gate ?Attempt 1 \w+ ?No agent", read(operator, url_of(row(plan))))


def test_a_plan_that_git_has_reverted_says_so_once_and_invites_no_edit(shop, operator):
    [plan] = shop.merge(shop.completed("touch one"))
    shop.repo.git("revert", "--no-edit", "HEAD")
    reverts.notice_everywhere()

    page = read(operator, url_of(row(plan)))
    assert (page.count("It was reverted by"), "Revert noticed by tendril" in page) == (1, True)
    assert "to comment" not in page


def test_last_words_without_a_change_can_be_answered(shop, operator):
    asking = "if grep -q 'Use [b]lue' $PROMPT; then touch blue; else echo Tell me the colour.; fi"
    plan = shop.run(description=script(asking))
    assert "Tell me the colour." in read(operator, "/admin/") and main_buttons(operator, plan) == ["Answer"]

    operator.do(row(plan), "answer", text="Use blue")

    assert shop.work(plan)["state"] == "Completed"


def test_a_branch_is_submitted_for_another_base(shop, operator):
    shop.repo.git("branch", "release")
    shop.repo.git("switch", "-c", "fix")
    shop.repo.commit({"fix": "1"})
    shop.repo.git("switch", "main")
    sent = {"repository": shop.create() and Plan.objects.get().repository_id, "from_branch": "fix"}
    url = f"{url_for(Plan, 'changelist')}new/branch/"
    assert 'value="fix"' in operator.post(url, sent | {"base": "no-such"}).text

    plan = operator.post(url, sent | {"base": "release"}, follow=True).context["row"]
    shop.settle()
    assert "onto release" in read(operator, "/admin/")
    operator.do(plan, "merge")
    shop.settle()

    assert "It landed on release" in read(operator, url_of(plan))
    assert ("fix" in shop.repo.files("release"), "fix" in shop.repo.files("main")) == (True, False)


def test_a_comment_is_changed_only_by_its_author_or_an_administrator(shop, operator, signed_in):
    plan = row(shop.create())
    operator.do(plan, "comment", text="Use floats.")
    comment, other = Annotation.objects.get(), signed_in("operator", "otto")
    assert "/plans/annotation/" not in other.get(url_of(plan)).text
    assert "Only an admin" in other.do(comment, "delete")

    assert "Use Decimal." in operator.do(comment, "edit", text="Use Decimal.")
    assert Annotation.objects.get().text == "Use Decimal."
    signed_in("administrator").do(comment, "delete")
    assert not Annotation.objects.exists()


def test_cancelling_in_bulk_asks_first(shop, operator):
    plan = shop.start()
    sent = dict(re.findall(r'name="(seen-\w+)" value="([^"]+)"', operator.get("/admin/plans/plan/").text))
    sent |= {"action": "cancel", "_selected_action": [plan["id"]], "index": 0}
    assert "Its run stops" in operator.post("/admin/plans/plan/", sent).text
    assert row(plan).standing == "running"


@pytest.mark.parametrize("seed", range(20))
def test_two_diffs_differ_just_where_their_added_and_removed_lines_do(seed):
    chance = random.Random(seed)

    def edits():
        lines = ["+a", "-a", "+b", "+++ c"]
        return {path: chance.choices(lines, k=chance.randint(1, 2)) for path in chance.sample("xyz", 2)}

    def patch(path, lines):
        start = [f"diff --git a/{path} b/{path}", f"--- a/{path}", f"+++ b/{path}"]
        return "\n".join([*start, f"@@ -{chance.randint(1, 99)} +1 @@", f" context {chance.random()}", *lines, ""])

    def diff(files):
        return diffs.Changes("".join(patch(*file) for file in files.items()))

    merged, present = edits(), edits()
    found = {file.path: file for file in since_merge.changed_files(diff(merged), diff(present))}
    assert set(found) == {path for path in "xyz" if merged.get(path) != present.get(path)}
    for path, file in found.items():
        assert sorted(merged.get(path, []) + file.after) == sorted(present.get(path, []) + file.before)
