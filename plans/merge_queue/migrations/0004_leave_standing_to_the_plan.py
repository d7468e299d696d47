from django.db import migrations


class Migration(migrations.Migration):

    dependencies = [
        ('landing', '0003_plain_names'),
        ('plans', '0004_fill_standing'),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name='entry',
            name='entry_awaits_flake',
        ),
        migrations.RemoveField(
            model_name='entry',
            name='awaits_flake',
        ),
        migrations.RemoveField(
            model_name='entry',
            name='stuck_since',
        ),
    ]
