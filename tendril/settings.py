"""Django settings. Those that operators choose are in `environment.py`."""

import hashlib
from pathlib import Path

from tendril.console.settings import *  # noqa: F403
from tendril.console.settings import CONSOLE_MIDDLEWARE
from tendril.environment import *  # noqa: F403

PACKAGE = Path(__file__).resolve().parent

DEBUG = False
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
    "oauth2_provider",
    "rest_framework",
    "tendril.core",
    "worktrees",
    "tasks",
    "verification",
    "plans",
    "plans.dispatch",
    "plans.merge_queue",
    "plans.pull_requests",
    "plans.intake",
    "plans.schedules",
    "plans.troubles",
    "tendril.ops",
]

MIDDLEWARE = [  # API requests skip all of it: see tendril/core/http/gateway.py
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

CACHES = {
    "default": {"BACKEND": "django.core.cache.backends.locmem.LocMemCache"},
    "counters": {"BACKEND": "tendril.core.http.counters.CounterCache"},
}
RATELIMIT_USE_CACHE = "counters"
# The library's defaults. It reads them on every request, and Django is slow to find that a setting is absent.
RATELIMIT_ENABLE, RATELIMIT_CACHE_PREFIX, RATELIMIT_HASH_ALGORITHM = True, "rl:", hashlib.sha256

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["tendril.core.http.policies.BearerAuthentication"],
    "DEFAULT_PERMISSION_CLASSES": ["tendril.core.http.policies.ScopePermission"],  # by default, only admins
    "DEFAULT_THROTTLE_CLASSES": ["tendril.core.http.policies.CredentialThrottle"],
    "DEFAULT_PARSER_CLASSES": ["tendril.core.http.policies.JsonParser"],
    "DEFAULT_RENDERER_CLASSES": ["tendril.core.http.policies.JsonRenderer"],
    "EXCEPTION_HANDLER": "tendril.core.http.policies.exception_handler",
    "DEFAULT_SCHEMA_CLASS": "tendril.core.http.schema.ApiSchema",
    "TEST_REQUEST_DEFAULT_FORMAT": "json",
}

SPECTACULAR_SETTINGS = {
    "TITLE": "Tendril",
    "DESCRIPTION": "Plans, worktrees and verification under `/api/v1`, and the task store at the root.",
    "VERSION": "1",
    "OAS_VERSION": "3.1.0",
    "SCHEMA_PATH_PREFIX": "(/api/v1)?",
    "POSTPROCESSING_HOOKS": ["tendril.core.http.schema.add_shared_components"],
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "SWAGGER_UI_SETTINGS": {"deepLinking": True, "validatorUrl": None},  # the validator is on another host
}

OAUTH2_PROVIDER_APPLICATION_MODEL = "oauth2_provider.Application"
OAUTH2_PROVIDER = {
    "SCOPES_BACKEND_CLASS": "tendril.core.auth.oauth_scopes.GrantedScopes",
    "OAUTH2_VALIDATOR_CLASS": "tendril.core.http.oauth.Validator",
    "ACCESS_TOKEN_EXPIRE_SECONDS": 3600,
    "REFRESH_TOKEN_EXPIRE_SECONDS": 30 * 86400,
    "REFRESH_TOKEN_REUSE_PROTECTION": True,
    "COMPLIANT_BCP_RFC9700_ACCESS_TOKEN_TRANSPORT": True,  # never in a URL
    "COMPLIANT_BCP_RFC9700_AUTHZ_RESPONSE_ISS": True,
    "COMPLIANT_BCP_RFC9700_IMPLICIT_GRANT": True,  # refused
    "COMPLIANT_BCP_RFC9700_PASSWORD_GRANT": True,  # refused
    "COMPLIANT_BCP_RFC9700_PKCE_METHOD": True,  # S256 only
    "COMPLIANT_BCP_RFC9700_TOKEN_STORAGE": True,  # hashed
}
SILENCED_SYSTEM_CHECKS = ["oauth2_provider.W008"]  # `oauth.clients` allows plain http only to loopback
