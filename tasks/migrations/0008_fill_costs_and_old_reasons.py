"""Say who ran up each stored cost, and which stored reasons are of a block that has ended."""

from django.db import migrations
from django.db.models.functions import Coalesce


def fill(apps, schema_editor):
    tasks = apps.get_model("tasks", "Task").objects.using(schema_editor.connection.alias)
    prs = apps.get_model("tasks", "PullRequest").objects.using(schema_editor.connection.alias)
    tasks.exclude(cost_usd=None).update(
        cost_by=Coalesce("claimed_by", "assignee"), cost_at=Coalesce("heard_at", "updated_at")
    )
    tasks.exclude(blocked_reason=None).exclude(status="blocked").update(reason_is_old=True)
    prs.exclude(blocked_reason=None).filter(blocked=False).update(reason_is_old=True)


class Migration(migrations.Migration):
    dependencies = [("tasks", "0007_costs_and_old_reasons")]

    operations = [migrations.RunPython(fill)]
