from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('landing', '0001_initial'),
    ]

    operations = [
        migrations.AddField(
            model_name='entry',
            name='last_comment',
            field=models.BigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name='entry',
            name='lost_tests',
            field=models.JSONField(default=list),
        ),
    ]
