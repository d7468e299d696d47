import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("plans", "0002_unpushed")]

    operations = [
        migrations.AddField("plan", "standing", models.CharField(default="draft", editable=False, max_length=10)),
        migrations.AddField(
            "plan", "waiting", models.CharField(blank=True, default="APPROVAL", editable=False, max_length=30)
        ),
        migrations.AddField("plan", "detail", models.TextField(blank=True, editable=False)),
        migrations.AddField(
            "plan",
            "needs_person_since",
            models.DateTimeField(default=django.utils.timezone.now, editable=False, null=True),
        ),
    ]
