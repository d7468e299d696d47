"""Messages for the real CLIs while they work, and turns that are quiet or leave something running."""

import sys

import pytest

from plans.agents import TurnEnding
from tests.agents import dialects
from tests.agents.marks import every_cli
from tests.agents.model_mock import shell_call

pytestmark = pytest.mark.agents
IDLE_SECONDS = 8
BUSY = f'{sys.executable} -c "import time\nend = time.time() + {IDLE_SECONDS + 4}\nwhile time.time() < end: pass"'


@every_cli
def test_messages_reach_the_same_conversation_during_long_commands(name, mock, workspace):
    messages = {"first": "Call it pelican.", "second": "No, call it heron."}
    requests = mock(name, act=dialects.in_order("touch first; sleep 200", "touch second; sleep 200", "touch third"))

    def steering():
        return next((messages.pop(file) for file in list(messages) if (workspace.path / file).exists()), "")

    result = workspace.turn(name, "Name the bird.", steering=steering, timeout=100)

    assert (result.ending, result.answer, (workspace.path / "third").exists()) == (TurnEnding.DONE, "Done.", True)
    assert {session["id"] for session in workspace.sessions} == {result.session["id"]}
    last = requests.read_text().splitlines()[-1]
    assert last.index("Name the bird.") < last.index("Call it pelican.") < last.index("No, call it heron.")
    if name != "opencode":  # it never counts a call whose tool was cut short
        assert result.usage.tokens == 4 * 120


@every_cli
def test_a_message_before_the_first_reply_is_heard_with_the_prompt(name, mock, workspace):
    requests, messages = mock(name), ["Call it pelican."]
    result = workspace.turn(name, "Name the bird.", steering=lambda: messages.pop() if messages else "")
    last = requests.read_text().splitlines()[-1]
    assert (result.ending, "Name the bird." in last, "Call it pelican." in last) == (TurnEnding.DONE, True, True)


@every_cli
def test_a_command_left_in_the_background_does_not_hold_a_finished_turn(name, mock, workspace):
    more = dialects.IN_BACKGROUND.get(name, {})
    command = "sleep 900" if more else "sleep 900 > /dev/null 2>&1 &"
    mock(name, act=dialects.in_order(lambda tools: shell_call(tools, command, **more)))
    result = workspace.turn(name, timeout=100)
    assert (result.ending, result.answer, result.usage.tokens) == (TurnEnding.DONE, "Done.", 240)


@pytest.mark.parametrize(
    ("name", "more"), [("claude-code", {"run_in_background": True}), ("copilot", {"mode": "background"})]
)
def test_a_subagent_in_the_background_is_waited_for(name, more, mock, workspace):
    todo = {"parent": [dialects.delegate(name, "Count the storks.", **more)], "child": ["sleep 9; touch counted"]}
    asking = []

    def note(request):
        first = next(message for message in request["messages"] if message["role"] == "user")
        asking.append("child" if "Count the storks." in str(first) else "parent")

    def act(tools):
        return dialects.in_order(*[todo[asking[-1]].pop()] if todo[asking[-1]] else [])(tools)

    mock(name, refuse=note, act=act)
    assert workspace.turn(name, timeout=100).ending is TurnEnding.DONE
    assert (workspace.path / "counted").exists()


@pytest.mark.parametrize("name", ["claude-code", "copilot", "gemini"])
def test_a_subagents_tokens_count(name, mock, workspace):
    more = {"run_in_background": False} if name == "claude-code" else {}
    requests = mock(name, act=dialects.in_order(dialects.delegate(name, "Count.", **more), "touch done"))
    result = workspace.turn(name, timeout=100)
    assert (result.ending, (workspace.path / "done").exists()) == (TurnEnding.DONE, True)
    assert result.usage.tokens == 120 * len(requests.read_text().splitlines())


@pytest.mark.parametrize(("name", "event"), [("claude-code", "Stop"), ("copilot", "agentStop"), ("codex", "Stop")])
def test_a_slow_closing_hook_is_waited_for(name, event, mock, workspace, user_home):
    mock(name)
    settings = dialects.hook_settings(name, "sleep 7; touch checked")
    settings["hooks"] = {event: settings["hooks"].popitem()[1]}
    dialects.add_settings(user_home / dialects.HOOK_FILES[name][0], settings)
    assert (workspace.turn(name).ending, (workspace.path / "checked").exists()) == (TurnEnding.DONE, True)


@pytest.mark.parametrize("name", ["claude-code", "codex", "copilot", "gemini", "opencode"])
def test_a_long_silent_command_is_waited_for_even_if_it_only_sleeps(name, mock, workspace):
    command = f"sleep {2 * IDLE_SECONDS + 2}; touch done"
    patience = {"yield_time_ms": 25_000} if name == "codex" else {}
    mock(name, act=dialects.in_order(lambda tools: shell_call(tools, command, **patience)))
    assert workspace.turn(name, idle_timeout=IDLE_SECONDS).ending is TurnEnding.DONE
    assert (workspace.path / "done").exists()


def test_opencode_is_not_idle_during_a_subagent_and_its_tokens_count(mock, workspace):
    steps = dialects.in_order(dialects.delegate("opencode", "Count."), f"{BUSY}; touch done", "true", "true")
    requests = mock("opencode", act=steps)
    result = workspace.turn("opencode", idle_timeout=IDLE_SECONDS)
    assert (result.ending, (workspace.path / "done").exists()) == (TurnEnding.DONE, True)
    assert result.usage.tokens == 120 * len(requests.read_text().splitlines()) == 720


def test_claude_code_is_steered_even_after_its_input_was_closed(mock, workspace, monkeypatch):
    monkeypatch.setattr("plans.agents.steering.SECONDS_TO_START", 0)
    requests = mock("claude-code", act=dialects.in_order("touch first; sleep 200"))
    messages = ["Call it pelican."]

    def steering():
        return messages.pop() if messages and (workspace.path / "first").exists() else ""

    result = workspace.turn("claude-code", "Name the bird.", steering=steering, timeout=100)

    last = requests.read_text().splitlines()[-1]
    assert (result.ending, "Name the bird." in last, "Call it pelican." in last) == (TurnEnding.DONE, True, True)
