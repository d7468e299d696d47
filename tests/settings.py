"""The product's settings, in a home of their own, on a database file that threads and processes can share."""

import atexit
import os
import shutil
import tempfile

_home = os.environ["TENDRIL_HOME"] = tempfile.mkdtemp(prefix="tendril-tests-")
atexit.register(shutil.rmtree, _home, ignore_errors=True)

from tendril.settings import *  # noqa: E402, F403
from tendril.settings import EMBEDDED_DATABASE  # noqa: E402

EMBEDDED_DATABASE["TEST"] = {"NAME": f"{_home}/test.sqlite3"}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
