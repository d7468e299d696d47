"""Django settings. Operators set them through the TENDRIL_* variables in docs/configuration.md."""

from pathlib import Path
from typing import Any

import environ

from tendril import home

env = environ.Env()
PACKAGE = Path(__file__).resolve().parent

TENDRIL_HOME = home.prepare()
TENDRIL_HOST = home.host()
TENDRIL_WORKERS = env.int("TENDRIL_WORKERS", 4)
TENDRIL_RATE_LIMIT = env.str("TENDRIL_RATE_LIMIT", "6000/m")
TENDRIL_CLAIM_TTL_SECONDS = env.float("TENDRIL_CLAIM_TTL_SECONDS", 3900)
TENDRIL_RUN_LEASE_SECONDS = env.float("TENDRIL_RUN_LEASE_SECONDS", 60)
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
    "rest_framework",
    "tendril.core",
    "worktrees",
    "tasks",
    "verification",
    "plans",
]

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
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
