import django.db.models.deletion
import django.utils.timezone
import tendril.core.ids
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        ('worktrees', '0001_initial'),
    ]

    operations = [
        migrations.CreateModel(
            name='Artifact',
            fields=[
                ('digest', models.CharField(max_length=64, primary_key=True, serialize=False)),
                ('content', models.BinaryField()),
                ('stored_at', models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name='Flake',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('gate', models.TextField()),
                ('test', models.TextField(blank=True)),
                ('tree', models.CharField(max_length=64)),
                ('carries', models.JSONField(default=list)),
                ('accepted_by', models.TextField(blank=True)),
                ('seen_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('repository', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='flakes', to='worktrees.repository')),
            ],
        ),
        migrations.CreateModel(
            name='Report',
            fields=[
                ('id', models.CharField(default=tendril.core.ids.new_id, editable=False, max_length=26, primary_key=True, serialize=False)),
                ('commit', models.CharField(db_index=True, max_length=64)),
                ('tree', models.CharField(db_index=True, max_length=64)),
                ('base_commit', models.CharField(blank=True, max_length=64)),
                ('subject', models.CharField(blank=True, db_index=True, max_length=200)),
                ('carries', models.JSONField(default=list)),
                ('attempt', models.PositiveIntegerField(default=0)),
                ('trigger', models.CharField(choices=[('run', 'Run'), ('manual', 'Manual'), ('merge', 'Merge'), ('base', 'Base')], default='run', max_length=10)),
                ('suite', models.CharField(default='all', max_length=10)),
                ('success', models.BooleanField()),
                ('uncovered', models.JSONField(default=list)),
                ('seconds', models.FloatField(default=0)),
                ('created_at', models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                ('repository', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='reports', to='worktrees.repository')),
            ],
        ),
        migrations.CreateModel(
            name='GateResult',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.TextField()),
                ('suite', models.CharField(max_length=10)),
                ('command', models.TextField(blank=True)),
                ('key', models.CharField(blank=True, db_index=True, max_length=64)),
                ('status', models.CharField(choices=[('passed', 'Passed'), ('failed', 'Failed'), ('differs', 'Differs'), ('not_run', 'Not Run')], max_length=10)),
                ('reason', models.TextField(blank=True)),
                ('exit_code', models.IntegerField(null=True)),
                ('excerpt', models.TextField(blank=True)),
                ('output', models.TextField(blank=True)),
                ('seconds', models.FloatField(default=0)),
                ('cached', models.BooleanField(default=False)),
                ('flaky', models.BooleanField(default=False)),
                ('flaky_tests', models.JSONField(default=list)),
                ('failed_tests', models.JSONField(default=list)),
                ('test_counts', models.JSONField(default=dict)),
                ('tests', models.ForeignKey(null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to='verification.artifact')),
                ('report', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='gates', to='verification.report')),
            ],
            options={
                'ordering': ['id'],
            },
        ),
        migrations.CreateModel(
            name='Screenshot',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('page', models.TextField()),
                ('viewport', models.CharField(max_length=10)),
                ('changed_pixels', models.PositiveIntegerField(default=0)),
                ('fingerprint', models.CharField(blank=True, db_index=True, max_length=64)),
                ('accepted_by', models.TextField(blank=True)),
                ('after', models.ForeignKey(null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to='verification.artifact')),
                ('before', models.ForeignKey(null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to='verification.artifact')),
                ('difference', models.ForeignKey(null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to='verification.artifact')),
                ('gate', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='screenshots', to='verification.gateresult')),
            ],
            options={
                'ordering': ['id'],
            },
        ),
    ]
