from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('tasks', '0002_ended_claims'),
    ]

    operations = [
        migrations.AddField(
            model_name='task',
            name='waiting_code',
            field=models.CharField(default='', editable=False, max_length=30),
        ),
    ]
