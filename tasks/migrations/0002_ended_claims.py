from django.db import migrations, models


def revoke_claims_on_cancelled_tasks(apps, schema_editor):
    tasks = apps.get_model("tasks", "Task").objects.using(schema_editor.connection.alias)
    cancelled = tasks.filter(status="cancelled", claimed_by__isnull=False)
    for holder in set(cancelled.values_list("claimed_by", flat=True)):
        cancelled.filter(claimed_by=holder).update(ended_claims={holder: "revoked"})


class Migration(migrations.Migration):
    dependencies = [("tasks", "0001_initial")]

    operations = [
        migrations.AddField("pullrequest", "ended_claims", models.JSONField(editable=False, null=True)),
        migrations.AddField("task", "ended_claims", models.JSONField(editable=False, null=True)),
        migrations.RunPython(revoke_claims_on_cancelled_tasks, migrations.RunPython.noop),
    ]
