"""What the web server runs."""

import os

import django

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "tendril.settings")
django.setup(set_prefix=False)

from tendril.core.http.gateway import Gateway  # noqa: E402  # it imports models

application = Gateway()
