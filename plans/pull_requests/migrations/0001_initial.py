import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        ('plans', '0001_initial'),
        ('worktrees', '0001_initial'),
    ]

    operations = [
        migrations.CreateModel(
            name='Backoff',
            fields=[
                ('api', models.CharField(max_length=2000, primary_key=True, serialize=False)),
                ('until', models.DateTimeField()),
                ('refusals', models.PositiveIntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name='Pull',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('lease_token', models.CharField(blank=True, editable=False, max_length=26)),
                ('lease_holder', models.CharField(blank=True, editable=False, max_length=200)),
                ('lease_expires_at', models.DateTimeField(editable=False, null=True)),
                ('number', models.PositiveIntegerField()),
                ('url', models.TextField(blank=True)),
                ('approved', models.BooleanField(default=False)),
                ('merged_head', models.CharField(blank=True, max_length=64)),
                ('outdated_head', models.CharField(blank=True, max_length=64)),
                ('handled', models.JSONField(default=list)),
                ('pages', models.JSONField(default=dict)),
                ('active_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('not_before', models.DateTimeField(db_index=True, default=django.utils.timezone.now, null=True)),
                ('repository', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='pulls', to='worktrees.repository')),
            ],
        ),
        migrations.CreateModel(
            name='Submission',
            fields=[
                ('plan', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, primary_key=True, related_name='submission', serialize=False, to='plans.plan')),
                ('head', models.CharField(max_length=255)),
                ('commit', models.CharField(blank=True, max_length=64)),
                ('submitted_at', models.DateTimeField(null=True)),
                ('closed', models.BooleanField(default=False)),
                ('pull', models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='submissions', to='github.pull')),
            ],
        ),
        migrations.AddConstraint(
            model_name='pull',
            constraint=models.UniqueConstraint(fields=('repository', 'number'), name='one_row_per_pull'),
        ),
    ]
