"""Coding agents: five CLIs and custom commands, as small adapters over one runner."""

from plans.agents.agent import Agent
from plans.agents.claude_code import ClaudeCode
from plans.agents.codex import Codex
from plans.agents.command import custom
from plans.agents.copilot import Copilot
from plans.agents.gemini import Gemini
from plans.agents.opencode import OpenCode
from plans.agents.runner import take_turn
from plans.agents.turns import Options, Session, Step, Turn, TurnEnding, TurnResult, Usage, Workspace

# In order of preference: the default agent is the first that is installed.
BUILT_IN: dict[str, Agent] = {agent.name: agent for agent in (ClaudeCode(), Codex(), Copilot(), OpenCode(), Gemini())}

__all__ = [
    "BUILT_IN",
    "Agent",
    "Options",
    "Session",
    "Step",
    "Turn",
    "TurnEnding",
    "TurnResult",
    "Usage",
    "Workspace",
    "custom",
    "take_turn",
]
