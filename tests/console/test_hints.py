"""The console's refusals name no call of the API."""

import re
from pathlib import Path

from tendril.core.admin.actions import refusal
from tendril.core.errors import Invalid

ROOT = Path(__file__).parents[2]
DOMAIN = ("plans", "tasks", "verification", "worktrees", "tendril/core/auth")
CALL = r"\b(?:GET|POST|PUT|PATCH|DELETE) /"
RAISED = r'\w\(\s*"([A-Z_]+)",'
# The hint stands in the error's own line, or in the line before it.
HINTED = re.compile(rf"{RAISED}.*{CALL}|hint = .*{CALL}.*\n.*{RAISED}")


def test_each_hint_that_names_a_call_has_other_words_here():
    sources = [path for folder in DOMAIN for path in (ROOT / folder).rglob("*.py") if path.name != "api.py"]
    codes = {"".join(found) for path in sources for found in HINTED.findall(path.read_text())}
    assert {"TOKEN_REVOKED", "PLAN_NOT_APPROVED"} <= codes
    assert [code for code in codes if "POST" in refusal(Invalid(code, "No.", "POST /it."))] == []
    assert refusal(Invalid("OTHER", "No.", "Wait.")) == "No. Wait."
