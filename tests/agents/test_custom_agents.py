"""Scripted commands as custom agents."""

import pytest

from plans.agents import BUILT_IN, Options, TurnEnding, Usage, custom
from plans.agents.relay import STEP_LIMIT
from plans.agents.transcript import ANSWER_LIMIT


def scripted(script):
    return custom("scripted", ["sh", "-c", script])


def test_it_gets_the_prompt_verbatim_and_its_output_becomes_steps(workspace):
    prompt = '/first "line" $HOME\r\n\n  ünïcode  \n'
    result = workspace.turn(scripted("cat > prompt; echo one; echo; echo careful >&2; echo two"), prompt)
    assert (workspace.path / "prompt").read_bytes().endswith(prompt.encode())
    assert (result.ending, result.answer) == (TurnEnding.DONE, "one\n\ntwo")
    assert (result.session, result.usage) == (None, Usage())
    assert (workspace.texts("text"), workspace.texts("notice")) == (["one", "two"], ["careful"])


@pytest.mark.parametrize("exit_code", [1, 127, 145])
def test_any_other_exit_code_is_a_plain_failure(exit_code, workspace):
    result = workspace.turn(scripted(f"echo HTTP 401 Unauthorized >&2; exit {exit_code}"))
    assert result.ending is TurnEnding.FAILED
    assert result.detail == f"scripted failed: It exited with code {exit_code}.\nHTTP 401 Unauthorized"


def test_a_script_of_the_repository_runs_and_a_missing_one_is_named(workspace):
    agent = custom("local", ["./agent.sh"])
    missing = workspace.turn(agent)
    (workspace.path / "agent.sh").write_text("#!/bin/sh\necho here\n")
    (workspace.path / "agent.sh").chmod(0o755)

    assert missing.ending is TurnEnding.NOT_INSTALLED
    assert "./agent.sh" in missing.detail
    assert (agent.installed(), workspace.turn(agent).answer) == (True, "here")
    assert not custom("absent", ["no-such-program"]).installed()


def test_it_gets_no_built_in_agents_key(workspace, monkeypatch):
    for agent in BUILT_IN.values():
        monkeypatch.setenv(agent.credentials[0], "a-key")
    assert not any(agent.credentials[0] in workspace.turn(scripted("env")).answer for agent in BUILT_IN.values())


def test_it_gets_the_turns_variables(workspace):
    assert workspace.turn(scripted("echo $TENDRIL_ATTEMPT"), env={"TENDRIL_ATTEMPT": "2"}).answer == "2"


def test_a_read_only_turn_cannot_write(workspace):
    result = workspace.turn(scripted("cat README.md; touch new"), read_only=True)
    assert (result.answer, (workspace.path / "new").exists()) == ("A project.", False)


@pytest.mark.parametrize(
    ("limit", "ending"),
    [
        ({"timeout": 0.2}, TurnEnding.TIMED_OUT),
        ({"idle_timeout": 0.2}, TurnEnding.IDLE),
        ({"should_stop": lambda: True}, TurnEnding.STOPPED),
    ],
)
def test_limits_end_a_turn(limit, ending, workspace):
    assert workspace.turn(scripted("sleep 600"), **limit).ending is ending


def test_a_flood_is_bounded_and_its_end_kept(workspace):
    result = workspace.turn(
        scripted("head -c 3000000 /dev/zero | tr '\\0' x | fold -w 50000; printf '\\nthe\\0 end\\n'")
    )
    assert len(result.answer) <= ANSWER_LIMIT
    assert result.answer.endswith(" end")
    assert "\0" not in result.answer
    assert max(len(step.text) for step in workspace.steps) < STEP_LIMIT + 100


def test_exit_code_75_means_try_later(workspace):
    result = workspace.turn(scripted("echo The GPU is busy. >&2; exit 75"))
    assert result.ending is TurnEnding.RATE_LIMITED
    assert "The GPU is busy." in result.detail


def test_it_gets_its_settings_and_a_turns_own_come_first(workspace, monkeypatch):
    monkeypatch.setenv("REGION", "north")
    options = Options(model="small", effort="low", args=("first",), env=("REGION",))
    agent = scripted("echo $TENDRIL_MODEL $TENDRIL_EFFORT $0 $REGION").configured(options)
    assert workspace.turn(agent).answer == "small low first north"
    assert workspace.turn(agent, model="any/name", effort="high").answer == "any/name high first north"
