"""Changes that could weaken the gates themselves or give a secret away, and that a person must therefore see."""

from collections.abc import Callable, Mapping

from verification.feedback import printable
from verification.models import Report
from verification.protection import manifests, names, scripts, secrets, tests
from verification.selection import matching
from verification.verify import job_for
from worktrees.clones import Base, Clone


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
    fork = report.base_commit if report else clone.merge_base(base.commit, commit) or base.commit
    statuses = {change.path: change.status for change in clone.changes(fork, commit)}

    def versions(path: str) -> tuple[bytes, bytes]:
        return clone.read(fork, path) or b"", clone.read(commit, path) or b""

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
    reasons |= dict.fromkeys(secrets.pasted(clone, base.config, fork, commit), "holds a secret from `copy` or `env`")
    for path, why in sorted(reasons.items()):
        log(f"Protected: {printable(path)} {why}")
    return sorted(map(printable, reasons))
