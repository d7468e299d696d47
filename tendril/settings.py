"""Django settings. Operators set them through the TENDRIL_* variables in docs/configuration.md."""

from pathlib import Path
from typing import Any

import environ

from tendril import home
from tendril.console.settings import *  # noqa: F403
from tendril.console.settings import CONSOLE_MIDDLEWARE

env = environ.Env()
PACKAGE = Path(__file__).resolve().parent

TENDRIL_HOME = home.prepare()
TENDRIL_HOST = home.host()
TENDRIL_WORKERS = env.int("TENDRIL_WORKERS", 4)
TENDRIL_RATE_LIMIT = env.str("TENDRIL_RATE_LIMIT", "6000/m")
TENDRIL_PROXIES = env.int("TENDRIL_PROXIES", 0)  # how many of the operator's proxies add to X-Forwarded-For
TENDRIL_CLAIM_TTL_SECONDS = env.float("TENDRIL_CLAIM_TTL_SECONDS", 3900)
TENDRIL_RUN_LEASE_SECONDS = env.float("TENDRIL_RUN_LEASE_SECONDS", 60)
TENDRIL_GATE_PARALLEL = env.int("TENDRIL_GATE_PARALLEL", 4)
TENDRIL_CHROMIUM = env.str("TENDRIL_CHROMIUM", "")
TENDRIL_RETENTION_DAYS = env.float("TENDRIL_RETENTION_DAYS", 90)
TENDRIL_REDIS_URL = env.str("TENDRIL_REDIS_URL", "")
TENDRIL_GITHUB_TOKEN = env.str("TENDRIL_GITHUB_TOKEN", "")
TENDRIL_GITHUB_URL = env.str("TENDRIL_GITHUB_URL", "https://api.github.com")
TENDRIL_SANDBOX = env.str("TENDRIL_SANDBOX", "on")
TENDRIL_URL = env.str("TENDRIL_URL", "http://127.0.0.1:5010").rstrip("/")  # for links in messages
TENDRIL_NOTIFY = env.str("TENDRIL_NOTIFY", "")
TASK_STORE_SEED_ADMIN_TOKEN = env.str("TASK_STORE_SEED_ADMIN_TOKEN", "")
SHIPWRIGHT_TASK_STORE_AGENTS_URL = env.str("SHIPWRIGHT_TASK_STORE_AGENTS_URL", "")
SHIPWRIGHT_TASK_STORE_AGENTS_API_KEY = env.str("SHIPWRIGHT_TASK_STORE_AGENTS_API_KEY", "")

SECRET_KEY = home.secret("TENDRIL_SECRET_KEY")
DEBUG = False
ALLOWED_HOSTS = env.list("TENDRIL_ALLOWED_HOSTS", default=["127.0.0.1", "localhost", "[::1]"])
ROOT_URLCONF = "tendril.urls"
USE_I18N = False
TIME_ZONE = "UTC"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

INSTALLED_APPS = [
    "tendril.console",
    "unfold",
    "unfold.contrib.filters",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "rest_framework",
    "tendril.core",
    "worktrees",
    "tasks",
    "verification",
    "plans",
]

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    *CONSOLE_MIDDLEWARE,
]

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [PACKAGE / "templates", PACKAGE.parent / "templates"],  # in a wheel; in a checkout
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True  # straight from the packages, with no collectstatic step

EMBEDDED_DATABASE: dict[str, Any] = {
    "ENGINE": "django.db.backends.sqlite3",
    "NAME": TENDRIL_HOME / "tendril.sqlite3",
    "OPTIONS": {
        "transaction_mode": "IMMEDIATE",  # otherwise a transaction that reads and then writes fails under load
        "timeout": 30,
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL",
    },
}
DATABASES = {"default": env.db("TENDRIL_DATABASE_URL") if env.str("TENDRIL_DATABASE_URL", "") else EMBEDDED_DATABASE}
DATABASES["default"]["CONN_MAX_AGE"] = None
DATABASES["default"]["CONN_HEALTH_CHECKS"] = True

CACHES = {
    "default": {"BACKEND": "django.core.cache.backends.locmem.LocMemCache"},
    "counters": {"BACKEND": "tendril.core.http.counters.CounterCache"},
}
RATELIMIT_USE_CACHE = "counters"

REST_FRAMEWORK = {
    # `ApiViewSet` authenticates and authorises. A view that does not derive from it admits nobody.
    "DEFAULT_AUTHENTICATION_CLASSES": [],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAdminUser"],
    "DEFAULT_PARSER_CLASSES": ["rest_framework.parsers.JSONParser"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "TEST_REQUEST_DEFAULT_FORMAT": "json",
}
