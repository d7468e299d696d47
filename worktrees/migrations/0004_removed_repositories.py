from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('worktrees', '0003_remote_call'),
    ]

    operations = [
        migrations.AddField(
            model_name='repository',
            name='out_of_reach',
            field=models.TextField(blank=True, editable=False),
        ),
        migrations.AddField(
            model_name='repository',
            name='removed_at',
            field=models.DateTimeField(editable=False, null=True),
        ),
        migrations.AlterField(
            model_name='repository',
            name='name',
            field=models.CharField(max_length=200),
        ),
        migrations.AlterField(
            model_name='repository',
            name='source',
            field=models.CharField(help_text='A local path, or a git URL without its login.', max_length=2000),
        ),
        migrations.AddConstraint(
            model_name='repository',
            constraint=models.UniqueConstraint(condition=models.Q(('removed_at', None)), fields=('name',), name='one_repository_per_name'),
        ),
        migrations.AddConstraint(
            model_name='repository',
            constraint=models.UniqueConstraint(condition=models.Q(('removed_at', None)), fields=('source',), name='one_repository_per_source'),
        ),
    ]
