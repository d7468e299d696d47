"""The readers of the CLIs' output, without a process."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plans.agents import BUILT_IN, Turn, TurnEnding, Usage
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
        ("connection refused, url: http://127.0.0.1:429/v1 (line 401)", TurnEnding.FAILED),
        ("EDQUOT: disk quota exceeded, write", TurnEnding.FAILED),
        ("Prompt is too long", TurnEnding.FAILED),
    ],
)
def test_messages_are_told_apart(message, ending):
    assert classify(message).ending is ending


USAGES = st.builds(Usage, *[st.none() | st.integers(0, 10**9)] * 4)


@given(earlier=USAGES, turn=USAGES)
def test_a_turns_share_of_a_total_is_recovered_and_unknown_stays_unknown(earlier, turn):
    share = (earlier + turn).since(earlier)
    assert (share.tokens or 0) == (turn.tokens or 0)
    assert share.cost_usd is None
