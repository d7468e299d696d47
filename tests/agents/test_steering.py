"""Messages for an agent that is at work, with scripted commands. test_real_steering.py has the real CLIs."""

from plans.agents import TurnEnding, custom

# It works until it is told "stop", and keeps each prompt that it was given.
SCRIPT = 'n=$(ls | grep -c prompt); cat > draft; mv draft prompt$n; grep -q stop prompt$n || sleep 600; echo "call $n"'


def after_each_prompt(workspace, *messages):
    todo = list(messages)
    return lambda: todo.pop(0) if todo and (workspace.path / f"prompt{len(messages) - len(todo)}").exists() else ""


def test_a_custom_agent_starts_again_with_its_files_its_prompt_and_every_message(workspace):
    steering = after_each_prompt(workspace, "Use tabs.", "Now stop.")

    result = workspace.turn(custom("scripted", ["sh", "-c", SCRIPT]), "Write it.", steering=steering)

    assert (result.ending, result.answer) == (TurnEnding.DONE, "call 2")
    last = (workspace.path / "prompt2").read_text()
    assert last.index("Write it.") < last.index("Use tabs.") < last.index("Now stop.")


def test_stopping_wins_over_a_message(workspace):
    def asked():
        return (workspace.path / "prompt0").exists()

    agent = custom("scripted", ["sh", "-c", SCRIPT])
    result = workspace.turn(agent, steering=after_each_prompt(workspace, "Go on."), should_stop=asked)
    assert (result.ending, (workspace.path / "prompt1").exists()) == (TurnEnding.STOPPED, False)
