"""Keep held tasks in the inbox. Dispatch gives every other waiting task its code within seconds."""

from django.db import migrations


def fill(apps, schema_editor):
    tasks = apps.get_model("tasks", "Task").objects.using(schema_editor.connection.alias)
    tasks.filter(waiting_reason__startswith="Tendril cannot take it.").update(waiting_code="CANNOT_START")
    tasks.filter(waiting_reason__startswith="A task that it depends on was").update(waiting_code="CANCELLED_DEPENDENCY")


class Migration(migrations.Migration):
    dependencies = [("tasks", "0003_waiting_code")]

    operations = [migrations.RunPython(fill)]
