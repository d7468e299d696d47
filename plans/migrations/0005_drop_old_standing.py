from django.db import migrations

OLD = ("state", "phase_detail", "failure_detail", "question", "visual_difference", "landing", "landing_detail")


class Migration(migrations.Migration):
    dependencies = [("plans", "0004_fill_standing")]

    operations = [
        migrations.RemoveIndex("plan", "plans_plan_state_6aa491_idx"),
        migrations.RemoveIndex("plan", "plans_plan_landing_ba9a11_idx"),
        *(migrations.RemoveField("plan", name) for name in OLD),
    ]
