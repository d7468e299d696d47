"""A custom agent: any command that takes a prompt on stdin and edits its working directory."""

import os
from collections import deque
from collections.abc import Sequence

from plans.agents.agent import Agent, Launch
from plans.agents.failures import Failure
from plans.agents.transcript import ANSWER_LIMIT, Transcript
from plans.agents.turns import Turn, TurnEnding, Workspace


def custom(name: str, argv: Sequence[str]) -> Agent:
    return CustomAgent(name, argv)


class CustomAgent(Agent):
    def __init__(self, name: str, argv: Sequence[str]) -> None:
        self.name, self.argv, self.program = name, list(argv), argv[0]
        self.install_hint = f"Check `command` under [agents.{name}] in .tendril.toml."
        self.login_hint = "Name the variables that it needs under `env` in .tendril.toml."

    def installed(self) -> bool:
        # A relative path is a file of the repository, which only a checkout can show.
        return ("/" in self.program and not self.program.startswith("/")) or super().installed()

    def knows_model(self, model: str) -> bool:
        return True  # only the command can tell

    def knows_effort(self, effort: str) -> bool:
        return True

    def login_found(self) -> bool:
        return True  # Tendril knows of no login that it would need

    def launch(self, turn: Turn, workspace: Workspace) -> Launch:
        wishes = {"TENDRIL_MODEL": turn.model or "", "TENDRIL_EFFORT": turn.effort or ""}
        return Launch([*self.argv, *self.options.args], PlainTranscript(), wishes)


class PlainTranscript(Transcript):
    def __init__(self) -> None:
        super().__init__()
        self.stdout: deque[str] = deque()
        self.size = 0

    def read_stdout(self, line: str) -> None:
        self.add("text", line)
        self.stdout.append(line)
        self.size += len(line) + 1
        while self.size > ANSWER_LIMIT and len(self.stdout) > 1:
            self.size -= len(self.stdout.popleft()) + 1

    @property
    def answer(self) -> str:
        return "\n".join(self.stdout)

    def failure(self, exit_code: int | None) -> Failure | None:
        if exit_code == 0:
            return None
        last_words = [] if self.stderr else list(self.stdout)[-5:]
        message = "\n".join([self.exit_message(exit_code), *last_words])
        if exit_code == os.EX_TEMPFAIL:  # it may be long, so another agent should take over
            return Failure(TurnEnding.RATE_LIMITED, message, out_of_quota=True)
        return Failure(TurnEnding.FAILED, message)
