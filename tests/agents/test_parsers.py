"""The readers of the CLIs' output, without a process."""

import json
import re
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from plans.agents import BUILT_IN, Turn, TurnEnding, Usage, settings_files
from plans.agents.failures import classify
from tests.agents.streams import capture

NOWHERE = SimpleNamespace(path=Path("/nowhere"), scratch=Path("/nowhere"))
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=20),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=5,
)


def read(name, lines, session=None):
    transcript = BUILT_IN[name].launch(Turn("", session=session), NOWHERE).transcript
    for line in lines:
        transcript.read_stdout(line if isinstance(line, str) else json.dumps(line))
    transcript.close()
    return transcript


def spoiled(value, junk, random):
    """The value, with about a tenth of its parts at any depth replaced."""
    if random.random() < 0.1:
        return random.choice(junk)
    if isinstance(value, dict):
        return {key: spoiled(inner, junk, random) for key, inner in value.items()}
    return [spoiled(inner, junk, random) for inner in value] if isinstance(value, list) else value


@pytest.mark.parametrize("name", BUILT_IN)
@given(
    junk=st.lists(JUNK, min_size=1, max_size=5),
    noise=st.lists(st.text(), max_size=3),
    random=st.randoms(use_true_random=True),
)
def test_junk_never_breaks_a_reader(name, junk, noise, random):
    events = [spoiled(event, junk, random) for event in capture(name, "ok") + capture(name, "auth-error")]
    lines = [*events, *noise, json.dumps(random.choice(events))[:-1], "[" * 5000]
    random.shuffle(lines)

    transcript = read(name, lines)

    assert transcript.failure(1).message
    assert all(isinstance(step.text, str) and step.text.strip() for step in transcript.steps)
    assert all(figure is None or figure >= 0 for figure in transcript.usage.figures.values())
    stored = json.loads(json.dumps(transcript.session, allow_nan=False))
    assert read(name, [], stored).session == transcript.session


@pytest.mark.parametrize("name", BUILT_IN)
@given(noise=st.text(), random=st.randoms(use_true_random=True))
def test_stray_lines_and_new_events_change_no_result(name, noise, random):
    events = capture(name, "ok")
    lines = list(events)
    for line in (f"warning: {noise}", {"type": f"new.{noise}"}):
        lines.insert(random.randrange(len(lines) + 1), line)
    clean, noisy = read(name, events), read(name, lines)
    assert (noisy.failure(0), noisy.answer, noisy.usage, noisy.session) == (None, "Done.", clean.usage, clean.session)


def test_a_session_id_that_looks_like_an_option_is_ignored():
    assert read("codex", [{"type": "thread.started", "thread_id": "--cloud"}]).session is None


def test_claude_code_counts_each_reply_once_at_its_final_size():
    reply = {"type": "assistant", "message": {"id": "a", "usage": {"input_tokens": 100, "output_tokens": 1}}}
    end = {"type": "message_delta", "usage": {"output_tokens": 20}}
    lines = [reply, reply, {"type": "stream_event", "api_message_id": "a", "event": end}, reply]
    assert read("claude-code", lines).usage == Usage(100, 20)


@pytest.mark.parametrize(
    ("message", "ending"),
    [
        ("You've hit your usage limit. Try again at 3pm.", TurnEnding.RATE_LIMITED),
        ("You've hit your weekly limit", TurnEnding.RATE_LIMITED),
        ("Credit balance is too low", TurnEnding.RATE_LIMITED),
        ("Quota exceeded. Check your plan, or use another authentication method.", TurnEnding.RATE_LIMITED),
        ("exceeded retry limit, last status: 429", TurnEnding.RATE_LIMITED),
        ("Not logged in · Please run /login", TurnEnding.LOGIN_FAILED),
        ("API key not valid. Please pass a valid API key.", TurnEnding.LOGIN_FAILED),
        ("Your access token could not be refreshed. Please log out and sign in again.", TurnEnding.LOGIN_FAILED),
        ("no such model, url: http://127.0.0.1:429/v1 (line 401)", TurnEnding.FAILED),
        ("EDQUOT: disk quota exceeded, write", TurnEnding.FAILED),
        ("unexpected status 404 Not Found", TurnEnding.FAILED),
        ("Prompt is too long", TurnEnding.CONTEXT_FULL),
        ("Codex ran out of room in the model's context window.", TurnEnding.CONTEXT_FULL),
        ("status 429: the prompt is too long for your tokens per minute", TurnEnding.RATE_LIMITED),
        ("API Error: 500 Internal server error", TurnEnding.RATE_LIMITED),
        ("Selected model is at capacity. Please try a different model.", TurnEnding.RATE_LIMITED),
        ("We're currently experiencing high demand, which may cause temporary errors.", TurnEnding.RATE_LIMITED),
        ("stream disconnected before completion: error sending request", TurnEnding.RATE_LIMITED),
    ],
)
def test_messages_are_told_apart(message, ending):
    assert classify(message).ending is ending


@pytest.mark.parametrize(
    ("message", "seconds", "out_of_quota"),
    [
        ("Your quota will reset after 3h2m1s.", 10921, True),
        ("You exceeded your current quota. Please retry in 20.5s.", 20.5, False),
        ("Rate limit reached. Please try again in 1 day, 2 hours and 3 minutes.", 93780, False),
        ("Usage limit reached. It will reset in 5 hours 1 minute.", 18060, True),
        ("You hit your spend cap set in your workspace.", None, True),
        ("Rate limit reached. Try again in 900 days.", None, False),
        ("You've hit your usage limit. Try again at Feb 31st, 2027 2:49 PM.", None, True),
    ],
)
def test_a_wait_lasts_as_long_as_the_message_says(message, seconds, out_of_quota):
    failure = classify(message)
    wait = failure.retry_at and (failure.retry_at - timezone.now()).total_seconds()
    assert (wait, failure.out_of_quota) == (seconds and pytest.approx(seconds, abs=5), out_of_quota)


@given(minutes=st.integers(2, 31 * 24 * 60))
def test_a_named_minute_is_waited_for(minutes):
    reset = timezone.now() + timedelta(minutes=minutes)
    local = reset.astimezone()
    day = "" if local.date() == timezone.now().astimezone().date() else f"{local:%b} {local.day}th, {local.year} "
    codex = classify(f"You've hit your usage limit. Try again at {day}{local:%I:%M %p}.")
    anthropic = classify(f"You have reached your usage limits. You will regain access on {reset:%F at %R} UTC.")
    assert reset <= codex.retry_at <= reset + timedelta(minutes=1) or local.fold
    assert anthropic.retry_at == reset.replace(second=0, microsecond=0)


JSON = st.recursive(
    st.text('/*,]}"\\a', max_size=6),
    lambda inner: st.lists(inner) | st.dictionaries(st.text("/a"), inner),
    max_leaves=8,
)


@given(value=JSON)
def test_settings_read_the_same_with_comments_trailing_commas_and_a_bom(value):
    text = re.sub(r"([^,\[{])\n( *[\]}])", r"\1,\n\2", json.dumps(value, indent=1))
    saved = "\ufeff/* a */" + text.replace("\n", ' // "b\r\n')
    assert settings_files.parse(saved.encode()).value == value


USAGES = st.builds(Usage, *[st.none() | st.integers(0, 10**9)] * 4)


@given(earlier=USAGES, turn=USAGES)
def test_a_turns_share_of_a_total_is_recovered_and_unknown_stays_unknown(earlier, turn):
    share = (earlier + turn).since(earlier)
    assert (share.tokens or 0) == (turn.tokens or 0)
    assert share.cost_usd is None


@pytest.mark.parametrize("name", ["claude-code", "codex", "copilot", "gemini"])
def test_a_command_is_awaited_from_its_start_to_its_result(name):
    transcript, awaited = read(name, []), []
    for event in capture(name, "ok"):
        transcript.read_stdout(json.dumps(event))
        if transcript.awaited_commands:
            awaited.append(transcript.steps[-1].kind)
        if "tool_result" in json.dumps(event) or "complete" in event["type"]:
            assert not transcript.awaited_commands
    assert set(awaited) == {"tool"}
