"""`tendril run`, `logs` and `plans` against a real server."""

import json
import signal

import pytest

from tests.fixtures.factory import config_text
from tests.support.terminal import AGENT, read_until
from tests.support.waiting import wait_for


def test_run_shows_the_log_then_diffstat_gates_and_cost_and_merges_nothing(user):
    shown = user.run("run", "Please write apple").stdout

    marks = ["writing apple", "apple.txt  +1 -0", "tests  passed", "not reported by the agent", "tendril plans merge"]
    assert [shown.index(mark) for mark in marks] == sorted(shown.index(mark) for mark in marks)
    assert "apple.txt" not in user.repo.files("main")


def test_run_with_merge_lands_and_keeps_stdout_for_the_json(user):
    plan = user.json("run", "-", "--merge", stdin="\ufeff# Please write berry\r\n\r\nAnd nothing else.\r\n")

    assert (plan["title"], plan["landing"]) == ("Please write berry", "merged")
    assert user.repo.show("main", "berry.txt") == "done"


def test_work_that_fails_the_gates_exits_1_and_says_what_next(user):
    shown = user.run("run", "Go and break it", "--merge", status=1).stdout

    assert "GATES_FAILED" in shown and "tests  failed" in shown and "tendril plans run go-and-break-it" in shown
    assert "broken" not in user.repo.files("main")


def test_work_that_no_gate_judged_is_not_a_success(user):
    assert user.json("run", "Please write cherry", "--profile", "none", status=1)["state"] == "Completed"


def test_merge_given_in_advance_is_no_consent_to_a_protected_change(user):
    plan = user.json("run", "Now loosen the config", "--merge", status=4)

    assert (plan["landing"], plan["protected_changes"]) == (None, [".tendril.toml"])
    assert not user.repo.show("main", ".tendril.toml").endswith("# loosened")


def test_review_by_diff_comment_revise_and_merge(user):
    first = user.json("run", "Please write damson")
    slug = first["slug"]
    assert "+done" in user.run("plans", "diff", slug).stdout

    user.run("plans", "comment", slug, "make it longer", "--path", "damson.txt", "--line", 1)
    revised = user.run("plans", "revise", slug).stdout
    assert "damson.txt  +2 -0" in revised and "writing damson" not in revised  # the first run's log is not repeated

    assert "Look at its diff" in user.run("plans", "merge", slug, "--commit", first["commit"], status=1).stderr
    user.run("plans", "merge", slug, "--commit", user.json("plans", "show", slug)["commit"][:8])
    assert user.repo.show("main", "damson.txt") == "done\nlonger"


def test_a_question_exits_4_and_its_answer_resumes_the_plan(user):
    assert (
        "The agent asks: Which colour?\nAnswer: tendril plans answer" in user.run("run", "Do ask me", status=4).stdout
    )

    assert "colour.txt  +1 -0" in user.run("plans", "answer", "do-ask-me", "blue").stdout


@pytest.mark.slow
def test_a_draft_is_written_out_and_refusals_name_commands(user):
    slug = user.run("plans", "add", "An idea").stdout.strip()

    assert "1. Step one" in user.run("plans", "draft", slug).stdout
    assert "`tendril plans approve PLAN`" in user.run("plans", "run", slug, status=1).stderr
    user.run("plans", "icebox", slug)
    assert slug in [plan["slug"] for plan in user.json("plans", "list", "--status", "icebox")]
    assert "parked" in user.json("plans", "why", slug)["reasons"][0]
    assert "`tendril plans list`" in user.run("plans", "show", "no-such-plan", status=1).stderr


@pytest.mark.slow
def test_nothing_from_an_agent_steers_the_terminal(user):
    coloured = user.on_terminal("run", "Just be hostile \x1b[2J")
    slug = user.json("plans", "list")[0]["slug"]
    commands = [("logs", slug), ("logs", slug, "--json"), ("plans", "diff", slug, "--raw"), ("plans", "show", slug)]
    uncoloured = [user.on_terminal(*command, env={"NO_COLOR": "1"}) for command in [*commands, ("plans",)]]

    assert "[red]said[/red] [/x]  :smile:" in coloured and "\x1b[36m" in coloured
    assert not any(code in coloured for code in ("\x1b[2J", "\x1b]", "\x07", "\x9b"))
    assert not any(code in shown for shown in uncoloured for code in ("\x1b", "\x07", "\x9b"))
    assert "\\u001b[2J" in uncoloured[2]  # a reviewer sees that the file holds them
    assert "\x1b[2J" in user.run("plans", "diff", slug, "--raw").stdout


@pytest.mark.slow
def test_ctrl_c_leaves_the_plan_running_and_logs_follows_it_to_its_end(user):
    with user.started("run", "Now take your time") as run:
        read_until(run.stdout, "agent at work")
        run.send_signal(signal.SIGINT)
        assert run.wait(60) == 130
        slug = run.stderr.read().split("tendril plans cancel ")[1].strip()

    with user.started("logs", "-f", slug, "--json") as logs:
        assert json.loads(read_until(logs.stdout, "agent at work").splitlines()[-1])["text"] == "agent at work"
        assert logs.poll() is None
        user.run("plans", "cancel", slug)
        assert logs.wait(60) == 0


@pytest.mark.slow
def test_a_closed_pipe_ends_a_command_quietly(user):
    user.server.client.post("/tasks", json={"title": "Something to print", "status": "done"})
    for command in (["tasks"], ["tasks", "list", "--json"], ["export"]):
        with user.started(*command) as process:
            process.stdout.close()
            assert process.stderr.read() == ""


@pytest.mark.slow
def test_following_rides_out_the_rate_limit_and_a_restart(new_user):
    user = new_user(env={"TENDRIL_RATE_LIMIT": "1/2s"})

    with user.started("run", "Now take your time") as run:
        read_until(run.stdout, "agent at work")
        user.server.stop()
        waits = read_until(run.stderr, "No server answers")
        user.server.env["TENDRIL_RATE_LIMIT"] = "6000/m"
        user.server.start().wait_until_ready()
        wait_for(lambda: user.server.client.get("/api/v1/plans").is_success)
        user.run("plans", "cancel", user.json("plans", "list")[0]["slug"])

        assert run.wait(120) == 1
        assert "CANCELLED" in run.stdout.read()
        assert waits.count("Waiting.") >= 2  # once for the limit, once for the outage


@pytest.mark.slow
def test_an_open_comment_is_named_before_and_at_the_merge(user):
    slug = user.json("run", "Please write quince")["slug"]
    user.run("plans", "comment", slug, "make it longer")

    assert "1 open comment" in user.run("plans", "why", slug).stdout
    assert "1 open comment" in user.run("plans", "merge", slug).stderr
    assert user.repo.show("main", "quince.txt") == "done"


@pytest.mark.slow
def test_merge_given_in_advance_hands_a_comment_to_the_agent_first(new_user, tmp_path):
    user, signals = new_user(), tmp_path / "signals"
    signals.mkdir()
    gate = f"until [ -e {signals}/go ]; do sleep 0.05; done"
    user.repo.commit({".tendril.toml": config_text(AGENT, gate=gate, more=f"[sandbox]\nread = ['{signals}']")})

    with user.started("run", "Please write fig", "--merge") as run:
        read_until(run.stdout, "Running the gates")
        user.run("plans", "comment", "please-write-fig", "make it longer")
        (signals / "go").touch()
        assert run.wait(120) == 0
    assert user.repo.show("main", "fig.txt") == "done\nlonger"
