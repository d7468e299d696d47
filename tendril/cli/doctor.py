"""`tendril doctor`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from tendril.cli import folder, output
from tendril.cli.common import AsJson
from tendril.cli.exits import Code
from tendril.cli.findings import Finding, Verdict, guarded, show
from tendril.core.errors import Invalid
from tendril.ops.boot import load_django


def doctor(
    gates: Annotated[bool, typer.Option("--gates", help="Also run the set-up and the gates on the base.")] = False,
    as_json: AsJson = False,
) -> None:
    """Check git, the agents, the sandbox, Chromium, the config, the database and the workers, and name each fix."""
    top = folder.top()  # loading Django leaves this folder
    if gates and not top:
        raise Invalid("NOT_A_REPOSITORY", "This folder is in no git repository.", "Go to the one whose gates to try.")
    findings = guarded("settings", lambda: _examine(top, gates))
    if as_json:
        output.print_json([asdict(finding) for finding in findings])
    else:
        show(findings)
    raise typer.Exit(Code.FAILED if any(finding.status == Verdict.FAIL for finding in findings) else Code.OK)


def _examine(top: Path | None, gates: bool) -> list[Finding]:
    load_django()
    from tendril.cli import doctor_checks, doctor_gates

    findings = doctor_checks.examine(top)
    if top and gates:
        findings += guarded("gates", lambda: doctor_gates.as_edited(top))
    return findings
