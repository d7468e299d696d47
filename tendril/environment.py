"""The settings that operators choose, from the variables in docs/reference/server.md. A wrong one is named."""

import math
import re
from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import urlsplit

import environ
from django.core.exceptions import ImproperlyConfigured

from tendril.core import home, sizes

Value = TypeVar("Value")
_env = environ.Env()


def _read(name: str, default: Any, parse: Callable[[str], Value], expected: str) -> Value:
    """An empty variable counts as unset, since compose files pass unset ones on that way."""
    text = _env.ENVIRON.get(name, "").strip()
    try:
        return parse(text) if text else default
    except ValueError:
        raise ImproperlyConfigured(f"{name} must be {expected}.") from None  # the value may hold a password


def _text(name: str, default: str = "", pattern: str = ".*", expected: str = "") -> str:
    def parse(text: str) -> str:
        if not re.fullmatch(pattern, text, re.DOTALL):
            raise ValueError
        return text

    return _read(name, default, parse, expected)


def _number(name: str, default: float, kind: type[int | float] = float, least: float = 1, most: float = 1e8) -> Any:
    def parse(text: str) -> float:
        if not (math.isfinite(value := kind(text)) and least <= value <= most):
            raise ValueError
        return value

    return _read(name, default, parse, f"a {'whole ' if kind is int else ''}number from {least:g} to {most:,.0f}")


def _url(name: str, default: str, *schemes: str) -> str:
    def parse(text: str) -> str:
        if (parts := urlsplit(text)).scheme not in schemes or parts.port == 0 or not (parts.netloc or parts.path):
            raise ValueError
        return text.rstrip("/")

    return _read(name, default, parse, f"a URL that starts with {' or '.join(f'{scheme}://' for scheme in schemes)}")


TENDRIL_HOME = home.prepare()
TENDRIL_HOST = home.host()
TENDRIL_URL = _url("TENDRIL_URL", "http://127.0.0.1:5010", "http", "https")
TENDRIL_DATABASE_URL = _url("TENDRIL_DATABASE_URL", "", "postgresql", "postgres")
TENDRIL_DATABASE_CONNECTIONS = _number("TENDRIL_DATABASE_CONNECTIONS", 12, int, least=2, most=1000)
TENDRIL_REDIS_URL = _url("TENDRIL_REDIS_URL", "", "redis", "rediss")
TENDRIL_WORKERS = _number("TENDRIL_WORKERS", 4, int, least=0, most=256)
TENDRIL_GATE_SLOTS = _number("TENDRIL_GATE_SLOTS", TENDRIL_WORKERS or 4, int, most=256)
TENDRIL_WEB_PROCESSES = _number("TENDRIL_WEB_PROCESSES", 0, int, most=64)  # 0: one for each core, up to four
TENDRIL_GATE_PARALLEL = _number("TENDRIL_GATE_PARALLEL", 4, int, most=64)
TENDRIL_RATE_LIMIT = _text("TENDRIL_RATE_LIMIT", "6000/m", r"[1-9]\d*/([1-9]\d*)?[smhd]", "a rate such as 120/m")
TENDRIL_CLAIM_TTL_SECONDS = _number("TENDRIL_CLAIM_TTL_SECONDS", 3900, least=0.1)
TENDRIL_RUN_LEASE_SECONDS = _number("TENDRIL_RUN_LEASE_SECONDS", 60, most=86400)
TENDRIL_DRAIN_SECONDS = _number("TENDRIL_DRAIN_SECONDS", 3600, least=0)
TENDRIL_RETENTION_DAYS = _number("TENDRIL_RETENTION_DAYS", 90, most=36500)
TENDRIL_CACHE_SIZE = _read("TENDRIL_CACHE_SIZE", 10 * 1024**3, sizes.to_bytes, "a size such as 10G")
TENDRIL_SANDBOX = _text("TENDRIL_SANDBOX", "on", "on|off", "on or off")
TENDRIL_CHROMIUM = _text("TENDRIL_CHROMIUM")
TENDRIL_GITHUB_TOKEN = _text("TENDRIL_GITHUB_TOKEN")
TENDRIL_GITHUB_URL = _url("TENDRIL_GITHUB_URL", "https://api.github.com", "http", "https")
TENDRIL_GITLAB_TOKEN = _text("TENDRIL_GITLAB_TOKEN")
TENDRIL_GITLAB_URL = _url("TENDRIL_GITLAB_URL", "https://gitlab.com", "http", "https")
TENDRIL_GITEA_TOKEN = _text("TENDRIL_GITEA_TOKEN")
TENDRIL_GITEA_URL = _url("TENDRIL_GITEA_URL", "", "http", "https")
TENDRIL_NOTIFY = _text("TENDRIL_NOTIFY")
TENDRIL_METRICS_TOKEN = _text("TENDRIL_METRICS_TOKEN")
TENDRIL_LOG_FORMAT = _text("TENDRIL_LOG_FORMAT", "text", "text|json", "text or json")
TENDRIL_LOG_LEVEL = _text("TENDRIL_LOG_LEVEL", "info", "(?i)debug|info|warning|error", "debug, info, warning or error")
TASK_STORE_SEED_ADMIN_TOKEN = _text("TASK_STORE_SEED_ADMIN_TOKEN")
SHIPWRIGHT_TASK_STORE_AGENTS_URL = _url("SHIPWRIGHT_TASK_STORE_AGENTS_URL", "", "http", "https")
SHIPWRIGHT_TASK_STORE_AGENTS_API_KEY = _text("SHIPWRIGHT_TASK_STORE_AGENTS_API_KEY")

SECRET_KEY = home.secret("TENDRIL_SECRET_KEY")
_public = urlsplit(TENDRIL_URL)
ALLOWED_HOSTS = ["127.0.0.1", "localhost", "[::1]", _public.hostname]
ALLOWED_HOSTS += _text("TENDRIL_ALLOWED_HOSTS").replace(",", " ").split()

if _public.scheme == "https":  # Tendril speaks plain HTTP, so a proxy in front of it ends TLS
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_SSL_HOST = _public.netloc
    SECURE_REDIRECT_EXEMPT = [r"^health$", r"^ready$", r"^metrics$"]  # probes come from behind the proxy
    SECURE_HSTS_SECONDS = 365 * 86400
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True
    CSRF_TRUSTED_ORIGINS = [f"https://{_public.netloc}"]

EMBEDDED_DATABASE: dict[str, Any] = {
    "ENGINE": "tendril.core.db.sqlite",
    "NAME": TENDRIL_HOME / "tendril.sqlite3",
    "CONN_MAX_AGE": None,
    "OPTIONS": {
        "transaction_mode": "IMMEDIATE",  # otherwise a transaction that reads and then writes fails under load
        "timeout": 30,
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL",
    },
}


def _shared_database() -> dict[str, Any]:
    database = _env.db_url_config(TENDRIL_DATABASE_URL)
    # A process that freezes in a transaction must not keep its row locks for longer than its lease.
    patience = int(max(TENDRIL_RUN_LEASE_SECONDS, 10) * 1000)
    options = {
        "connect_timeout": 3,
        "tcp_user_timeout": 15_000,
        "application_name": "tendril",
        "options": f"-c idle_in_transaction_session_timeout={patience}",
    }
    return {**database, "CONN_MAX_AGE": None, "OPTIONS": options | database.get("OPTIONS", {})}


DATABASES = {"default": _shared_database() if TENDRIL_DATABASE_URL else EMBEDDED_DATABASE}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"text": {"()": "tendril.ops.logs.Text"}, "json": {"()": "tendril.ops.logs.Json"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": TENDRIL_LOG_FORMAT}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "WARNING"},
        "django.request": {"level": "ERROR"},  # a refused request is its caller's business
        "_granian": {"handlers": [], "level": "ERROR", "propagate": True},
        **{
            package: {"level": TENDRIL_LOG_LEVEL.upper()}
            for package in ("tendril", "plans", "tasks", "verification", "worktrees")
        },
    },
}
