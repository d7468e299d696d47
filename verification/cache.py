"""Reusing a result when everything that it depends on is the same."""

import orjson
from django.db.models import Case, When
from django.utils.crypto import salted_hmac

from verification.gates.selection import Gates, builds
from verification.models import GateResult, Status
from verification.rounds import Job
from worktrees.repositories import copies

# They differ on every run. With them in the key, the merge queue could never reuse a plan's pass.
PER_RUN = ("TENDRIL_PLAN_ID", "TENDRIL_ATTEMPT")
RESULT_FORMAT = 2  # results that lack the totals which a runner printed cannot be compared with those that have them


def keys(job: Job, gates: Gates, tree: str, base_tree: str) -> dict[str, str]:
    config = job.config
    shared = [
        RESULT_FORMAT,
        job.clone.repository.pk,
        tree,
        config.setup,
        config.sandbox.model_dump(),
        *given(job),
        {name: value for name, value in job.env.items() if name not in PER_RUN},
        [gate.model_dump() for gate in builds(gates).values()],
        *([name, service.run] for name, service in sorted(config.services.items())),
    ]
    return {
        name: digest([shared, name, gate.model_dump(), base_tree if gate.serve else None])
        for name, gate in gates.items()
    }


def given(job: Job) -> list[object]:
    """What the gates get from this worker, beside the commit."""
    return [copies.digest(job.clone, job.config), job.config.variables()]


def passes(keys: dict[str, str]) -> dict[str, GateResult]:
    """By gate name, the passes that can be reused: those whose last real run under that key passed."""
    return {name: result for name, result in _first_runs(keys, "-id").items() if result.success}


def fullest_runs(keys: dict[str, str]) -> dict[str, GateResult]:
    """By gate name, the run that says most about its tests: a pass, or else a failure with per-test results."""
    return _first_runs(keys, Case(When(status=Status.PASSED, then=0), When(tests=None, then=2), default=1), "-id")


def _first_runs(keys: dict[str, str], *order: str | Case) -> dict[str, GateResult]:
    ran = GateResult.objects.filter(cached=False).exclude(status=Status.NOT_RUN).order_by(*order)
    return {name: result for name, key in keys.items() if (result := ran.filter(key=key).first())}


def digest(inputs: object) -> str:
    # Keyed, because the inputs hold secrets that could be guessed from a plain hash.
    return salted_hmac(__name__, orjson.dumps(inputs, option=orjson.OPT_SORT_KEYS), algorithm="sha256").hexdigest()
