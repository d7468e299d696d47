"""Single turns of the real CLIs, in the sandbox, against the mock model."""

import uuid

import pytest

from plans.agents import BUILT_IN, TurnEnding
from tests.agents.marks import every_cli
from tests.agents.real_clis import KEY, mock_model

pytestmark = pytest.mark.agents


@every_cli
def test_a_resumed_turn_remembers_the_first_and_counts_only_its_own_usage(name, mock, workspace):
    requests = mock(name, shell="echo line >> notes; echo 'HTTP 401 Unauthorized, rate limit'; env | grep KEY; exit 1")

    first = workspace.turn(name, "/help with the pelican", usd_left=1)
    assert any("echo line" in text for text in workspace.texts("tool"))
    assert any("401 Unauthorized" in text for text in workspace.texts("output"))
    assert KEY not in str(workspace.steps)
    second = workspace.turn(name, "Once more.", session=first.session, usd_left=1)

    for result in (first, second):
        assert (result.ending, result.answer) == (TurnEnding.DONE, "Done.")
        assert (result.usage.input_tokens, result.usage.output_tokens) == (200, 40)
        assert result.usage.cost_usd == (pytest.approx(0.0016) if name == "claude-code" else None)
    assert second.session["id"] == first.session["id"]
    assert "/help with the pelican" in requests.read_text().splitlines()[-1]
    assert (workspace.path / "notes").read_text() == "line\nline\n"


@every_cli
@pytest.mark.parametrize(("status", "ending"), [(401, TurnEnding.LOGIN_FAILED), (429, TurnEnding.RATE_LIMITED)])
def test_a_refusal_is_told_apart(name, status, ending, mock, workspace):
    mock(name, fail=status)
    assert workspace.turn(name).ending is ending


@every_cli
def test_an_unknown_session_cannot_be_resumed(name, mock, workspace):
    mock(name)
    result = workspace.turn(name, session={"id": "ses_unknown" if name == "opencode" else str(uuid.uuid4())})
    assert (result.ending, result.session) == (TurnEnding.RESUME_FAILED, None)


@pytest.mark.parametrize("name", ["claude-code", "copilot", "gemini"])  # the others ask their provider first
def test_no_login_at_all(name, workspace):
    with mock_model():
        assert not BUILT_IN[name].login_found()
        assert workspace.turn(name).ending is TurnEnding.LOGIN_FAILED


@every_cli
def test_a_read_only_turn_answers_and_changes_nothing(name, mock, workspace, repo):
    mock(name, shell="cat README.md; echo change > README.md")
    result = workspace.turn(name, read_only=True)
    assert (result.ending, result.answer) == (TurnEnding.DONE, "Done.")
    assert repo.git("status", "--porcelain") == ""
    if name == "codex":  # the shell is its only way to read
        assert "A project." in "".join(workspace.texts("output"))


def test_claude_code_stops_at_what_is_left_of_the_budget(mock, workspace):
    mock("claude-code", shell="true")
    first = workspace.turn("claude-code")
    # Less than the conversation has cost in all, but more than this turn will.
    second = workspace.turn("claude-code", session=first.session, usd_left=0.002)
    third = workspace.turn("claude-code", session=second.session, usd_left=0.0005)
    assert (second.ending, third.ending) == (TurnEnding.DONE, TurnEnding.OVER_BUDGET)
    assert third.usage.cost_usd == pytest.approx(0.0008)


@pytest.mark.parametrize("name", [name for name in BUILT_IN if name != "opencode"])  # it counts once the tool ends
def test_tokens_are_known_while_a_tool_still_runs_and_a_stopped_turn_can_continue(name, mock, workspace):
    mock(name, shell="test -e started || { touch started; sleep 200; }")

    def spent():
        return (workspace.path / "started").exists() and any(usage.tokens >= 120 for usage in workspace.usages)

    first = workspace.turn(name, should_stop=spent, timeout=60)
    second = workspace.turn(name, session=first.session)

    assert (first.ending, first.usage.tokens) == (TurnEnding.STOPPED, 120)
    assert (second.ending, second.session["id"]) == (TurnEnding.DONE, first.session["id"])
    assert second.usage.tokens in (120, 240)  # the mock may take the interrupted call as answered
