"""Changes that could weaken the gates themselves or give a secret away, and that a person must therefore see."""

from collections.abc import Collection, Sequence

from tendril.plain import printable, some_of
from verification.gates.selection import matching
from verification.models import Report
from verification.protection import hooks, manifests, markers, names, scripts, secrets, tests
from verification.protection.findings import Finding, Kind
from verification.protection.lost_tests import Evidence
from verification.protection.old_tests import OldTests
from verification.protection.tests import Judgement
from verification.protection.touched import TouchedTests
from verification.rounds import Job
from worktrees.config import FILE_NAME, Config
from worktrees.git.history import MAX_FILE_BYTES
from worktrees.repositories.bases import Base
from worktrees.repositories.clones import Clone


def examine(
    job: Job, touched: TouchedTests, old: OldTests, report: Report | None, allowed: Sequence[str] = ()
) -> Judgement:
    """What a person must look at. `report` is the commit's passing verdict, if it has one.

    `allowed` has the patterns of the paths that a person has agreed beforehand may change.
    """
    built_in, summary = tests.judge(touched, old, Evidence(job, report, touched) if report else None)
    built_in += _config(job, touched)
    listed = matching(job.config.protect, touched.statuses)
    lifted = unprotected(job.config, touched.statuses)
    found = [finding for finding in built_in if finding.path not in lifted]
    found += [Finding(path, Kind.LISTED, f"It changes {path}, which `protect` lists.") for path in listed]
    agreed = exempt(allowed, touched.statuses)
    for path in sorted(lifted & {finding.path for finding in built_in} - listed):
        job.log(f"Free: {FILE_NAME} lifts the protection of {printable(path)}.")
    for path in sorted(agreed & {finding.path for finding in found}):
        job.log(f"Free: the task's allowProtected covers {printable(path)}.")
    found = [finding for finding in found if finding.path not in agreed]
    pasted = secrets.pasted(job.clone, job.config, touched.fork, touched.commit)
    found += [Finding(path, Kind.SECRET, f"{path} holds a secret.") for path in pasted]
    return Judgement(found, printable(summary))


def _config(job: Job, touched: TouchedTests) -> list[Finding]:
    clone, fork, changed = job.clone, touched.fork, touched.statuses
    run_by_gates = scripts.run_by_gates(job.config, lambda path: clone.read(fork, path))
    reasons = {path: "is a script that a gate runs" for path in changed if path in run_by_gates}
    reasons |= dict.fromkeys(sorted(hooks.run_by_hooks(clone, fork) & changed.keys()), "an agent's hook runs")
    reasons |= {path: why for why, patterns in names.ALWAYS.items() for path in matching(patterns, changed)}
    for path in filter(manifests.is_manifest, changed):
        before, after = (clone.read(side, path) or b"" for side in (fork, touched.commit))
        if MAX_FILE_BYTES in (len(before), len(after)):
            reasons[path] = "may hold test settings, and is too large to compare"
        elif manifests.checks_differ(path, before, after):
            reasons[path] = "now has other test, lint or script settings"
    verbs = {path: {"A": "adds", "D": "deletes"}.get(changed[path], "changes") for path in reasons}
    return [Finding(path, Kind.CONFIG, f"It {verbs[path]} {path}, which {why}.") for path, why in reasons.items()]


def exempt(patterns: Sequence[str], changed: Collection[str]) -> set[str]:
    return matching(patterns, changed) - {FILE_NAME}


def unprotected(config: Config, changed: Collection[str]) -> set[str]:
    """A `!` in `protect` makes an exception to the patterns there. Where none of those applies, it unprotects."""
    negated = [pattern[1:] for pattern in config.protect if pattern.startswith("!")]
    named = matching([pattern for pattern in config.protect if not pattern.startswith("!")], changed)
    return exempt(config.unprotect, changed) | (exempt(negated, changed) - named)


def doubts(clone: Clone, base: Base, commit: str, report: Report | None) -> list[str]:
    """The other reasons for a person to look at a commit before it lands."""
    found = report.doubts if report else []
    if marked := markers.added(clone, _fork(clone, base, commit, report), commit):
        found.append(f"It adds lines that look like conflict markers to {some_of(marked)}.")
    return found


def _fork(clone: Clone, base: Base, commit: str, report: Report | None) -> str:
    return report.base_commit if report else clone.fork_point(commit, base.commit)
