from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("worktrees", "0002_remember_base_and_names")]

    operations = [migrations.RenameModel("Errand", "RemoteCall")]
