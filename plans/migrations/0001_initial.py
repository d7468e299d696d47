import django.db.models.deletion
import django.utils.timezone
import tendril.core.ids
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        ('verification', '0001_initial'),
        ('worktrees', '0001_initial'),
    ]

    operations = [
        migrations.CreateModel(
            name='Plan',
            fields=[
                ('input_tokens', models.BigIntegerField(editable=False, null=True)),
                ('output_tokens', models.BigIntegerField(editable=False, null=True)),
                ('cache_read_tokens', models.BigIntegerField(editable=False, null=True)),
                ('cache_creation_tokens', models.BigIntegerField(editable=False, null=True)),
                ('cost_usd', models.FloatField(editable=False, null=True)),
                ('id', models.CharField(default=tendril.core.ids.new_id, editable=False, max_length=26, primary_key=True, serialize=False)),
                ('slug', models.SlugField(editable=False, max_length=60, unique=True)),
                ('title', models.CharField(max_length=500)),
                ('description', models.TextField(blank=True)),
                ('agent', models.CharField(blank=True, help_text="Blank leaves it to the repository's config.", max_length=100)),
                ('model', models.CharField(blank=True, help_text='Passed on only to an agent that knows it.', max_length=200)),
                ('task', models.TextField(blank=True, editable=False)),
                ('branch', models.CharField(editable=False, max_length=255)),
                ('created_by', models.TextField(editable=False)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ('moved_at', models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ('state', models.CharField(choices=[('Draft', 'Draft'), ('Approved', 'Approved'), ('Running', 'Running'), ('Completed', 'Completed'), ('Failed', 'Failed'), ('Icebox', 'Icebox')], default='Draft', editable=False, max_length=10)),
                ('phase', models.CharField(blank=True, choices=[('queued', 'Queued'), ('waiting', 'Waiting'), ('setup', 'Setup'), ('agent', 'Agent'), ('gates', 'Gates')], editable=False, max_length=10)),
                ('phase_detail', models.TextField(blank=True, editable=False)),
                ('profile', models.CharField(default='standard', editable=False, max_length=100)),
                ('attempts', models.PositiveIntegerField(default=0, editable=False)),
                ('session', models.JSONField(editable=False, null=True)),
                ('conflicts', models.JSONField(default=list, editable=False)),
                ('conflicted', models.JSONField(default=dict, editable=False)),
                ('base_commit', models.CharField(blank=True, editable=False, max_length=64)),
                ('commit', models.CharField(blank=True, editable=False, max_length=64)),
                ('verification', models.JSONField(editable=False, null=True)),
                ('failure_code', models.CharField(blank=True, editable=False, max_length=40)),
                ('failure_detail', models.TextField(blank=True, editable=False)),
                ('question', models.TextField(blank=True, editable=False)),
                ('visual_difference', models.BooleanField(default=False, editable=False)),
                ('protected_changes', models.JSONField(default=list, editable=False)),
                ('doubts', models.JSONField(default=list, editable=False)),
                ('landing', models.CharField(blank=True, choices=[('queued', 'Queued'), ('merged', 'Merged'), ('pr_open', 'PR open'), ('rejected', 'Rejected')], editable=False, max_length=10)),
                ('landing_detail', models.TextField(blank=True, editable=False)),
                ('landing_by', models.TextField(blank=True, editable=False)),
                ('queued_at', models.DateTimeField(editable=False, null=True)),
                ('landed_at', models.DateTimeField(editable=False, null=True)),
                ('landed_commit', models.CharField(blank=True, editable=False, max_length=64)),
                ('report', models.ForeignKey(editable=False, null=True, on_delete=django.db.models.deletion.PROTECT, related_name='plans', to='verification.report')),
                ('repository', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name='plans', to='worktrees.repository')),
            ],
            options={
                'ordering': ('-id',),
            },
        ),
        migrations.CreateModel(
            name='Diff',
            fields=[
                ('plan', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, primary_key=True, related_name='diff', serialize=False, to='plans.plan')),
                ('text', models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name='Proposal',
            fields=[
                ('plan', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, primary_key=True, related_name='proposal', serialize=False, to='plans.plan')),
                ('tasks', models.JSONField()),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('approved_at', models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name='Annotation',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('text', models.TextField()),
                ('path', models.CharField(blank=True, max_length=4096)),
                ('line', models.PositiveIntegerField(blank=True, null=True)),
                ('commit', models.CharField(blank=True, editable=False, max_length=64)),
                ('author', models.TextField(editable=False)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ('is_open', models.BooleanField(default=True, editable=False)),
                ('plan', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='annotations', to='plans.plan')),
            ],
            options={
                'ordering': ('id',),
            },
        ),
        migrations.CreateModel(
            name='Pause',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('kind', models.CharField(choices=[('factory', 'the whole factory'), ('agent', 'an agent'), ('setup', 'a repository whose set-up keeps failing'), ('base', 'a repository whose base is red')], max_length=10)),
                ('name', models.CharField(blank=True, max_length=200)),
                ('reason', models.TextField(blank=True)),
                ('since', models.DateTimeField(null=True)),
                ('paused_by', models.TextField(blank=True)),
                ('failures', models.PositiveIntegerField(default=0)),
                ('failed_plans', models.JSONField(default=list)),
                ('probe_at', models.DateTimeField(null=True)),
                ('red_commit', models.CharField(blank=True, max_length=64)),
                ('red_gates', models.JSONField(default=list)),
            ],
            options={
                'constraints': [models.UniqueConstraint(fields=('kind', 'name'), name='one_pause_per_subject')],
            },
        ),
        migrations.CreateModel(
            name='Revision',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('title', models.CharField(max_length=500)),
                ('description', models.TextField(blank=True)),
                ('replaced_by', models.TextField()),
                ('replaced_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('plan', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='revisions', to='plans.plan')),
            ],
            options={
                'ordering': ('id',),
            },
        ),
        migrations.CreateModel(
            name='Run',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('lease_token', models.CharField(blank=True, editable=False, max_length=26)),
                ('lease_holder', models.CharField(blank=True, editable=False, max_length=200)),
                ('lease_expires_at', models.DateTimeField(editable=False, null=True)),
                ('kind', models.CharField(choices=[('work', 'Work'), ('draft', 'Draft'), ('split', 'Split')], default='work', max_length=10)),
                ('config', models.JSONField(null=True)),
                ('attempt', models.PositiveIntegerField(default=0)),
                ('needs_turn', models.BooleanField(default=True)),
                ('feedback', models.TextField(blank=True)),
                ('last_comment', models.BigIntegerField(default=0)),
                ('not_before', models.DateTimeField(null=True)),
                ('rate_limits', models.PositiveIntegerField(default=0)),
                ('in_hand', models.BooleanField(default=False)),
                ('workers_lost', models.PositiveIntegerField(default=0)),
                ('cancelled_by', models.TextField(blank=True)),
                ('started_by', models.TextField()),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('ended_at', models.DateTimeField(null=True)),
                ('outcome', models.CharField(blank=True, max_length=40)),
                ('plan', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='runs', to='plans.plan')),
            ],
            options={
                'ordering': ('id',),
            },
        ),
        migrations.CreateModel(
            name='LogLine',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('kind', models.CharField(max_length=10)),
                ('text', models.TextField()),
                ('size', models.PositiveIntegerField()),
                ('at', models.DateTimeField(default=django.utils.timezone.now)),
                ('plan', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='log', to='plans.plan')),
                ('run', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='log', to='plans.run')),
            ],
            options={
                'ordering': ('id',),
            },
        ),
        migrations.CreateModel(
            name='Turn',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('input_tokens', models.BigIntegerField(editable=False, null=True)),
                ('output_tokens', models.BigIntegerField(editable=False, null=True)),
                ('cache_read_tokens', models.BigIntegerField(editable=False, null=True)),
                ('cache_creation_tokens', models.BigIntegerField(editable=False, null=True)),
                ('cost_usd', models.FloatField(editable=False, null=True)),
                ('agent', models.CharField(max_length=100)),
                ('attempt', models.PositiveIntegerField()),
                ('seconds', models.FloatField(default=0)),
                ('ending', models.CharField(blank=True, max_length=20)),
                ('started_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('reported_at', models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                ('repository', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='turns', to='worktrees.repository')),
                ('run', models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='turns', to='plans.run')),
            ],
            options={
                'ordering': ('id',),
            },
        ),
        migrations.AddIndex(
            model_name='plan',
            index=models.Index(fields=['state', 'id'], name='plans_plan_state_6aa491_idx'),
        ),
        migrations.AddIndex(
            model_name='plan',
            index=models.Index(fields=['task', 'id'], name='plans_plan_task_902f94_idx'),
        ),
        migrations.AddIndex(
            model_name='plan',
            index=models.Index(fields=['landing', 'state', 'moved_at'], name='plans_plan_landing_ba9a11_idx'),
        ),
        migrations.AddIndex(
            model_name='plan',
            index=models.Index(fields=['landed_at'], name='plans_plan_landed__dd3376_idx'),
        ),
        migrations.AddConstraint(
            model_name='plan',
            constraint=models.UniqueConstraint(condition=models.Q(('task', ''), _negated=True), fields=('task',), name='one_plan_per_task'),
        ),
        migrations.AddIndex(
            model_name='run',
            index=models.Index(fields=['ended_at'], name='plans_run_ended_a_9ada08_idx'),
        ),
        migrations.AddConstraint(
            model_name='run',
            constraint=models.UniqueConstraint(condition=models.Q(('ended_at', None)), fields=('plan',), name='one_live_run'),
        ),
        migrations.AddIndex(
            model_name='logline',
            index=models.Index(fields=['plan', 'id'], name='plans_logli_plan_id_39f8a2_idx'),
        ),
    ]
