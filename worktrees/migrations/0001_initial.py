import django.db.models.deletion
import tendril.core.ids
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
    ]

    operations = [
        migrations.CreateModel(
            name='Errand',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('lease_token', models.CharField(blank=True, editable=False, max_length=26)),
                ('lease_holder', models.CharField(blank=True, editable=False, max_length=200)),
                ('lease_expires_at', models.DateTimeField(editable=False, null=True)),
                ('host', models.CharField(blank=True, max_length=200)),
                ('name', models.CharField(max_length=100)),
                ('arguments', models.JSONField()),
                ('answer', models.JSONField(null=True)),
                ('created_at', models.DateTimeField(auto_now_add=True)),
            ],
            options={
                'abstract': False,
            },
        ),
        migrations.CreateModel(
            name='Repository',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(max_length=200, unique=True)),
                ('source', models.CharField(help_text='A local path, or a git URL without its login.', max_length=2000, unique=True)),
                ('is_url', models.BooleanField(default=False, editable=False)),
                ('login', models.CharField(blank=True, editable=False, max_length=2000)),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('base_branch', models.CharField(blank=True, editable=False, max_length=255)),
                ('base_commit', models.CharField(blank=True, editable=False, max_length=64)),
                ('config', models.JSONField(default=dict, editable=False)),
                ('config_error', models.TextField(blank=True, editable=False)),
                ('note', models.TextField(blank=True, editable=False)),
            ],
            options={
                'verbose_name_plural': 'repositories',
                'ordering': ('name',),
            },
        ),
        migrations.CreateModel(
            name='SavedWork',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('host', models.CharField(max_length=200)),
                ('clone_path', models.CharField(max_length=2000)),
                ('ref', models.CharField(max_length=255)),
                ('commit', models.CharField(max_length=64)),
                ('branch', models.CharField(blank=True, max_length=255)),
                ('reason', models.CharField(max_length=200)),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('repository', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='saved_work', to='worktrees.repository')),
            ],
            options={
                'verbose_name_plural': 'saved work',
                'ordering': ('-id',),
            },
        ),
        migrations.CreateModel(
            name='Worktree',
            fields=[
                ('id', models.CharField(default=tendril.core.ids.new_id, editable=False, max_length=26, primary_key=True, serialize=False)),
                ('host', models.CharField(max_length=200)),
                ('path', models.CharField(max_length=2000)),
                ('branch', models.CharField(blank=True, max_length=255)),
                ('purpose', models.CharField(choices=[('user', 'made on request'), ('agent', 'pooled, for agents'), ('gates', 'pooled, for gates')], default='user', max_length=10)),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('is_clean', models.BooleanField(default=True)),
                ('disk_bytes', models.BigIntegerField(null=True)),
                ('repository', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='worktrees', to='worktrees.repository')),
            ],
            options={
                'ordering': ('-id',),
                'constraints': [models.UniqueConstraint(fields=('host', 'path'), name='one_worktree_per_path')],
            },
        ),
    ]
