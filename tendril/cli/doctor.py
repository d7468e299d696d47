"""`tendril doctor`."""

from dataclasses import asdict
from pathlib import Path

import typer

from tendril.cli import folder, output
from tendril.cli.common import AsJson
from tendril.cli.exits import Code
from tendril.cli.findings import Finding, Verdict, guarded
from tendril.ops.boot import load_django


def doctor(as_json: AsJson = False) -> None:
    """Check git, the agents, the sandbox, Chromium, the config, the database and the workers, and name each fix."""
    top = folder.top()  # loading Django leaves this folder
    findings = guarded("settings", lambda: _examine(top))
    output.print_json([asdict(finding) for finding in findings]) if as_json else _show(findings)
    raise typer.Exit(Code.FAILED if any(finding.status == Verdict.FAIL for finding in findings) else Code.OK)


def _examine(top: Path | None) -> list[Finding]:
    load_django()
    from tendril.cli import doctor_checks

    return doctor_checks.examine(top)


def _show(findings: list[Finding]) -> None:
    rows: list[tuple[str, str, str]] = []
    for finding in findings:
        rows.append((finding.status, finding.check, finding.detail))
        if finding.fix:
            rows.append(("", "", f"Fix: {finding.fix}"))
    output.table((), rows, cut=False)
