"""Changes that could weaken the gates themselves or give a secret away, and that a person must therefore see."""

from collections.abc import Callable, Mapping

from tendril.plain import printable, some_of
from verification.gates.selection import matching
from verification.models import Report
from verification.protection import manifests, markers, names, scripts, secrets, tests
from verification.verify import job_for
from worktrees.git.history import MAX_FILE_BYTES
from worktrees.repositories.bases import Base
from worktrees.repositories.clones import Clone


def protected_changes(
    clone: Clone,
    base: Base,
    commit: str,
    report: Report | None,
    *,
    env: Mapping[str, str] = {},
    log: Callable[[str], object] = lambda line: None,
    should_stop: Callable[[], bool] = lambda: False,
) -> list[str]:
    """The paths to look at. `report` is the commit's passing verdict, if it has one; the log gets each reason."""
    fork = _fork(clone, base, commit, report)
    statuses = {change.path: change.status for change in clone.changes(fork, commit)}
    cut = set()

    def versions(path: str) -> tuple[bytes, bytes]:
        before, after = clone.read(fork, path) or b"", clone.read(commit, path) or b""
        if MAX_FILE_BYTES in (len(before), len(after)):
            cut.add(path)
        return before, after

    run_by_gates = scripts.run_by_gates(base.config, lambda path: clone.read(fork, path))
    reasons = {
        **{path: "is a script that a gate runs" for path in statuses if path in run_by_gates},
        **dict.fromkeys(matching(base.config.protect, statuses), "is listed in `protect`"),
        **{path: why for why, patterns in names.ALWAYS.items() for path in matching(patterns, statuses)},
        **{
            path: "changes its test, lint or script settings"
            for path in statuses
            if manifests.is_manifest(path) and manifests.checks_differ(path, *versions(path))
        },
    }
    existing = [path for path, status in statuses.items() if status != "A" and path not in reasons]
    evidence = tests.Evidence(job_for(clone, base, report, env, log, should_stop), report) if report else None
    reasons |= tests.weakened(existing, versions, evidence)
    reasons |= dict.fromkeys(cut, "may hold tests or their settings, and is too large to compare")
    reasons |= dict.fromkeys(secrets.pasted(clone, base.config, fork, commit), "holds a secret")
    for path, why in sorted(reasons.items()):
        log(f"Protected: {printable(path)} {why}")
    return sorted(map(printable, reasons))


def doubts(clone: Clone, base: Base, commit: str, report: Report | None) -> list[str]:
    """The other reasons for a person to look at a commit before it lands."""
    found = report.doubts if report else []
    if marked := markers.added(clone, _fork(clone, base, commit, report), commit):
        found.append(f"It adds lines that look like conflict markers to {some_of(list(map(printable, marked)))}.")
    return found


def _fork(clone: Clone, base: Base, commit: str, report: Report | None) -> str:
    return report.base_commit if report else clone.merge_base(base.commit, commit) or base.commit
