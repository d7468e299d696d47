"""A second agent reviews verified work. The author and the reviewer are both scripted: no model is involved."""

import json
from dataclasses import replace

import pytest

from plans import agents, jobs, pauses
from plans.agents import TurnEnding, Usage
from plans.models import Pause, Plan, Run, Turn
from plans.running import execute
from tests.landing.test_old_tests import FILE, PROJECT, UNITTEST
from tests.support.landing import script
from tests.support.verdicts import PAGE, PAGE_GATE
from tests.support.waiting import wait_for
from verification.models import Report
from worktrees.models import SavedWork

COMMENT = {"path": "a", "line": 1, "text": "Name the unit."}


def says(verdict, summary="", comments=()):
    return f"echo '{json.dumps({'verdict': verdict, 'summary': summary, 'comments': list(comments)})}'"


APPROVES = says("approve", "Fine.")
WANTS_A_UNIT = f"if grep -q metres a; then {APPROVES}; else {says('changes', 'No unit.', [COMMENT])}; fi"


def review_tables(reviewer, keys="", command=None):
    command = json.dumps(command or ["sh", "-c", f"cat > /dev/null; {reviewer}"])
    return f'[review]\nagent = "critic"\n{keys}\n[agents.critic]\ncommand = {command}\n'


@pytest.fixture
def reviewed_by(make_shop):
    def make(reviewer, keys="", top='land = "merge"', more="", command=None, **options):
        return make_shop(top, more=review_tables(reviewer, keys, command) + more, **options)

    return make


class Calls:
    """Every turn's prompt. `alter` changes the reviewer's next results, as a provider's report would."""

    def __init__(self):
        self.prompts, self.alter = {"scripted": [], "critic": []}, []


@pytest.fixture
def calls(monkeypatch):
    seen, real = Calls(), agents.take_turn

    def take_turn(agent, turn, *args, **options):
        seen.prompts[agent.name].append(turn.prompt)
        result = real(agent, turn, *args, **options)
        return seen.alter.pop(0)(result) if agent.name == "critic" and seen.alter else result

    monkeypatch.setattr(agents, "take_turn", take_turn)
    return seen


def worked(shop, *lines, **fields):
    shop.add("a", *lines, **fields)
    shop.settle()
    return shop.plan_of("a")


def again(shop):
    Run.objects.update(not_before=None)
    shop.settle()
    return shop.plan_of("a")


def turns():
    return list(Turn.objects.values_list("agent", flat=True))


def test_an_approved_change_lands_and_the_review_leaves_no_trace_on_it(reviewed_by, calls):
    shop = reviewed_by(f"touch stray 2> /dev/null; {APPROVES}", 'instructions = "Mind the locks."')
    calls.alter.append(lambda result: replace(result, usage=Usage(cost_usd=0.5), session={"id": "the critic's"}))
    plan = worked(shop, "echo 1 > a", "echo All done.", acceptanceCriteria=["It counts."])

    reply = {"verdict": "approve", "summary": "Fine.", "comments": []}
    assert plan["review"] == reply | {"agent": "critic", "commit": plan["commit"]}
    assert (plan["standing"], plan["agent"], plan["attempts"], plan["summary"]) == (
        "merged",
        "scripted",
        1,
        "All done.",
    )
    assert (Plan.objects.get().session, SavedWork.objects.count()) == (None, 0)
    assert "stray" not in shop.repo.files("main")
    assert (plan["cost_usd"], Turn.objects.get(agent="critic").cost_usd) == (0.5, 0.5)
    for part in ("Do a", "It counts.", "Mind the locks.", "tests: passed", '"All done."', "+++ b/a"):
        assert part in calls.prompts["critic"][0]


def test_changes_go_back_with_their_lines_and_the_next_review_knows_the_last(reviewed_by, calls):
    shop = reviewed_by(WANTS_A_UNIT)
    plan = worked(shop, 'if grep -q "^- a:1: Name the unit" "$PROMPT"; then echo 1 metres; else echo 1; fi > a')
    assert (plan["standing"], plan["attempts"], plan["review"]["verdict"]) == ("merged", 2, "approve")
    assert ["Name the unit." in prompt for prompt in calls.prompts["critic"]] == [False, True]


def test_with_no_attempt_left_the_changes_wait_for_a_person(reviewed_by):
    shop = reviewed_by(WANTS_A_UNIT, top='land = "merge"\nattempts = 2')
    plan = worked(shop, "echo 1 > a")
    assert (plan["waiting"]["code"], turns()) == ("DOUBT", ["scripted", "critic"] * 2)
    assert plan["doubts"] == ["The reviewer, critic, asks for changes, and the agent has no attempt left. No unit."]
    assert (plan["review"]["comments"], plan["verification"]["success"]) == ([COMMENT], True)
    assert shop.merge(plan)[0]["standing"] == "merged"


@pytest.mark.parametrize(
    ("reviewer", "command", "reason"),
    [
        (says("unsure", "Ask the DBA."), None, "is unsure. Ask the DBA."),
        ("echo 'TENDRIL-QUESTION: LGTM?'", None, "cannot be used"),
        (f"{APPROVES}; echo out of memory >&2; exit 3", None, "out of memory"),
        ("", ["no-such-reviewer"], "critic is not installed"),
    ],
)
def test_without_an_opinion_verified_work_waits_with_the_reason(reviewed_by, reviewer, command, reason):
    plan = worked(reviewed_by(reviewer, command=command))
    assert (plan["state"], plan["waiting"]["code"], plan["attempts"]) == ("Completed", "DOUBT", 1)
    assert reason in plan["waiting"]["detail"]
    assert (plan["review"] is not None, Pause.objects.count()) == ("unsure" in reviewer, 0)


def test_red_work_is_not_reviewed(reviewed_by):
    plan = worked(reviewed_by(APPROVES, top="attempts = 1"), "touch broken")
    assert (plan["state"], plan["review"], turns()) == ("Failed", None, ["scripted"])


@pytest.mark.slow
def test_the_review_of_an_earlier_commit_is_not_shown(reviewed_by):
    shop = reviewed_by(f"test ! -e more && {APPROVES}", top="")
    plan = worked(shop)
    shop.post(plan, "annotations", {"text": f"Please:\n{script('touch more')}"}, status=201)
    assert (plan["review"]["verdict"], shop.then(plan, "revise")["review"]) == ("approve", None)


def test_an_unknown_reviewer_is_refused_before_the_author_is_paid(make_shop):
    shop = make_shop(more='[review]\nagent = "nobody"\n')
    plan = shop.create()
    shop.post(plan, "approve")
    assert "[review]" in shop.post(plan, "run", status=400)["detail"]
    assert (worked(shop), turns()) == (None, [])


def test_the_author_reviews_in_a_new_conversation_if_no_agent_is_named(make_shop):
    shop = make_shop(more="[review]\n")
    plan = worked(shop, f'if grep -q "^## Your reply" "$PROMPT"; then {APPROVES}; else touch a; fi')
    assert (plan["review"]["agent"], plan["attempts"]) == ("scripted", 1)


def test_the_reviewer_has_the_change_but_the_bases_instructions_and_script(reviewed_by):
    shown = "AGENTS.md docs/rules.md docs/style.md .claude/settings.json src/CLAUDE.md src/Gemini.md planted a"
    reviewer = f'echo "{{\\"verdict\\": \\"unsure\\", \\"summary\\": \\"$(cat {shown} 2> /dev/null | xargs)\\"}}"\n'
    files = {"AGENTS.md": "old @docs/rules.md\n", "docs/rules.md": "old @style.md\n", "docs/style.md": "old\n"}
    files |= {".claude/settings.json": "old\n", "review.sh": reviewer, ".gitignore": "planted\n"}
    top = 'setup = "if [ -e a ]; then echo new > planted; fi"'
    shop = reviewed_by("", top=top, command=["sh", "review.sh"], files=files)
    edited = "AGENTS.md docs/rules.md docs/style.md src/CLAUDE.md src/Gemini.md review.sh"
    plan = worked(shop, "mkdir src; rm -r .claude; echo work > a", f"echo new | tee {edited}")
    assert plan["review"]["summary"] == "old @docs/rules.md old @style.md old old work"
    assert (shop.repo.show(plan["commit"], "AGENTS.md"), SavedWork.objects.count()) == ("new", 0)


@pytest.mark.parametrize("command", ['sh "$CLAUDE_PROJECT_DIR"/tools/start.sh', "./tools/start.sh"])
def test_a_script_that_a_hook_runs_is_protected_and_the_reviewer_has_the_bases(reviewed_by, command):
    settings = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": command}]}]}}
    files = {".claude/settings.json": json.dumps(settings), "tools/start.sh": "python tools/say.py\n"}
    files |= {"tools/say.py": "old\n", "tools/other.py": "old\n"}
    reviewer = 'echo "{\\"verdict\\": \\"unsure\\", \\"summary\\": \\"$(cat tools/*.py | xargs)\\"}"\n'
    shop = reviewed_by("", command=["sh", "review.sh"], files=files | {"review.sh": reviewer})
    plan = worked(shop, "echo new | tee tools/say.py tools/other.py")
    assert (plan["protected_changes"], plan["review"]["summary"]) == (["tools/say.py"], "new old")


def test_a_rate_limit_waits_and_forgets_nothing_of_the_authors_turn(reviewed_by, calls):
    shop = reviewed_by(APPROVES, top='land = "merge"\nattempts = 1')
    calls.alter.append(lambda result: replace(result, ending=TurnEnding.RATE_LIMITED))
    plan = worked(shop, "echo '*.sql' > .gitignore; echo 'select 1' > inner.sql")
    assert (plan["waiting"]["code"], "critic" in plan["waiting"]["detail"]) == ("RATE_LIMIT", True)
    plan = again(shop)
    assert (turns(), plan["review"]["verdict"]) == (["scripted", "critic", "critic"], "approve")
    assert "inner" in plan["waiting"]["detail"]


def test_a_paused_reviewer_is_waited_for_without_repeating_the_gates(reviewed_by):
    shop = reviewed_by(APPROVES)
    pauses.pause_agent("critic", "ann")
    worked(shop)
    reports = Report.objects.count()
    assert (again(shop)["waiting"]["code"], Report.objects.count()) == ("PAUSED", reports)
    pauses.resume("agent", "critic", "ann")
    assert (again(shop)["standing"], turns()) == ("merged", ["scripted", "critic"])


def test_a_review_that_spends_the_runs_budget_leaves_its_changes_to_a_person(reviewed_by, calls):
    shop = reviewed_by(WANTS_A_UNIT, more="[budget]\nusd = 1\nusd_per_day = 2\n")
    calls.alter.append(lambda result: replace(result, usage=Usage(cost_usd=3)))
    plan = worked(shop)
    assert (plan["state"], "budget.usd" in plan["waiting"]["detail"]) == ("Completed", True)
    assert shop.run(description=script("touch b"))["waiting"]["code"] == "BUDGET"


def test_cancelling_stops_the_reviewer_and_keeps_the_work(reviewed_by):
    shop = reviewed_by("sleep 60")
    plan = shop.start(description=script("touch a"))
    worker = shop.in_background()
    wait_for(lambda: turns() == ["scripted", "critic"])
    shop.post(plan, "cancel")
    worker.join(20)
    plan = shop.get(plan)
    assert (plan["failure"]["code"], "a" in shop.repo.files(plan["commit"])) == ("CANCELLED", True)


def test_after_a_lost_worker_only_the_review_is_repeated(reviewed_by, calls):
    def die(result):
        raise SystemExit

    shop = reviewed_by(APPROVES)
    calls.alter.append(die)
    shop.add("a")
    jobs.dispatch.drain()
    with pytest.raises(SystemExit):
        execute.execute_next()
    plan = again(shop)
    assert (plan["standing"], turns()) == ("merged", ["scripted", "critic", "critic"])
    assert "Its last worker was lost" in plan["logs"]


@pytest.mark.slow
@pytest.mark.parametrize("of_the_child", [APPROVES, says("changes", "No."), "exit 1"])
def test_a_moved_child_keeps_its_review_and_its_consent(reviewed_by, calls, of_the_child):
    reviewer = f"test ! -e AGENTS.md || exit 1; if [ -e b ]; then {of_the_child}; else {APPROVES}; fi"
    shop = reviewed_by(reviewer, top="attempts = 1")
    shop.add("a", "touch a AGENTS.md")
    shop.add("b", dependencies=["a"])
    shop.settle()
    before = shop.plan_of("b")
    assert (before["review"] is None, "b/a" in calls.prompts["critic"][1]) == (of_the_child == "exit 1", False)
    shop.merge(before)
    shop.post(shop.plan_of("a"), "annotations", {"text": f"Please:\n{script('touch more')}"}, status=201)
    shop.post(shop.plan_of("a"), "revise")
    shop.settle()

    after = shop.plan_of("b")
    assert (after["commit"] != before["commit"], after["standing"], turns().count("critic")) == (True, "queued", 3)
    assert after["review"] == (before["review"] and before["review"] | {"commit": after["commit"]})


CLEARS = 'clears = ["tests"]'
SUBTRACTS = f"sed -i 's/a + b/a - b/' calc.py; sed -i 's/2), 3/2), -1/' {FILE}"
LOOSENS = f"sed -i 's/Equal(calc.add(1, 2), 3)/True(calc.add)/' {FILE}"
RETURNS_EARLY = f"sed -i 's/def test_zero(self):/&\\n        return/' {FILE}"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edit", "reviewer", "keys", "cleared", "held"),
    [
        (SUBTRACTS, APPROVES, CLEARS, ["behaviour"], []),
        (f"{LOOSENS}; touch pytest.ini", APPROVES, CLEARS, ["assertion"], ["pytest.ini"]),
        (f"{LOOSENS}; {RETURNS_EARLY}", APPROVES, CLEARS, ["assertion"], [FILE]),
        (SUBTRACTS, APPROVES, "", [], [FILE]),
        (SUBTRACTS, says("unsure"), CLEARS, [], [FILE]),
    ],
    ids=["behaviour", "beside config", "beside a lost test", "not asked to", "not approved"],
)
def test_an_approval_clears_only_what_clears_names(reviewed_by, calls, edit, reviewer, keys, cleared, held):
    plan = worked(reviewed_by(reviewer, keys, gate=UNITTEST, files=PROJECT), edit)
    lifted = [finding for finding in plan["findings"] if finding.get("cleared_by") == "critic"]
    assert ([finding["kind"] for finding in lifted], plan["protected_changes"]) == (cleared, held)
    assert plan["standing"] == ("held" if held else "merged")
    assert not any(finding["reason"] in plan["landing_detail"] for finding in lifted)
    assert all(finding["reason"] in calls.prompts["critic"][0] for finding in plan["findings"])


@pytest.mark.slow
def test_a_visual_difference_is_reviewed_once_before_it_is_accepted(reviewed_by, scripted_browser):
    shop = reviewed_by(APPROVES, more=PAGE_GATE, files=PAGE)
    plan = shop.run(description=script("echo '<h1>Shpo</h1>' > index.html"), profile="strict")
    assert (plan["waiting"]["code"], plan["review"]["verdict"]) == ("VISUAL", "approve")
    accepted = shop.then(plan, "accept")
    assert (accepted["state"], accepted["review"], turns()) == ("Completed", plan["review"], ["scripted", "critic"])
