import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('plans', '0001_initial'),
    ]

    operations = [
        migrations.CreateModel(
            name='Unpushed',
            fields=[
                ('plan', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, primary_key=True, related_name='unpushed', serialize=False, to='plans.plan')),
                ('commit', models.CharField(max_length=64)),
                ('pack', models.BinaryField(default=b'')),
            ],
        ),
    ]
