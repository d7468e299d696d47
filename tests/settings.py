"""The product's settings, in a home of their own, and never on a database or broker that is really in use.

The database is a file that threads and processes can share or, under `make test-shared`, PostgreSQL.
"""

import os

from tests.support import scratch

for _name in [name for name in os.environ if name.startswith("TENDRIL_") and not name.startswith("TENDRIL_TEST_")]:
    del os.environ[_name]

_home = os.environ["TENDRIL_HOME"] = str(scratch.folder() / "home")

if _database_url := os.environ.get("TENDRIL_TEST_DATABASE_URL"):
    _number = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    os.environ["TENDRIL_DATABASE_URL"] = _database_url
    os.environ["TENDRIL_REDIS_URL"] = f"{os.environ['TENDRIL_TEST_REDIS_URL'].rpartition('/')[0]}/{_number}"

from tendril.settings import *  # noqa: E402, F403
from tendril.settings import DATABASES, EMBEDDED_DATABASE  # noqa: E402

for _name in ("TENDRIL_DATABASE_URL", "TENDRIL_REDIS_URL"):  # processes that tests start get their own
    os.environ.pop(_name, None)

if not _database_url:  # nothing in it need survive a power cut; the servers that tests start keep their own setting
    _options = EMBEDDED_DATABASE["OPTIONS"]
    _options = _options | {"init_command": f"{_options['init_command']}; PRAGMA synchronous=OFF"}
    DATABASES["default"] = EMBEDDED_DATABASE | {"OPTIONS": _options, "TEST": {"NAME": f"{_home}/test.sqlite3"}}

WHITENOISE_AUTOREFRESH = True  # otherwise each test's client begins by listing every static file
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
