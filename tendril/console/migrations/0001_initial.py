import django.db.models.functions.datetime
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
    ]

    operations = [
        migrations.CreateModel(
            name='Notification',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('lease_token', models.CharField(blank=True, editable=False, max_length=26)),
                ('lease_holder', models.CharField(blank=True, editable=False, max_length=200)),
                ('lease_expires_at', models.DateTimeField(editable=False, null=True)),
                ('item', models.CharField(max_length=64)),
                ('service', models.CharField(max_length=64)),
                ('title', models.TextField()),
                ('body', models.TextField()),
                ('task', models.TextField(blank=True)),
                ('failures', models.PositiveIntegerField(default=0)),
                ('not_before', models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('sent_at', models.DateTimeField(null=True)),
            ],
            options={
                'default_permissions': (),
                'indexes': [models.Index(condition=models.Q(('sent_at', None)), fields=['failures', 'id'], name='notification_unsent')],
                'constraints': [models.UniqueConstraint(fields=('item', 'service'), name='one_notification_each')],
            },
        ),
    ]
