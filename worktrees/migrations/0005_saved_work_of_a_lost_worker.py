from django.db import migrations, models


def mark_earlier_work(apps, schema_editor):
    saved = apps.get_model('worktrees', 'SavedWork').objects.using(schema_editor.connection.alias)
    saved.filter(reason='Its worker stopped during the run.').update(worker_lost=True)


class Migration(migrations.Migration):

    dependencies = [
        ('worktrees', '0004_removed_repositories'),
    ]

    operations = [
        migrations.AddField(
            model_name='savedwork',
            name='worker_lost',
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.RunPython(mark_earlier_work, migrations.RunPython.noop),
    ]
