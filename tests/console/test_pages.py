"""Every page, empty and full."""

import html
import re
from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from django.utils.html import strip_tags

from benchmarks import made_up
from plans.models import Annotation, Diff, LogLine, Plan, Turn
from plans.pull_requests.models import Pull, Submission
from tasks import access, creation, prs
from tasks.models import Task
from tendril.console import agents, charts, visits
from tendril.core.admin.display import url_of
from tendril.core.models import Event
from verification.models import Flake, GateResult, Report

MARKUP = '<img src=x onerror="alert(1)">'


@pytest.fixture
def boss(signed_in):
    return signed_in("administrator")


@pytest.fixture
def plan(db):
    made_up.fill(20, 20)
    return Plan.objects.filter(standing="held").last()


def queries(person, url):
    with CaptureQueriesContext(connection) as made:
        assert person.get(url).status_code == 200, url
    return len(made)


def test_an_empty_install_says_what_to_do_first(boss):
    assert {boss.get(url).status_code for url in made_up.pages().values()} == {200}
    assert boss.get("/admin/tasks/").status_code == 200
    assert "Register a repository" in boss.get("/admin/").text


def test_query_counts_do_not_grow_with_rows(boss, plan):
    made_up.enlarge(plan, files=1, lines=2, log_bytes=600)
    made_up.fill(100, 250, seed=1)  # enough to fill the inbox, which is then counted
    pages = made_up.pages() | {"plan": url_of(plan)}
    few = {name: queries(boss, url) for name, url in pages.items()}
    made_up.fill(400, 250, seed=2)
    made_up.enlarge(plan, files=30, lines=10, log_bytes=30_000)
    Report.objects.filter(pk__in=list(Report.objects.values_list("pk", flat=True)[:6])).update(subject=plan.pk)
    many = {name: queries(boss, url) for name, url in pages.items()}
    assert {name: (few[name], many[name]) for name in pages if many[name] > few[name]} == {}


def test_a_short_list_and_a_full_one_take_the_same_queries(boss, plan):
    lists = [url for url in made_up.pages().values() if url.count("/") == 4 and "?" not in url]
    few = [queries(boss, url) for url in lists]
    made_up.fill(200, 200, seed=1)
    assert all(queries(boss, url) <= count + 1 for url, count in zip(lists, few, strict=True))


def test_text_from_agents_stays_text(boss, plan):
    made_up.enlarge(plan, files=1, lines=2, log_bytes=600)
    Task.objects.update(title=MARKUP, description=MARKUP, blocked_reason=MARKUP, session=MARKUP, pr_url="javascript:x")
    Task.objects.exclude(claimed_by=None).update(claimed_by=MARKUP)
    Plan.objects.update(title=MARKUP, description=MARKUP, agent=MARKUP, detail=MARKUP)
    GateResult.objects.update(
        name=MARKUP, excerpt=MARKUP, output=MARKUP, failed_tests=[{"id": MARKUP, "message": MARKUP}]
    )
    LogLine.objects.update(text=MARKUP)
    Annotation.objects.update(text=MARKUP)
    Diff.objects.update(text=f"diff --git a/{MARKUP} b/{MARKUP}\n--- a\n+++ b\n@@ -1 +1 @@ {MARKUP}\n-a\n+{MARKUP}\n")
    for url in (*made_up.pages().values(), url_of(plan), f"/admin/plans/plan/{plan.pk}/log/"):
        reply = boss.get(url)
        assert "<img src=x" not in reply.text and 'href="javascript' not in reply.text, url
        assert "default-src 'self'" in reply["Content-Security-Policy"]
    assert "&lt;img src=x" in boss.get(url_of(plan)).text


def test_no_page_shows_a_raw_time_id_or_event_name(boss, plan):
    caller = access.admin("bot")
    record, _ = prs.claim({"repo": "acme/shop", "prNumber": 7, "commitSha": "abc", "claimedBy": "bot"}, caller)
    prs.skip(record.pk, caller)
    Flake.objects.update(carries=[plan.pk])
    for url in (*made_up.pages().values(), url_of(plan), url_of(record)):
        text = strip_tags(boss.get(url).text.partition('id="content"')[2])
        assert not re.findall(r"\d{4}-\d\d-\d\dT\d\d|[rR]ecordSkip|skipCount|\b01[0-9A-Z]{24}\b", text), url
    assert f'href="{url_of(plan)}">{plan.title}<' in boss.get("/admin/verification/flake/").text


def test_a_huge_diff_and_log_arrive_in_parts(boss, plan):
    made_up.enlarge(plan, files=1, lines=20_000, log_bytes=1_000_000)
    url = f"/admin/plans/plan/{plan.pk}"
    page = boss.get(f"{url}/change/").text
    assert "price_100<" in page and "price_9999" not in page and len(page) < 500_000
    assert "price_9999" in boss.get(f"{url}/diff/?commit={plan.commit}&file=0&start=20000").text
    assert boss.get(f"{url}/diff/?commit=older&file=0").status_code == 409
    behind = boss.get(f"{url}/pulse/?after=0").json()
    assert (behind["replace"], behind["after"]) == (True, plan.log.last().pk)
    assert boss.get(f"{url}/pulse/?after={behind['after']}").json()["html"] == ""
    assert boss.get(f"{url}/log.txt").getvalue().decode() == "".join(f"{line.text}\n" for line in plan.log.all())


@pytest.mark.parametrize("query", ["q=%00", "state=nonsense", "p=999", "p=x", "o=99", "agent=", "_popup=1", "all="])
def test_odd_addresses_are_no_server_error(boss, plan, query):
    for url in ("/admin/tasks/task/", "/admin/tasks/task/graph/", "/admin/plans/plan/", "/admin/core/event/"):
        assert boss.get(f"{url}?{query}").status_code < 500


def test_a_search_is_limited_to_what_the_database_takes(boss, plan):
    words = "a " * 250
    assert boss.get("/admin/tasks/task/", {"q": words}).status_code == 200
    refused = boss.get("/admin/tasks/task/", {"q": words * 5})
    assert (refused.status_code, "at most 500 characters" in refused.text) == (400, True)


def test_the_links_to_a_task_work_whatever_its_id(boss):
    ids = ["50%", "%2F", "a?b#c", "_5F", "two words", "ünï🌱", "add", "graph", "a\\b", "<'&\">", "..."]
    for number, key in enumerate(ids):
        task = {"id": key, "title": "T", "status": "pending", "hitl": True, "dependencies": ids[:number][-1:]}
        creation.create(task, access.admin("planner"))
    pages = ("/admin/", "/admin/tasks/task/", "/admin/tasks/task/graph/", "/admin/core/event/")
    [links] = {frozenset(re.findall(r'href="(/admin/tasks/task/[^"]+/change/)"', boss.get(url).text)) for url in pages}
    assert {boss.get(html.unescape(link)).context["row"].pk for link in links} == set(ids)


def test_a_cost_that_nobody_reported_is_unknown(boss, plan):
    def spent(cost):
        Turn.objects.update(cost_usd=None)
        Turn.objects.filter(pk=Turn.objects.first().pk).update(cost_usd=cost, reported_at=timezone.now())
        return html.unescape(re.search(r">([^>]*)</b>spent", boss.get("/admin/").text)[1])

    assert [spent(cost) for cost in (None, 0, 0.001, 1.5)] == ["\N{EN DASH}", "$0.00", "<$0.01", "$1.50"]


def test_a_plan_links_to_its_open_pull_request(boss, plan):
    Plan.objects.filter(pk=plan.pk).update(standing="pr_open", waiting="PULL_REQUEST", needs_person_since=None)
    submission = Submission.objects.create(plan=plan, head="tendril/x")
    assert "Open the pull request" not in boss.get(url_of(plan)).text
    submission.pull = Pull.objects.create(repository=plan.repository, number=7, url="https://github.invalid/pull/7")
    submission.save()
    shown = re.search(r'href="([^"]+)"[^>]*>Open the pull request', boss.get(url_of(plan)).text)
    assert shown[1] == "https://github.invalid/pull/7"


def test_an_operator_accepts_a_flake_once(operator, plan):
    report = Report.objects.filter(subject=plan.pk).last()
    report.gates.filter(name="tests").update(flaky=True, flaky_tests=["test_cart"])
    flake = Flake.objects.create(repository=plan.repository, gate="tests", test="test_cart", tree=report.tree)
    assert "Accept the flake" in operator.get(url_of(report)).text
    assert "Accept the flake" not in operator.do(report, "accept_flakes")
    flake.refresh_from_db()
    assert (flake.accepted_by, report.flake_doubts) == ("olga", [])


def test_filters_narrow_the_list_and_the_graph(boss, plan):
    def listed(query):
        return {task.pk for task in boss.get(f"/admin/tasks/task/?{query}").context["cl"].result_list}

    assert listed("state=hitl") == {"T0-0"}
    assert listed("agent=bot-1") == {"T0-1"}
    assert listed("state=ready") == {*Task.objects.ready().values_list("pk", flat=True)}
    Task.objects.filter(pk="T0-1").update(session="night")
    assert listed("session=night&q=T0") == {"T0-1"}
    drawn = boss.get("/admin/tasks/task/graph/?session=night").context["drawing"]
    assert ({node.id for node in drawn.nodes}, len(drawn.edges)) == ({"T0-0", "T0-1"}, 1)


def test_every_page_of_a_long_list_can_be_reached(boss):
    made_up.fill(1060, 0)
    assert "1,000 or more" in boss.get("/admin/tasks/task/").text
    last = boss.get("/admin/tasks/task/?p=22")
    assert "1,060 in all" in last.text and list(last.context["cl"].result_list)[-1].pk == "T0-0"


def test_the_figures_match_the_rows(plan):
    now = timezone.now()
    Plan.objects.filter(standing="merged").update(created_at=now - timedelta(minutes=10), landed_at=now)
    Report.objects.update(created_at=now)
    first = Report.objects.filter(attempt=1)
    landed, first_try, lead_time = charts.over(7)["daily"]
    assert (landed.headline, landed.bars[-1].percent, lead_time.headline) == ("13", 100, "10 min")
    assert first_try.headline == f"{first.filter(success=True).count() / first.count():.0%}"
    assert charts.over(7)["ranked"][2].bars[0].label.startswith("tests")
    working = Task.objects.get(status="in_progress")
    assert dict(agents.outside())[working.claimed_by].holds == [working]
    assert sum(agent.succeeded for _, agent in agents.inside()) == Plan.objects.filter(state="Completed").count()


def test_since_you_left_counts_from_the_last_visit(boss, plan, monkeypatch):
    now = timezone.now()

    def visit(minutes, **headers):
        monkeypatch.setattr(visits, "time", lambda: now.timestamp() + minutes * 60)
        return boss.get("/admin/", headers=headers).context["since"]

    visit(0)
    Plan.objects.filter(pk=plan.pk).update(landed_at=now + timedelta(minutes=5))
    stopped = {"subject_type": "plan", "subject_id": plan.pk, "action": "failed", "at": now + timedelta(minutes=5)}
    for waiting in ("FAILURE", "VISUAL", "QUESTION"):
        Event.objects.create(**stopped, detail={"waiting": waiting})
    visit(20, X_Refresh="1")  # an idle tab
    assert (visit(45)["landed"], visit(47)["failed"]) == (1, 1)
    assert visit(200)["landed"] == 0


def test_signing_in_on_a_second_device_goes_on_with_the_same_visit(signed_in):
    signed_in("operator", "olga")
    last_night = timezone.now() - timedelta(hours=9)
    Event.objects.update(at=last_night)

    for _ in ("laptop", "phone"):
        device = Client()
        device.force_login(User.objects.get(username="olga"))
        assert device.get("/admin/").context["since"]["left"] == last_night
