from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("landing", "0002_what_consent_covers")]

    operations = [
        migrations.RenameField("entry", "mishaps", "retries"),
        migrations.RenameField("assignment", "brief", "digest"),
        # The dispatch app takes the table over, with its rows.
        migrations.SeparateDatabaseAndState(
            database_operations=[migrations.AlterModelTable("assignment", "dispatch_assignment")],
            state_operations=[migrations.DeleteModel("assignment")],
        ),
    ]
