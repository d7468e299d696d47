import json

import pytest

from plans.models import Pause
from tests.fixtures.factory import config_text
from tests.support.waiting import wait_for

SAVE_PROMPT = 'cat > "prompt-$TENDRIL_ATTEMPT.txt"'


def test_a_plan_ends_on_a_branch_whose_tree_passed(make_factory):
    factory = make_factory()
    before = factory.repo.head()

    started = factory.start()
    plan = factory.work(started)

    assert (started["state"], started["phase"]) == ("Running", "queued")
    assert (plan["state"], plan["failure"], plan["attempts"]) == ("Completed", None, 1), plan["logs"]
    assert plan["commit"] == factory.repo.head(plan["branch"])
    assert plan["verification"]["tree"] == factory.repo.head(plan["branch"] + "^{tree}")
    assert factory.repo.show(plan["branch"], "answer") == "42"
    assert factory.repo.git("log", "-1", "--format=%s", plan["branch"]) == "Find the answer"
    assert (plan["cost_usd"], plan["input_tokens"]) == (None, None)
    assert (factory.repo.head(), factory.repo.git("status", "--porcelain")) == (before, "")
    assert "+42" in factory.api.get(f"/api/v1/plans/{plan['slug']}/diff").text
    assert factory.api.get("/api/v1/worktrees").json() == []


def test_a_failure_goes_back_to_the_agent_after_the_description(make_factory):
    factory = make_factory(f"{SAVE_PROMPT}; echo $((40 + TENDRIL_ATTEMPT)) > answer")
    description = '--help\n"Quotes", $(substitution) and\ttabs stay as they are.  \n'

    plan = factory.run(description=description)

    assert (plan["state"], plan["attempts"]) == ("Completed", 2)
    first, second = (factory.repo.show(plan["branch"], f"prompt-{n}.txt") for n in (1, 2))
    assert description in first and "got 41" not in first
    assert second.index(description) < second.index("expected 42, got 41")


def test_attempts_run_out_and_the_next_run_continues_on_the_branch(make_factory):
    factory = make_factory("echo $(($(cat answer) + 14)) > answer", top="attempts = 2")

    failed = factory.run()
    assert (failed["state"], failed["failure"]["code"], failed["attempts"]) == ("Failed", "GATES_FAILED", 2)
    assert failed["verification"]["success"] is False
    assert factory.repo.show(failed["branch"], "answer") == "28"

    plan = factory.then(failed, "run")
    assert (plan["state"], plan["failure"], plan["attempts"]) == ("Completed", None, 1)


@pytest.mark.parametrize(("answer", "base_is_red"), [("0\n", True), ("42\n", False)])
def test_a_failure_says_when_the_base_fails_too(make_factory, answer, base_is_red):
    plan = make_factory("echo 7 > answer", files={"answer": answer}, top="attempts = 1").run()

    assert ("also fails on the base" in plan["failure"]["detail"]) is base_is_red
    assert Pause.objects.in_force().filter(kind="base").exists() is base_is_red


@pytest.mark.parametrize("base_is_red", [True, False])
def test_the_first_repair_is_told_of_a_linter_that_the_base_fails(make_factory, base_is_red):
    agent = f"{SAVE_PROMPT}; echo 42 > answer; if [ $TENDRIL_ATTEMPT = 1 ]; then touch mess; else rm mess; fi"
    lint = '[gates.lint]\nsuite = "lint"\nrun = "test ! -e mess"'
    factory = make_factory(agent, files={"mess": ""} if base_is_red else {}, more=lint)

    plan = factory.run()

    assert (plan["state"], plan["attempts"]) == ("Completed", 2)
    assert ("lint fails without your change too" in factory.repo.show(plan["branch"], "prompt-2.txt")) is base_is_red
    assert ("lint also fails on the base" in plan["logs"]) is base_is_red


@pytest.mark.parametrize(
    ("agent", "code"),
    [
        ("echo Done, all tests pass.", "NO_CHANGES"),
        ("echo 1 > x; git add x; git commit -qm one; git rm -q x; git commit -qm two", "NO_CHANGES"),
        ("echo 42 > answer; exit 3", "AGENT_FAILED"),
    ],
)
def test_the_agents_word_proves_nothing(make_factory, agent, code):
    plan = make_factory(agent, gate="true").run()

    assert (plan["state"], plan["failure"]["code"], plan["verification"]) == ("Failed", code, None)


def test_a_failed_agents_work_is_kept(make_factory):
    factory = make_factory("echo half > answer; exit 3")

    assert factory.repo.show(factory.run()["branch"], "answer") == "half"


def test_an_ignored_file_cannot_pass_the_gates(make_factory):
    factory = make_factory(
        "touch built; echo 1 > answer", gate="test -e built", files={".gitignore": "built\n"}, top="attempts = 1"
    )

    assert factory.run()["failure"]["code"] == "GATES_FAILED"


def test_the_agent_does_not_write_its_own_exam(make_factory):
    easy = config_text("true", gate="true")
    factory = make_factory("cp easy.toml .tendril.toml", files={"easy.toml": easy}, top="attempts = 1")

    assert factory.run()["failure"]["code"] == "GATES_FAILED"


def test_a_run_keeps_the_config_that_it_started_with(make_factory, tmp_path):
    factory = make_factory(f"echo waiting; until test -e {tmp_path}/go; do sleep 0.05; done; echo 42 > answer")
    plan, worker = factory.start(), factory.in_background()
    wait_for(lambda: "waiting" in factory.get(plan)["logs"])

    factory.configure("true", gate="false")
    (tmp_path / "go").touch()
    worker.join()

    assert factory.get(plan)["state"] == "Completed"


def test_profile_none_completes_without_a_verdict(make_factory):
    plan = make_factory(gate=None).run(profile="none")

    assert (plan["state"], plan["verification"]) == ("Completed", None)


def test_a_failed_set_up_is_reported_with_its_output(make_factory):
    plan = make_factory(top='setup = "echo no such package; exit 1"').run()

    assert plan["failure"]["code"] == "SETUP_FAILED"
    assert "no such package" in plan["failure"]["detail"]


def test_a_missing_agent_is_named(make_factory):
    factory = make_factory(more='[agents.absent]\ncommand = ["no-such-program"]')

    failure = factory.run(agent="absent")["failure"]

    assert failure["code"] == "AGENT_NOT_INSTALLED"
    assert "no-such-program" in failure["detail"]


def test_revise_hands_over_the_open_comments_once(make_factory):
    factory = make_factory("cat > prompt.txt; echo 42 > answer")
    plan = factory.run()
    assert factory.post(plan, "revise", status=400)["code"] == "NO_OPEN_COMMENTS"

    factory.post(plan, "annotations", {"text": "Explain this.", "path": "answer", "line": 1}, status=201)
    revised = factory.then(plan, "revise")

    assert (revised["state"], revised["annotations"]) == ("Completed", ["answer:1: Explain this."])
    prompt = factory.repo.show(plan["branch"], "prompt.txt")
    assert "- answer:1: Explain this." in prompt and "+42" in prompt
    assert factory.post(plan, "revise", status=400)["code"] == "NO_OPEN_COMMENTS"


def test_rewriting_history_loses_no_attempt(make_factory):
    factory = make_factory("echo $((40 + TENDRIL_ATTEMPT)) > answer; git commit -qa --amend -m Mine")

    plan = factory.run()

    assert plan["state"] == "Completed", plan["logs"]
    assert factory.repo.show(plan["branch"] + "~1", "answer") == "41"
    assert plan["base_commit"] == factory.repo.head("main")


def test_a_later_run_brings_in_the_new_base_and_its_conflicts(make_factory):
    resolve = "if grep -q '<<<<<<<' answer; then cat > prompt.txt; echo 42 > answer; else echo 1 > answer; fi"
    factory = make_factory(resolve, top="attempts = 1")
    failed = factory.run()
    base = factory.repo.commit({"answer": "2\n", "news": "from a teammate\n"})

    plan = factory.then(failed, "run")

    assert (plan["state"], plan["base_commit"]) == ("Completed", base)
    assert factory.repo.show(plan["branch"], "news") == "from a teammate"
    assert "conflict marker, in:\n- answer" in factory.repo.show(plan["branch"], "prompt.txt")


@pytest.mark.parametrize("rewrite", [("reset", "--hard", "HEAD~1"), ("commit", "--amend", "-m", "Start")])
def test_what_the_base_has_dropped_does_not_come_back(make_factory, rewrite):
    factory = make_factory(files={"mistake": "1\n"} if "--amend" in rewrite else {})
    if "reset" in rewrite:
        factory.repo.commit({"mistake": "1\n"})
    plan = factory.run()
    factory.repo.git("rm", "mistake")
    factory.repo.git(*rewrite)
    factory.post(plan, "annotations", {"text": "Look again."}, status=201)

    plan = factory.then(plan, "revise")

    assert (plan["state"], plan["base_commit"]) == ("Completed", factory.repo.head())
    assert factory.repo.git("diff", "--name-only", f"main...{plan['branch']}") == "answer"


def test_a_branch_named_tendril_is_named_as_the_obstacle(make_factory):
    factory = make_factory()
    factory.repo.git("branch", "tendril")
    plan = factory.run()
    assert (plan["failure"]["code"], plan["attempts"]) == ("BRANCH_IN_THE_WAY", 0)

    factory.repo.git("branch", "--move", "tendril", "other")
    assert factory.then(plan, "run")["state"] == "Completed"


def test_a_conflict_without_markers_needs_an_edit_or_a_person(make_factory):
    first = r"echo 42 > answer; printf '\0ours' > logo; echo 2 | tee dropped seen > clash"
    files = {"logo": "\0old", "dropped": "1\n", "seen": "1\n"}
    factory = make_factory(f"if grep -q 42 answer; then rm seen; else {first}; fi", files=files)
    plan = factory.run()
    factory.repo.commit({"logo": "\0theirs", "dropped": None, "seen": None, "clash/file": ""})
    factory.post(plan, "annotations", {"text": "Catch up."}, status=201)

    plan = factory.then(plan, "revise")

    assert [path.partition("~")[0] for path in plan["protected_changes"]] == ["clash", "dropped", "logo"]


def test_conflict_markers_never_pass(make_factory):
    factory = make_factory("grep -q '<<<<<<<' answer || echo 1 > answer", gate="true", top="attempts = 2")
    plan = factory.run()
    factory.repo.commit({"answer": "2\n"})
    factory.post(plan, "annotations", {"text": "Catch up."}, status=201)

    assert factory.then(plan, "revise")["failure"]["code"] == "CONFLICT"
    assert factory.then(plan, "run")["failure"]["code"] == "CONFLICT"


def test_a_question_stops_the_plan_and_its_answer_resumes_it(make_factory):
    asks = "if grep -q 'The answer: 42'; then echo 42 > answer; else echo 'TENDRIL-QUESTION: Which number?'; fi"
    factory = make_factory(asks)

    stopped = factory.run()
    assert (stopped["failure"]["code"], stopped["question"]) == ("NEEDS_ANSWER", "Which number?")

    plan = factory.then(stopped, "answer", {"text": "42"})
    assert (plan["state"], plan["question"]) == ("Completed", "")


def test_an_agent_that_repeats_its_prompt_asks_nothing(make_factory):
    assert make_factory("cat; echo 42 > answer").run()["state"] == "Completed"


@pytest.mark.slow
def test_parallel_runs_share_one_repository(make_factory):
    factory = make_factory('echo 42 > answer; echo "$PORT $TENDRIL_SLOT" > "$TENDRIL_PLAN_ID"')
    plans = [factory.start() for _ in range(8)]

    for worker in [factory.in_background() for _ in range(4)]:
        worker.join()

    done = [factory.get(plan) for plan in plans]
    assert [plan["failure"] for plan in done] == [None] * 8
    for plan in done:
        assert factory.repo.git("diff", "--name-only", "main", plan["branch"]).split() == [plan["id"], "answer"]


@pytest.mark.slow
def test_a_huge_binary_output_leaves_a_bounded_log_with_its_end(make_factory):
    factory = make_factory("head -c 300000000 /dev/urandom; echo; echo the very end; echo 42 > answer")

    plan = factory.run()

    assert plan["state"] == "Completed"
    assert "the very end" in plan["logs"] and len(plan["logs"].encode()) <= 64_000
    stored, page = 0, {"after": 0, "more": True}
    while page["more"]:
        page = factory.get(plan, f"/logs?after={page['after']}")
        stored += sum(len(line["text"].encode()) for line in page["lines"])
    assert 1_000_000 < stored < 20_000_000
    assert "\\u0000" not in json.dumps(plan["logs"])
