"""Records as replies show them: every column but the private ones, in camelCase."""

from operator import itemgetter
from typing import Any

from django.db import models
from pydantic.alias_generators import to_camel

from tasks.models import Finding, PullRequest, PullRequestEvent, Task, stamp

Json = dict[str, Any]
PRIVATE = {
    *("position", "heard_at", "ended_claims", "reason_is_old", "rank"),
    *("waiting_code", "waiting_reason", "dispatch_override", "cost_by", "cost_at"),
}


class Shape:
    def __init__(self, model: type[models.Model]) -> None:
        self.fields = {to_camel(f.attname): f for f in model._meta.concrete_fields if f.attname not in PRIVATE}
        self._values = itemgetter(*(field.attname for field in self.fields.values()))
        self._times = [key for key, field in self.fields.items() if isinstance(field, models.DateTimeField)]

    def __call__(self, row: models.Model) -> Json:
        record = dict(zip(self.fields, self._values(row.__dict__), strict=True))
        record["id"] = str(record["id"])
        for key in self._times:
            record[key] = stamp(record[key])
        return record


task = Shape(Task)
pr = Shape(PullRequest)
finding = Shape(Finding)
pr_event = Shape(PullRequestEvent)


def body(**fields: Any) -> Json:
    """Spell model fields as the functions take them: `body(merge_commit=sha)` is `{"mergeCommit": sha}`."""
    return {to_camel(name): value for name, value in fields.items()}
