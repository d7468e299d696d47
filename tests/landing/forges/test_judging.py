"""A pull request is pushed only past what the merge queue checks too. The agent is scripted, and GitHub a fake."""

import pytest

from plans import jobs
from tests.landing.forges.conftest import CONFIG
from tests.support.verdicts import CASES, CASES_GATE, HEEDS_A_STOP, PAGE, PAGE_GATE, STOP
from verification.models import GateResult


def reconfigure(team, top="", **options):
    team.shop.reconfigure(CONFIG + top, **options)
    team.shop.repo.git("push", "origin", "main")


def assert_waits_for_merge(team, plan, why):
    team.settle()
    plan = team.shop.get(plan)
    assert (plan["landing"], team.forge.prs) == (None, [])
    assert why in plan["landing_detail"]
    assert team.shop.merge(plan)[0]["landing"] == "pr_open"


def pushed(team, path):
    return team.origin.show(team.task()["branch"], path)


@pytest.mark.slow
def test_a_comment_just_before_the_push_reaches_the_agent_first(make_team, after_the_gates):
    team = make_team("attempts = 1")
    after_the_gates(lambda: team.shop.post(team.plan(), "annotations", {"text": STOP}, status=201))
    team.submit(HEEDS_A_STOP)
    assert pushed(team, "approach") == "right"
    assert team.origin.git("rev-list", "--count", f"main..{team.task()['branch']}") == "1"


@pytest.mark.slow
def test_a_comment_on_a_plan_with_an_open_pull_request_revises_it_once(make_team):
    team = make_team("attempts = 1")
    team.submit(HEEDS_A_STOP)
    team.shop.post(team.plan(), "annotations", {"text": STOP}, status=201)
    team.settle()
    revised = team.plan()
    assert (pushed(team, "approach"), revised["landing"], revised["open_comments"]) == ("right", "pr_open", 0)
    team.settle()
    assert team.plan()["moved_at"] == revised["moved_at"]


def test_a_flake_in_the_standard_gates_waits_for_a_person(team, tmp_path):
    (state := tmp_path / "state").mkdir()
    reconfigure(team, gate=f"test -e {state}/ran || ! touch {state}/ran", more=f"[sandbox]\nwrite = ['{state}']")
    assert_waits_for_merge(team, team.shop.completed("touch a", profile="none"), "failed and then passed")


def test_a_lost_test_waits_for_a_person(make_team):
    team = make_team(files=CASES)
    reconfigure(team, more=CASES_GATE)
    assert_waits_for_merge(team, team.shop.completed("touch a b", profile="none"), "missing or skipped: shy")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config", "why"),
    [
        ({"top": "protect = ['a.sh']"}, "`protect` now lists a.sh"),
        ({"more": "paths = ['src/']"}, "No gate covers a.sh"),
        ({"gate": "sh a.sh"}, "A gate now runs a.sh"),
    ],
)
def test_config_that_has_changed_since_the_run_counts(make_team, config, why):
    team = make_team(files={"a.sh": "false\n"})
    plan = team.shop.completed("echo true > a.sh")
    reconfigure(team, **config)
    assert_waits_for_merge(team, plan, why)


@pytest.mark.slow
def test_a_gate_that_was_added_since_the_run_must_pass(make_team):
    team = make_team("attempts = 1")
    plan = team.shop.completed("touch a")
    reconfigure(team, "attempts = 1", more="[gates.new]\nrun = 'test ! -e a'")
    team.settle()
    assert (team.shop.get(plan)["landing"], team.forge.prs) == ("rejected", [])


def test_a_broken_config_is_not_pushed(make_team):
    team = make_team("attempts = 1")
    [plan] = team.shop.merge(team.shop.completed("echo 'nonsense = 1' >> .tendril.toml"))
    assert "breaks the config" in plan["landing_detail"] and team.forge.prs == []


def test_a_red_base_costs_the_plan_no_attempt(make_team):
    team = make_team("attempts = 1", files={"broken": ""})
    plan = team.shop.completed("touch a", profile="none")
    jobs.admissions.drain()
    team.shop.look()
    assert "main itself fails tests" in team.shop.get(plan)["landing_detail"]


@pytest.mark.slow
def test_a_changed_page_goes_to_a_person_and_not_to_the_agent(make_team, scripted_browser):
    team = make_team(files=PAGE)
    reconfigure(team, more=PAGE_GATE)
    plan = team.shop.completed("echo '<h1>Shpo</h1>' > index.html", profile="none")
    team.settle()
    plan = team.shop.get(plan)
    assert ("accept" in plan["actions"], plan["attempts"], team.forge.prs) == (True, 1, [])


def test_the_plans_own_pass_is_reused(team):
    team.submit("touch a")
    assert GateResult.objects.filter(cached=False).count() == 1
