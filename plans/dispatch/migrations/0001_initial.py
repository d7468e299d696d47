import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        ('landing', '0003_plain_names'),
        ('plans', '0002_unpushed'),
    ]

    operations = [
        # The table exists: it was the landing app's.
        migrations.SeparateDatabaseAndState(state_operations=[
            migrations.CreateModel(
                name='Assignment',
                fields=[
                    ('task', models.CharField(max_length=255, primary_key=True, serialize=False)),
                    ('task_created_at', models.DateTimeField()),
                    ('digest', models.CharField(max_length=64)),
                    ('withdrawn', models.BooleanField(default=False)),
                    ('status', models.CharField(choices=[('pending', 'Pending'), ('in_progress', 'In Progress'), ('pr_open', 'PR open'), ('approved', 'Approved'), ('merged', 'Merged'), ('deploying', 'Deploying'), ('deployed', 'Deployed'), ('blocked', 'Blocked'), ('done', 'Done'), ('cancelled', 'Cancelled')], max_length=20)),
                    ('task_seen', models.DateTimeField(null=True)),
                    ('plan_seen', models.DateTimeField(null=True)),
                    ('plan', models.OneToOneField(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='assignment', to='plans.plan')),
                ],
            ),
        ]),
    ]
