from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('plans', '0005_drop_old_standing'),
        ('verification', '0001_initial'),
        ('worktrees', '0003_remote_call'),
    ]

    operations = [
        migrations.AddField(
            model_name='plan',
            name='state',
            field=models.GeneratedField(db_persist=True, expression=models.Case(models.When(standing='draft', then=models.Value('Draft')), models.When(standing='approved', then=models.Value('Approved')), models.When(standing='icebox', then=models.Value('Icebox')), models.When(standing='running', then=models.Value('Running')), models.When(standing='failed', then=models.Value('Failed')), models.When(standing='verified', then=models.Value('Completed')), models.When(standing='held', then=models.Value('Completed')), models.When(standing='queued', then=models.Value('Completed')), models.When(standing='pr_open', then=models.Value('Completed')), models.When(standing='rejected', then=models.Value('Completed')), models.When(standing='merged', then=models.Value('Completed'))), output_field=models.CharField(max_length=10)),
        ),
        migrations.AlterField(
            model_name='pause',
            name='kind',
            field=models.CharField(choices=[('factory', 'the whole factory'), ('agent', 'an agent'), ('push', 'a repository whose remote keeps refusing plans'), ('setup', 'a repository whose set-up keeps failing'), ('base', 'a repository whose base is red')], max_length=10),
        ),
        migrations.AlterField(
            model_name='plan',
            name='standing',
            field=models.CharField(choices=[('draft', 'Draft'), ('approved', 'Approved'), ('icebox', 'Icebox'), ('running', 'Running'), ('failed', 'Failed'), ('verified', 'Verified'), ('held', 'Held'), ('queued', 'Queued'), ('pr_open', 'PR open'), ('rejected', 'Rejected'), ('merged', 'Merged')], default='draft', editable=False, max_length=10),
        ),
        migrations.AddIndex(
            model_name='plan',
            index=models.Index(fields=['state', 'id'], name='plans_plan_state_6aa491_idx'),
        ),
        migrations.AddIndex(
            model_name='plan',
            index=models.Index(fields=['standing', 'moved_at'], name='plans_plan_standin_60147d_idx'),
        ),
        migrations.AddIndex(
            model_name='plan',
            index=models.Index(fields=['needs_person_since'], name='plans_plan_needs_p_6d4792_idx'),
        ),
        migrations.AddConstraint(
            model_name='plan',
            constraint=models.CheckConstraint(condition=models.Q(models.Q(models.Q(('waiting', ''), models.Q(('standing', 'running'), models.Q(('standing__in', ['draft', 'approved', 'running', 'failed', 'held', 'queued', 'pr_open', 'rejected']), _negated=True), _connector='OR')), models.Q(('standing', 'draft'), ('waiting__in', ('APPROVAL', 'PROPOSAL', 'QUESTION', 'FAILURE'))), models.Q(('standing', 'approved'), ('waiting__in', ('RUN',))), models.Q(('standing', 'running'), ('waiting__in', ('WORKER', 'PAUSED', 'BUDGET', 'RATE_LIMIT', 'REPOSITORY', 'DISK'))), models.Q(('standing', 'failed'), ('waiting__in', ('QUESTION', 'VISUAL', 'FAILURE', 'CANCELLED'))), models.Q(('standing', 'held'), ('waiting__in', ('REVIEW', 'PROTECTED', 'DOUBT', 'FLAKE', 'WITHDRAWN', 'ERROR'))), models.Q(('standing', 'queued'), ('waiting__in', ('QUEUE', 'TESTING', 'PAUSED', 'RED_BASE', 'CONFLICT', 'RETRY', 'FORGE', 'LOCAL_EDITS', 'UNPUSHED_BASE', 'REFUSED', 'ERROR'))), models.Q(('standing', 'pr_open'), ('waiting__in', ('PULL_REQUEST',))), models.Q(('standing', 'rejected'), ('waiting__in', ('REJECTED',))), _connector='OR'), ('standing__in', ['draft', 'approved', 'icebox', 'running', 'failed', 'verified', 'held', 'queued', 'pr_open', 'rejected', 'merged'])), name='plan_waits_where_it_may'),
        ),
        migrations.AddConstraint(
            model_name='plan',
            constraint=models.CheckConstraint(condition=models.Q(models.Q(('waiting__in', ('APPROVAL', 'PROPOSAL', 'QUESTION', 'VISUAL', 'FAILURE', 'REVIEW', 'PROTECTED', 'DOUBT', 'FLAKE', 'WITHDRAWN', 'LOCAL_EDITS', 'UNPUSHED_BASE', 'REFUSED', 'ERROR', 'REJECTED')), ('needs_person_since__isnull', False)), models.Q(models.Q(('waiting__in', ('APPROVAL', 'PROPOSAL', 'QUESTION', 'VISUAL', 'FAILURE', 'REVIEW', 'PROTECTED', 'DOUBT', 'FLAKE', 'WITHDRAWN', 'LOCAL_EDITS', 'UNPUSHED_BASE', 'REFUSED', 'ERROR', 'REJECTED')), _negated=True), models.Q(('needs_person_since__isnull', False), _negated=True)), _connector='OR'), name='plan_needs_a_person_since'),
        ),
        migrations.AddConstraint(
            model_name='plan',
            constraint=models.CheckConstraint(condition=models.Q(models.Q(('standing', 'running'), models.Q(('phase', ''), _negated=True)), models.Q(models.Q(('standing', 'running'), _negated=True), ('phase', '')), _connector='OR'), name='running_plan_has_a_phase'),
        ),
        migrations.AddConstraint(
            model_name='plan',
            constraint=models.CheckConstraint(condition=models.Q(('standing', 'draft'), models.Q(('standing', 'failed'), models.Q(('failure_code', ''), _negated=True)), models.Q(models.Q(('standing', 'failed'), _negated=True), ('failure_code', '')), _connector='OR'), name='failed_plan_has_a_code'),
        ),
        migrations.AddConstraint(
            model_name='plan',
            constraint=models.CheckConstraint(condition=models.Q(models.Q(('standing', 'queued'), _negated=True), models.Q(models.Q(('landing_by', ''), _negated=True), ('queued_at__isnull', False)), _connector='OR'), name='queued_plan_has_consent'),
        ),
        migrations.AddConstraint(
            model_name='plan',
            constraint=models.CheckConstraint(condition=models.Q(models.Q(('standing', 'merged'), models.Q(('landed_commit', ''), _negated=True)), models.Q(models.Q(('standing', 'merged'), _negated=True), ('landed_commit', '')), _connector='OR'), name='merged_plan_has_landed'),
        ),
    ]
