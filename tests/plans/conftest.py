import json
from collections import defaultdict
from dataclasses import replace

import pytest

from plans import agents
from tests.fixtures.factory import GATE, Factory
from tests.support.repos import make_repo
from worktrees.repositories import registry


@pytest.fixture
def make_team(transactional_db, api, tmp_path):
    """A repository whose `agent` is a list of shell scripts (scripted: no model is involved)."""

    def make(top="", gate=GATE, **scripts):
        lines = [f"agent = {json.dumps(list(scripts))}", top, f"[gates.tests]\nrun = {json.dumps(gate)}"]
        lines += [f"[agents.{name}]\ncommand = {json.dumps(['sh', '-c', shell])}" for name, shell in scripts.items()]
        repo = make_repo(tmp_path / "shop", {"answer": "0\n", ".tendril.toml": "\n".join(lines)})
        registry.register(repo.path, "test")
        return Factory(api, repo)

    return make


class Provider:
    """Stands in for what a CLI would report of its provider, which a scripted agent cannot."""

    def __init__(self):
        self.asked, self.turns, self.reports = [], [], defaultdict(list)

    def will_report(self, agent, times=1, **fields):
        self.reports[agent] += [fields] * times


@pytest.fixture
def provider(monkeypatch):
    stand_in, real = Provider(), agents.take_turn

    def take_turn(agent, turn, *args, **options):
        stand_in.asked.append(agent.name)
        stand_in.turns.append(turn)
        result = real(agent, turn, *args, **options)
        return replace(result, **stand_in.reports[agent.name].pop(0)) if stand_in.reports[agent.name] else result

    monkeypatch.setattr(agents, "take_turn", take_turn)
    return stand_in
