"""Loads Django for a local command, wherever and with whatever environment the user started it."""

import gc
import os
import sys
from pathlib import Path

from tendril.core import home
from tendril.core.errors import Invalid

INSTALLED_IN = Path(__file__).resolve().parents[2]


def load_django() -> None:
    import django
    from django.conf import ENVIRONMENT_VARIABLE
    from django.core.exceptions import ImproperlyConfigured

    _leave_the_users_folder()
    users_own = os.environ.get(ENVIRONMENT_VARIABLE)
    os.environ[ENVIRONMENT_VARIABLE] = "tendril.settings"
    gc.disable()  # imports make little garbage, and looking for it is a good part of the start
    try:
        django.setup()
    except ImproperlyConfigured as error:
        raise Invalid("BAD_SETTING", str(error)) from error
    finally:
        gc.freeze()
        gc.enable()
    if users_own:  # a repository's `env` may pass it on to its gates
        os.environ[ENVIRONMENT_VARIABLE] = users_own


def _leave_the_users_folder() -> None:
    """A `tasks.py` there would shadow our own package, and Celery imports from the working directory."""
    os.environ["TENDRIL_HOME"] = str(home.prepare())
    added = {Path(entry).resolve() for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep)} - {INSTALLED_IN}
    folders = [Path(entry).resolve() for entry in sys.path]
    kept = [folder for folder in folders if folder != Path.cwd() or folder == INSTALLED_IN]
    sys.path[:] = map(str, sorted(kept, key=added.__contains__))  # what PYTHONPATH adds comes last
    empty = home.location() / "cwd"
    empty.mkdir(exist_ok=True)
    os.chdir(empty)
