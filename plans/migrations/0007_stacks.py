import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('plans', '0006_enforce_standing'),
        ('verification', '0001_initial'),
        ('worktrees', '0003_remote_call'),
    ]

    operations = [
        migrations.CreateModel(
            name='ParentLink',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('commit', models.CharField(blank=True, max_length=64)),
            ],
        ),
        migrations.RemoveConstraint(
            model_name='plan',
            name='plan_waits_where_it_may',
        ),
        migrations.AddField(
            model_name='plan',
            name='findings',
            field=models.JSONField(default=list, editable=False),
        ),
        migrations.AddField(
            model_name='plan',
            name='review',
            field=models.JSONField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name='plan',
            name='summary',
            field=models.TextField(blank=True, editable=False),
        ),
        migrations.AddField(
            model_name='plan',
            name='withdrawn',
            field=models.BooleanField(default=False, editable=False),
        ),
        migrations.AddField(
            model_name='run',
            name='consent',
            field=models.JSONField(null=True),
        ),
        migrations.AlterField(
            model_name='run',
            name='kind',
            field=models.CharField(choices=[('work', 'Work'), ('draft', 'Draft'), ('split', 'Split'), ('restack', 'Restack')], default='work', max_length=10),
        ),
        migrations.AddConstraint(
            model_name='plan',
            constraint=models.CheckConstraint(condition=models.Q(models.Q(models.Q(('waiting', ''), models.Q(('standing', 'running'), models.Q(('standing__in', ['draft', 'approved', 'running', 'failed', 'held', 'queued', 'pr_open', 'rejected']), _negated=True), _connector='OR')), models.Q(('standing', 'draft'), ('waiting__in', ('APPROVAL', 'PROPOSAL', 'QUESTION', 'FAILURE'))), models.Q(('standing', 'approved'), ('waiting__in', ('RUN',))), models.Q(('standing', 'running'), ('waiting__in', ('WORKER', 'PAUSED', 'BUDGET', 'RATE_LIMIT', 'REPOSITORY', 'DISK', 'PARENT'))), models.Q(('standing', 'failed'), ('waiting__in', ('QUESTION', 'VISUAL', 'FAILURE', 'CANCELLED', 'TURNED_DOWN', 'PARENT_REJECTED'))), models.Q(('standing', 'held'), ('waiting__in', ('REVIEW', 'PROTECTED', 'DOUBT', 'FLAKE', 'WITHDRAWN', 'ERROR', 'PARENT_REJECTED'))), models.Q(('standing', 'queued'), ('waiting__in', ('QUEUE', 'TESTING', 'PARENT', 'PAUSED', 'RED_BASE', 'CONFLICT', 'RETRY', 'FORGE', 'LOCAL_EDITS', 'UNPUSHED_BASE', 'REFUSED', 'ERROR'))), models.Q(('standing', 'pr_open'), ('waiting__in', ('PULL_REQUEST',))), models.Q(('standing', 'rejected'), ('waiting__in', ('REJECTED', 'TURNED_DOWN'))), _connector='OR'), ('standing__in', ['draft', 'approved', 'icebox', 'running', 'failed', 'verified', 'held', 'queued', 'pr_open', 'rejected', 'merged'])), name='plan_waits_where_it_may'),
        ),
        migrations.AddField(
            model_name='parentlink',
            name='child',
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='parent_links', to='plans.plan'),
        ),
        migrations.AddField(
            model_name='parentlink',
            name='parent',
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='child_links', to='plans.plan'),
        ),
        migrations.AddField(
            model_name='parentlink',
            name='repository',
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='+', to='worktrees.repository'),
        ),
        migrations.AddConstraint(
            model_name='parentlink',
            constraint=models.UniqueConstraint(fields=('child', 'parent'), name='one_link_per_parent'),
        ),
    ]
