"""Fake CLIs replay captured streams through the real process runner."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from plans.agents import BUILT_IN, Turn, TurnEnding, Usage
from plans.agents.runner import FIRST_LINE, with_choices
from tests.agents.marks import every_cli
from tests.agents.streams import capture, reworded

HANG = None
KEYS = {
    "claude-code": "CLAUDE_CODE_OAUTH_TOKEN",
    "codex": "CODEX_API_KEY",
    "copilot": "COPILOT_GITHUB_TOKEN",
    "opencode": "OPENROUTER_API_KEY",
    "gemini": "GEMINI_API_KEY",
}


def copilot_report(input_tokens, output_tokens):
    return {"modelMetrics": {"mock": {"usage": {"inputTokens": input_tokens, "outputTokens": output_tokens}}}}


@pytest.fixture
def play(tmp_path, monkeypatch, workspace):
    """Put the fake on PATH under all five names. Calling this sets what it does, and returns a reader of its call."""
    folder = tmp_path / "bin"
    folder.mkdir()
    start = f'#!/bin/sh\n"exec" "{sys.executable}" "-IS" "$0" "$@"'  # a shebang cannot hold a path with a space
    for agent in BUILT_IN.values():
        (folder / agent.program).write_text(f"{start}\n{Path(__file__).with_name('fake_cli.py').read_text()}")
        (folder / agent.program).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")

    def write(events=(), *, exit_code=0, stderr="", report=None, home=None):
        script = {"stdout": list(map(json.dumps, events)), "stderr": stderr, "exit_code": exit_code}
        (workspace.path / "play.json").write_text(json.dumps(script | {"report": report, "home": home or {}}))
        return lambda: json.loads((workspace.scratch / "tmp/call.json").read_text())

    return write


@every_cli
def test_a_good_turn_reads_the_same_from_every_cli(name, play, workspace):
    call = play(capture(name, "ok"), report=copilot_report(200, 40))
    prompt = '/help --me "quoted"\n' + "long " * 50_000

    result = workspace.turn(name, prompt)

    assert (result.ending, result.detail, result.answer) == (TurnEnding.DONE, "", "Done.")
    assert (result.usage.input_tokens, result.usage.output_tokens) == (200, 40)
    assert result.usage.cost_usd == (0.0016 if name == "claude-code" else None)
    assert ["echo hello > hello.txt" in text for text in workspace.texts("tool")] == [True]
    assert workspace.texts("text") == ["Done."]
    assert workspace.texts("notice") == workspace.texts("error") == []
    assert (workspace.usages[-1], workspace.sessions[-1]) == (result.usage, result.session)
    assert call()["stdin"] == f"{FIRST_LINE}\n\n{prompt}"


@every_cli
def test_a_resumed_turn_counts_only_its_own_usage(name, play, workspace):
    events = capture(name, "ok")
    play(events, report=copilot_report(200, 40))
    first = workspace.turn(name)
    if name == "codex":
        events[-1]["usage"] |= {"input_tokens": 400, "output_tokens": 80}
    if name == "claude-code":  # as from a version that gives only the conversation's cost
        events[-1] |= {"total_cost_usd": 0.0032, "model_usage_since_last_result": None}
    events = [event for event in events if event["type"] != "user.message"]
    call = play(events, report=copilot_report(400, 80))

    second = workspace.turn(name, session=json.loads(json.dumps(first.session)))

    assert first.session["id"] in " ".join(call()["argv"])
    assert second.usage == first.usage
    assert second.session["totals"]["input_tokens"] == 400


@pytest.mark.parametrize(
    ("name", "stderr"),
    [
        ("claude-code", "No conversation found with session ID: gone"),
        ("codex", "Error: thread/resume: thread/resume failed: no rollout found for thread id gone (code -32600)"),
        ("copilot", "Error: No session, task, or name matched 'gone'."),
        ("opencode", "\x1b[91m\x1b[1mError: \x1b[0mSession not found"),
        ("gemini", "Error resuming session: No previous sessions found for this project."),
    ],
)
def test_an_unknown_session_cannot_be_resumed(name, stderr, play, workspace):
    play(stderr=stderr, exit_code=1)
    result = workspace.turn(name, session={"id": "gone"})
    assert (result.ending, result.session, result.usage) == (TurnEnding.RESUME_FAILED, None, Usage())


@every_cli
def test_a_failed_login_names_the_fix(name, play, workspace):
    play(capture(name, "auth-error"), exit_code=145 if name == "gemini" else 1)
    result = workspace.turn(name)
    assert result.ending is TurnEnding.LOGIN_FAILED
    assert BUILT_IN[name].login_hint in result.detail


@pytest.mark.parametrize(
    ("name", "retry"), [("claude-code", "system"), ("codex", "error"), ("copilot", "model.call_failure")]
)
def test_one_401_passes_and_a_lasting_one_ends_the_wait(name, retry, play, workspace):
    first = next(event for event in capture(name, "auth-error")[1:] if event["type"] == retry)
    play([first, *capture(name, "ok")])
    assert workspace.turn(name).ending is TurnEnding.DONE
    play([first | {"attempt": attempt} for attempt in (1, 2, 3, 4)], exit_code=HANG)
    assert workspace.turn(name).ending is TurnEnding.LOGIN_FAILED


@every_cli
def test_a_rate_limit_is_not_a_failure(name, play, workspace):
    events = capture(name, "auth-error")
    for old, new in [(" 401", " 429"), ("invalid API key", "slow down"), ("uthentication", "")]:
        events = reworded(events, old, new)
    play(events, exit_code=173 if name == "gemini" else 1)
    assert workspace.turn(name).ending is TurnEnding.RATE_LIMITED


RETRY_429 = {"type": "system", "subtype": "api_retry", "error_status": 429, "error": "rate_limit"}


def test_a_lasting_rate_limit_is_handed_to_the_caller(play, workspace):
    play([RETRY_429] * 4, exit_code=HANG)
    assert workspace.turn("claude-code").ending is TurnEnding.RATE_LIMITED


def test_rate_limits_that_pass_are_only_notices(play, workspace):
    start, *replies = capture("claude-code", "ok")
    play([start, *[RETRY_429] * 3, *replies[:2], *[RETRY_429] * 3, *replies[2:]])
    assert workspace.turn("claude-code").ending is TurnEnding.DONE
    assert len(workspace.texts("notice")) == 6


@every_cli
@pytest.mark.parametrize(("exit_code", "ending"), [(0, TurnEnding.DONE), (1, TurnEnding.FAILED)])
def test_errors_that_the_agent_only_talks_about_are_not_its_own(name, exit_code, ending, play, workspace):
    words = "HTTP 401 Unauthorized; status 429, rate limit and quota; Session not found"
    events = reworded(reworded(capture(name, "ok"), "Done.", words), "echo hello", words)
    play(events, stderr=f"Error executing tool: {words}", exit_code=exit_code)
    assert workspace.turn(name, session={"id": "earlier"}).ending is ending


@every_cli
def test_exit_code_zero_without_a_finished_turn_is_a_failure(name, play, workspace):
    play(capture(name, "ok")[:1])
    result = workspace.turn(name)
    assert (result.ending, result.usage) == (TurnEnding.FAILED, Usage())


@every_cli
def test_a_missing_program_says_how_to_install_it(name, workspace, monkeypatch, tmp_path):
    (tmp_path / "git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(tmp_path))
    result = workspace.turn(name)
    assert (result.ending, BUILT_IN[name].installed()) == (TurnEnding.NOT_INSTALLED, False)
    assert "npm install" in result.detail


@every_cli
def test_a_cli_gets_only_its_own_key_and_no_log_shows_it(name, play, workspace, monkeypatch):
    for variable in (*KEYS.values(), "GH_TOKEN", "GITHUB_TOKEN"):
        monkeypatch.setenv(variable, f"value-of-{variable}")
    call = play(reworded(capture(name, "ok"), "Done.", f"I saw value-of-{KEYS[name]}"))

    result = workspace.turn(name)

    assert [variable for variable, value in call()["env"].items() if value.startswith("value-of")] == [KEYS[name]]
    assert result.answer == "I saw [masked]"
    assert "value-of" not in str(workspace.steps)


def test_opencode_gets_only_the_key_of_its_models_provider(play, workspace, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "first-key")
    monkeypatch.setenv("OPENAI_API_KEY", "second-key")
    call = play()
    workspace.turn("opencode", model="openai/gpt-5")
    assert [variable for variable in call()["env"] if variable.endswith("API_KEY")] == ["OPENAI_API_KEY"]


@every_cli
def test_a_stored_login_is_found_lent_and_masked(name, play, workspace, user_home):
    token = "tok4Zr8Qm2Lp9Xw7Vb3Nc6Hd1"
    assert not BUILT_IN[name].login_found()
    for agent in BUILT_IN.values():
        path = user_home / agent.login_files[0]
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps({"loggedInUsers": [{"login": "me"}], "account": {"access": token}}))
    (user_home / ".gemini/settings.json").write_text('{"security": {"auth": {"selectedType": "oauth-personal"}}}')
    call = play(reworded(capture(name, "ok"), "Done.", token))

    assert workspace.turn(name).answer == "[masked]"
    assert BUILT_IN[name].login_found()
    logins = {agent.login_files[0] for agent in BUILT_IN.values()}
    assert logins.intersection(call()["home"]) == {BUILT_IN[name].login_files[0]}


def test_a_secret_that_is_streamed_in_pieces_is_masked(play, workspace, monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", "first-second")
    play([{"type": "message", "role": "assistant", "content": piece} for piece in ("It is first-", "second.")])
    workspace.turn("gemini")
    assert workspace.texts("text") == ["It is [masked]."]


@pytest.mark.parametrize(
    ("model", "known_to"),
    [
        ("sonnet", ["claude-code"]),
        ("claude-sonnet-4.5", ["copilot"]),
        ("gpt-5", ["codex", "copilot"]),
        ("gemini-2.5-pro", ["copilot", "gemini"]),
        ("anthropic/claude-sonnet-4-5", ["opencode"]),
        ("fable", ["claude-code"]),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", ["claude-code"]),
        ("claude-sonnet-4-5@20250929", ["claude-code"]),
        ("flash", ["gemini"]),
        ("--help", []),
    ],
)
def test_a_model_goes_only_to_agents_that_know_it(model, known_to, workspace):
    for name, agent in BUILT_IN.items():
        notices = []
        turn = with_choices(agent, Turn("", model=model), notices.append)
        assert (model in agent.launch(turn, workspace).argv) is (name in known_to)
        assert bool(notices) is (name not in known_to)


@pytest.mark.parametrize("name", ["claude-code", "opencode"])
def test_streamed_usage_can_stop_a_turn_that_then_keeps_its_session(name, play, workspace):
    play(capture(name, "ok")[:3], exit_code=HANG)
    result = workspace.turn(name, should_stop=lambda: bool(workspace.usages))
    assert (result.ending, result.usage.input_tokens) == (TurnEnding.STOPPED, 100)
    assert result.session["totals"]["input_tokens"] == 100


@pytest.mark.parametrize(
    ("name", "path", "record"),
    [
        (
            "codex",
            ".codex/sessions/2027/01/02/rollout-1.jsonl",
            {"payload": {"response_id": "ID", "usage": {"input_tokens": 100, "cached_input_tokens": 70}}},
        ),
        (
            "copilot",
            ".copilot/session-state/1/events.jsonl",
            {
                "type": "session.usage_record",
                "id": "ID",
                "data": {"usage": {"inputTokens": 100, "cacheReadTokens": 70}},
            },
        ),
        ("gemini", ".gemini/tmp/shop/chats/session-1.jsonl", {"id": "ID", "tokens": {"input": 100, "cached": 70}}),
    ],
)
def test_usage_is_followed_in_the_files_of_clis_that_stream_none(name, path, record, play, workspace):
    for call in ("first", "second"):
        line = json.dumps(record).replace("ID", call) + "\n"
        play(home={path: f"junk\n{line}{line}"}, exit_code=HANG)
        result = workspace.turn(name, should_stop=lambda: bool(workspace.usages))
        assert (result.ending, result.usage) == (TurnEnding.STOPPED, Usage(input_tokens=30, cache_read_tokens=70))


def test_a_pipe_in_place_of_such_a_file_holds_nothing_up(play, workspace):
    folder = workspace.scratch / "home/.gemini/tmp/shop/chats"
    folder.mkdir(parents=True)
    os.mkfifo(folder / "session-1.jsonl")
    (folder / "session-2.jsonl").mkdir()
    play(capture("gemini", "ok"))
    assert workspace.turn("gemini").usage.tokens == 240


def test_a_streamed_cost_stops_the_turn_at_the_budget(play, workspace):
    play(reworded(capture("opencode", "ok")[:3], '"cost": 0', '"cost": 0.75') * 2, exit_code=HANG)
    result = workspace.turn("opencode", usd_left=1)
    assert (result.ending, result.usage.cost_usd) == (TurnEnding.OVER_BUDGET, 1.5)


def test_claude_code_is_told_the_budget(play, workspace):
    events = capture("claude-code", "ok")
    events[-1] |= {"subtype": "error_max_budget_usd", "is_error": True}
    call = play(events, exit_code=1)
    assert workspace.turn("claude-code", usd_left=2.5).ending is TurnEnding.OVER_BUDGET
    assert "--max-budget-usd 2.5" in " ".join(call()["argv"])
