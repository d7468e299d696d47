from django.db import migrations, models

from plans import sizes


def count_old_diffs(apps, schema_editor):
    database = schema_editor.connection.alias  # a restore migrates the archive, which is not the default one
    plans = apps.get_model("plans", "Plan").objects.using(database)
    diffs = apps.get_model("plans", "Diff").objects.using(database).values_list("plan", "text")
    for plan_id, text in diffs.iterator(chunk_size=20):  # each may hold 5 MB
        plans.filter(pk=plan_id).update(size=sizes.of(text))


class Migration(migrations.Migration):

    dependencies = [
        ('plans', '0007_stacks'),
    ]

    operations = [
        migrations.AddField(
            model_name='plan',
            name='size',
            field=models.JSONField(editable=False, null=True),
        ),
        migrations.RunPython(count_old_diffs, migrations.RunPython.noop),
    ]
