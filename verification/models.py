import hashlib
import zlib
from typing import Any

import orjson
from django.db import models
from django.utils import timezone

from tendril.core.db.leases import Leased
from tendril.core.ids import new_id
from tendril.plain import some_of
from verification.excerpts import excerpt

FEEDBACK_CHARS = 24_000
TESTS_SHOWN = 10


class Trigger(models.TextChoices):
    RUN = "run"
    MANUAL = "manual"
    MERGE = "merge"
    BASE = "base"
    RESTACK = "restack"  # a plan was moved onto its parents' new work, with no agent


class Status(models.TextChoices):
    PASSED = "passed"
    FAILED = "failed"
    DIFFERS = "differs"  # its pages work, and look different
    NOT_RUN = "not_run"  # a build failed before it


class ArtifactManager(models.Manager["Artifact"]):
    def store(self, content: bytes) -> "Artifact":
        artifact = Artifact(digest=hashlib.sha256(content).hexdigest(), content=content)
        self.bulk_create([artifact], update_conflicts=True, unique_fields=["digest"], update_fields=["stored_at"])
        return artifact

    def store_json(self, value: object) -> "Artifact":
        return self.store(zlib.compress(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)))


class Artifact(models.Model):
    """A PNG, or a list of test outcomes. Most runs repeat the last one's, so each is kept once, by its hash."""

    digest = models.CharField(primary_key=True, max_length=64)
    content = models.BinaryField()
    stored_at = models.DateTimeField(default=timezone.now, db_index=True)

    objects = ArtifactManager()

    def __str__(self) -> str:
        return self.digest

    def json(self) -> Any:
        return orjson.loads(zlib.decompress(self.content))


class Report(models.Model):
    """The verdict on one tree."""

    id = models.CharField(primary_key=True, max_length=26, default=new_id, editable=False)
    repository = models.ForeignKey("worktrees.Repository", models.CASCADE, related_name="reports", db_index=False)
    commit = models.CharField(max_length=64, db_index=True)
    tree = models.CharField(max_length=64, db_index=True)
    base_commit = models.CharField(max_length=64, blank=True)  # what the change was judged against
    subject = models.CharField(max_length=200, blank=True, db_index=True)  # a plan's id
    carries = models.JSONField(default=list)  # the ids of all plans whose changes the tree holds
    attempt = models.PositiveIntegerField(default=0)
    trigger = models.CharField(max_length=10, choices=Trigger, default=Trigger.RUN)
    suite = models.CharField(max_length=10, default="all")
    success = models.BooleanField()
    uncovered = models.JSONField(default=list)  # changed paths that no gate's `paths` match
    seconds = models.FloatField(default=0)
    created_at = models.DateTimeField(default=timezone.now, db_index=True)

    def __str__(self) -> str:
        return f"{self.commit[:10]} {'passed' if self.success else 'failed'}"

    @property
    def failures(self) -> list["GateResult"]:
        return [gate for gate in self.gates.all() if gate.status in (Status.FAILED, Status.DIFFERS)]

    @property
    def repairable(self) -> bool:
        """Whether an agent has anything to mend: a visual difference is for a person to accept."""
        return any(gate.status == Status.FAILED for gate in self.failures)

    @property
    def doubts(self) -> list[str]:
        """Why a person must look at this pass before it lands."""
        uncovered = [f"No gate covers {some_of(self.uncovered)}."] if self.uncovered else []
        return self.flake_doubts + uncovered

    @property
    def flake_doubts(self) -> list[str]:
        """Asked afresh each time: the same flake in other work, or a person's word, settles it."""
        flaky = [gate for gate in self.gates.all() if gate.flaky]
        return [gate.flake_doubt for gate in flaky if self.new_flakes(gate.name, gate.flaky_tests)]

    def flakes_explain(self, doubts: list[str]) -> bool:
        """Whether all of these doubts are about its flakes, settled since or not."""
        return set(doubts) <= {gate.flake_doubt for gate in self.gates.all() if gate.flaky}

    def new_flakes(self, gate: str, tests: list[str]) -> list[str]:
        """Those of `tests` that are not known to flake without this change. With none, "" stands for the gate."""
        asked = tests or [""]
        seen = Flake.objects.filter(repository_id=self.repository_id, gate=gate, test__in=asked)
        known = {
            flake.test
            for flake in seen
            if flake.accepted_by or (flake.tree != self.tree and set(flake.carries).isdisjoint(self.carries))
        }
        return [test for test in asked if test not in known]

    def feedback(self) -> str:
        failures = self.failures
        return "\n\n".join(gate.for_agent(FEEDBACK_CHARS // len(failures)) for gate in failures)

    def as_result(self) -> dict[str, Any]:
        gates = list(self.gates.all())
        causes = [gate.excerpt for gate in gates if gate.excerpt and not gate.success]
        return {
            "id": self.id,
            "success": self.success,
            "plan_id": self.subject,
            "exit_code": next((gate.exit_code or 1 for gate in gates if not gate.success), 0),
            "summary": "\n\n".join(["\n".join(map(str, gates)), *causes])[:FEEDBACK_CHARS],
            "commit": self.commit,
            "tree": self.tree,
            "gates": [gate.as_result() for gate in gates],
        }


class GateResult(models.Model):
    RESULT_FIELDS = ("name", "suite", "success", "exit_code", "cached", "flaky", "status", "reason", "seconds")

    report = models.ForeignKey(Report, models.CASCADE, related_name="gates")
    name = models.TextField()
    suite = models.CharField(max_length=10)
    command = models.TextField(blank=True)
    key = models.CharField(max_length=64, blank=True, db_index=True)  # all that the result depends on
    status = models.CharField(max_length=10, choices=Status)
    reason = models.TextField(blank=True)  # why it did not pass
    exit_code = models.IntegerField(null=True)
    excerpt = models.TextField(blank=True)  # the useful part of a failure; for a flake, of the run that failed
    output = models.TextField(blank=True)
    seconds = models.FloatField(default=0)
    cached = models.BooleanField(default=False)
    flaky = models.BooleanField(default=False)
    flaky_tests = models.JSONField(default=list)
    failed_tests = models.JSONField(default=list)  # the first ones, as {"id", "message"}
    test_counts = models.JSONField(default=dict)  # by outcome
    tests = models.ForeignKey(Artifact, models.PROTECT, null=True, related_name="+")

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"{self.name}: {self.verdict}"

    @property
    def success(self) -> bool:
        return self.status == Status.PASSED

    @property
    def verdict(self) -> str:
        if not self.success:
            return self.reason
        counts = [f"{count} {outcome}" for outcome, count in self.test_counts.items()]
        notes = ", ".join(counts + [mark for mark in ("flaky", "cached") if getattr(self, mark)])
        return f"passed ({notes})" if notes else "passed"

    @property
    def flake_doubt(self) -> str:
        where = f" ({some_of(self.flaky_tests)})" if self.flaky_tests else ""
        return f"The gate {self.name} failed and then passed{where}, and has not flaked without this change."

    def for_agent(self, limit: int) -> str:
        parts = [f"## Gate {self}", f"Command: {self.command}"]
        if tests := self.failed_tests[:TESTS_SHOWN]:
            each = limit // 2 // len(tests)
            parts += [f"Failed test: {test['id']}\n{excerpt(test['message'], each)}" for test in tests]
        if self.excerpt:
            parts.append(f"Output:\n{excerpt(self.excerpt, limit // 2)}")
        return "\n\n".join(parts)

    def outcomes(self) -> dict[str, str]:
        """Each test's id, and "passed", "failed" or "skipped". Empty without per-test results."""
        return self.tests.json() if self.tests else {}

    def as_result(self) -> dict[str, Any]:
        return {field: getattr(self, field) for field in self.RESULT_FIELDS}


class OldTestsPass(models.Model):
    """The base's tests have passed against some change's code. See `protection/old_tests.py`."""

    key = models.CharField(primary_key=True, max_length=64)  # all that the result depends on
    repository = models.ForeignKey("worktrees.Repository", models.CASCADE, related_name="+")
    result = models.ForeignKey(Artifact, models.PROTECT, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.key


class Screenshot(models.Model):
    """One page at one size, on the base and with the change."""

    gate = models.ForeignKey(GateResult, models.CASCADE, related_name="screenshots")
    page = models.TextField()
    viewport = models.CharField(max_length=10)
    before = models.ForeignKey(Artifact, models.PROTECT, null=True, related_name="+")
    after = models.ForeignKey(Artifact, models.PROTECT, null=True, related_name="+")
    difference = models.ForeignKey(Artifact, models.PROTECT, null=True, related_name="+")
    changed_pixels = models.PositiveIntegerField(default=0)
    fingerprint = models.CharField(max_length=64, blank=True, db_index=True)  # of the changed pixels alone
    accepted_by = models.TextField(blank=True)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"{self.page} ({self.viewport})"


class Flake(models.Model):
    """A test, or with no `test` a whole gate, that failed and then passed on one tree."""

    repository = models.ForeignKey("worktrees.Repository", models.CASCADE, related_name="flakes")
    gate = models.TextField()
    test = models.TextField(blank=True)
    tree = models.CharField(max_length=64)
    carries = models.JSONField(default=list)
    accepted_by = models.TextField(blank=True)
    seen_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"{self.gate} {self.test}".strip()


class SharedRound(Leased):
    """A round of gates that a worker with no free slot offers to the others. It deletes the row when it is done."""

    repository = models.ForeignKey("worktrees.Repository", models.CASCADE, related_name="+")
    asked_by = models.CharField(max_length=200)  # a worker's name
    is_urgent = models.BooleanField()
    order = models.JSONField()  # the commit, the config and the gates
    pack = models.BinaryField()  # the commit's git objects, for a worker on another host
    declined_by = models.TextField(blank=True)  # names, each on a line of its own
    lines = models.JSONField(default=list)  # the last of its log
    lines_in_all = models.PositiveIntegerField(default=0)
    answer = models.BinaryField(null=True)
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"round of gates for {self.asked_by}"
