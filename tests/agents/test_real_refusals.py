"""What the real CLIs make of a provider's refusals, as the mock model gives them."""

import json
import time

import pytest

from plans.agents import BUILT_IN, TurnEnding
from tests.agents.marks import every_cli
from tests.agents.model_mock import Refusal

pytestmark = pytest.mark.agents
HOURS = 3600


@every_cli
def test_a_provider_that_is_down_is_waited_for(name, mock, workspace):
    mock(name, fail=503)
    result = workspace.turn(name)
    assert (result.ending, result.out_of_quota) == (TurnEnding.RATE_LIMITED, False)


@pytest.mark.parametrize(
    ("name", "refusal", "words"),
    [
        ("claude-code", Refusal(500), "HTTP 500"),
        ("claude-code", Refusal(529, "Overloaded", "overloaded_error"), "529"),
        ("codex", Refusal(503, kind="server_is_overloaded"), "at capacity"),
        ("codex", Refusal(500), "high demand"),
    ],
)
def test_other_passing_trouble_is_waited_for(name, refusal, words, mock, workspace):
    mock(name, refuse=lambda request: refusal)
    result = workspace.turn(name)
    assert (result.ending, words in result.detail) == (TurnEnding.RATE_LIMITED, True)


def test_codexs_spend_cap_is_a_spent_quota(mock, workspace):
    headers = {"x-codex-rate-limit-reached-type": "workspace_owner_usage_limit_reached"}
    mock("codex", refuse=lambda request: Refusal(429, kind="usage_limit_reached", headers=headers))
    result = workspace.turn("codex")
    assert (result.ending, result.out_of_quota, "spend cap" in result.detail) == (TurnEnding.RATE_LIMITED, True, True)


def spent_quota(name, reset):
    """The refusal, and whether the CLI passes its time on."""
    weekly = {"status": "rejected", "reset": str(reset), "representative-claim": "seven_day"}
    match name:
        case "claude-code":
            return Refusal(429, headers={f"anthropic-ratelimit-unified-{key}": weekly[key] for key in weekly}), True
        case "codex":
            return Refusal(429, kind="usage_limit_reached", more={"resets_at": reset, "plan_type": "plus"}), True
        case "gemini":
            return Refusal(
                429, "You have exhausted your capacity on this model. Your quota will reset after 72h."
            ), True
    return Refusal(429, "You exceeded your current quota", "insufficient_quota", {"retry-after": "7200"}), False


@every_cli
def test_a_spent_quota_ends_the_turn_at_once_with_the_time_of_its_reset(name, mock, workspace, user_home, monkeypatch):
    reset = int(time.time()) + 72 * HOURS
    refusal, is_told = spent_quota(name, reset)
    mock(name, refuse=lambda request: refusal)
    if name == "claude-code":  # only a subscription has such limits
        monkeypatch.delenv("ANTHROPIC_API_KEY")
        login = {
            "accessToken": "dummy-token-for-the-mock-model",
            "expiresAt": reset * 1000,
            "scopes": ["user:inference"],
        }
        (user_home / ".claude").mkdir()
        (user_home / ".claude/.credentials.json").write_text(json.dumps({"claudeAiOauth": login}))
        assert BUILT_IN[name].on_subscription()

    result = workspace.turn(name)

    assert (result.ending, result.out_of_quota) == (TurnEnding.RATE_LIMITED, True)
    assert (result.retry_at and result.retry_at.timestamp()) == (pytest.approx(reset, abs=240) if is_told else None)


@pytest.mark.parametrize("name", ["claude-code", "codex", "copilot"])  # the others exit, and the run tries again
def test_one_401_passes(name, mock, workspace):
    refusals = [Refusal(401)]
    mock(name, shell="touch done", refuse=lambda request: refusals.pop() if refusals else None)
    assert workspace.turn(name).ending is TurnEnding.DONE
    assert (refusals, (workspace.path / "done").exists()) == ([], True)


TOO_LONG = {
    "claude-code": Refusal(400, "prompt is too long: 250000 tokens > 200000 maximum"),
    "gemini": Refusal(400, "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575)."),
}


@every_cli
def test_a_conversation_that_no_longer_fits_is_given_up(name, mock, workspace):
    usual = Refusal(400, "Your input exceeds the context window of this model.", "context_length_exceeded")
    refusals = []
    mock(name, refuse=lambda request: next(iter(refusals), None))
    first = workspace.turn(name)
    refusals.append(TOO_LONG.get(name, usual))

    second = workspace.turn(name, session=first.session)

    assert (first.ending, second.ending, second.session) == (TurnEnding.DONE, TurnEnding.CONTEXT_FULL, None)
