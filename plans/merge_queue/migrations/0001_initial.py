import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        ('plans', '0001_initial'),
        ('verification', '0001_initial'),
        ('worktrees', '0001_initial'),
    ]

    operations = [
        migrations.CreateModel(
            name='MergeQueue',
            fields=[
                ('lease_token', models.CharField(blank=True, editable=False, max_length=26)),
                ('lease_holder', models.CharField(blank=True, editable=False, max_length=200)),
                ('lease_expires_at', models.DateTimeField(editable=False, null=True)),
                ('repository', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, primary_key=True, related_name='merge_queue', serialize=False, to='worktrees.repository')),
                ('not_before', models.DateTimeField(default=django.utils.timezone.now)),
                ('nudged', models.BooleanField(default=True)),
                ('in_flight', models.JSONField(default=list)),
                ('base_checked_at', models.DateTimeField(null=True)),
            ],
            options={
                'abstract': False,
            },
        ),
        migrations.CreateModel(
            name='Assignment',
            fields=[
                ('task', models.CharField(max_length=255, primary_key=True, serialize=False)),
                ('task_created_at', models.DateTimeField()),
                ('brief', models.CharField(max_length=64)),
                ('withdrawn', models.BooleanField(default=False)),
                ('status', models.CharField(choices=[('pending', 'Pending'), ('in_progress', 'In Progress'), ('pr_open', 'PR open'), ('approved', 'Approved'), ('merged', 'Merged'), ('deploying', 'Deploying'), ('deployed', 'Deployed'), ('blocked', 'Blocked'), ('done', 'Done'), ('cancelled', 'Cancelled')], max_length=20)),
                ('task_seen', models.DateTimeField(null=True)),
                ('plan_seen', models.DateTimeField(null=True)),
                ('plan', models.OneToOneField(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='assignment', to='plans.plan')),
            ],
        ),
        migrations.CreateModel(
            name='Entry',
            fields=[
                ('plan', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, primary_key=True, related_name='entry', serialize=False, to='plans.plan')),
                ('commit', models.CharField(max_length=64)),
                ('fork', models.CharField(max_length=64)),
                ('awaits_flake', models.BooleanField(default=False)),
                ('stuck_since', models.DateTimeField(null=True)),
                ('not_before', models.DateTimeField(null=True)),
                ('mishaps', models.PositiveIntegerField(default=0)),
                ('red_base', models.CharField(blank=True, max_length=64)),
                ('resolving', models.JSONField(default=list)),
                ('branch_remains', models.BooleanField(default=False)),
                ('report', models.ForeignKey(null=True, on_delete=django.db.models.deletion.PROTECT, related_name='entries', to='verification.report')),
            ],
            options={
                'verbose_name_plural': 'entries',
                'indexes': [models.Index(condition=models.Q(('awaits_flake', True)), fields=['plan'], name='entry_awaits_flake'), models.Index(condition=models.Q(('branch_remains', True)), fields=['plan'], name='entry_branch_remains')],
            },
        ),
    ]
