"""Runs untrusted commands (agents, `setup` and gates): confined, bounded, and with nothing left behind."""

from tendril.core.processes import sandbox
from tendril.core.processes.command import Access, Command, Ending, Outcome
from tendril.core.processes.environment import search_path, toolchains
from tendril.core.processes.secret_values import known_secrets
from tendril.core.processes.slots import Slot, reserve_slot
from tendril.core.processes.supervisor import run

__all__ = [
    "Access",
    "Command",
    "Ending",
    "Outcome",
    "Slot",
    "known_secrets",
    "reserve_slot",
    "run",
    "sandbox",
    "search_path",
    "toolchains",
]
