from django.db import migrations, models
from django.db.models import Q


class Migration(migrations.Migration):
    dependencies = [("tasks", "0006_base")]

    operations = [
        migrations.AddField("pullrequest", "reason_is_old", models.BooleanField(default=False, editable=False)),
        migrations.AddField("task", "reason_is_old", models.BooleanField(default=False, editable=False)),
        migrations.AddField("task", "cost_at", models.DateTimeField(editable=False, null=True)),
        migrations.AddField("task", "cost_by", models.TextField(editable=False, null=True)),
        migrations.AddIndex(
            "task",
            models.Index(
                condition=Q(cost_at__isnull=False),
                fields=["cost_at", "cost_by", "repo", "cost_usd"],
                name="task_by_cost",
            ),
        ),
    ]
