"""The console's settings, which `tendril.settings` takes in."""

CONSOLE_MIDDLEWARE = ["tendril.console.guards.guard_pages", "tendril.console.guards.throttle_sign_in"]
LOGIN_URL = "/admin/login/"
LOGIN_REDIRECT_URL = "/admin/"
DATA_UPLOAD_MAX_NUMBER_FIELDS = 2000  # the form of a proposal with 200 tasks
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 10}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]

_GREENS = {  # lightness and chroma
    50: "98% .02",
    100: "95% .05",
    200: "90% .09",
    300: "84% .14",
    400: "76% .16",
    500: "62% .14",
    600: "52% .12",
    700: "46% .1",
    800: "40% .09",
    900: "34% .07",
    950: "26% .05",
}
_GREYS = {50: 98.5, 100: 96.7, 200: 92, 300: 87, 400: 70.5, 500: 53, 600: 44, 700: 35, 800: 27.5, 900: 20.5, 950: 16}

UNFOLD = {
    "SITE_TITLE": "Tendril",
    "SITE_HEADER": "Tendril",
    "SITE_URL": None,
    "SITE_FAVICONS": [{"rel": "icon", "type": "image/svg+xml", "href": "/static/console/mark.svg"}],
    "STYLES": ["/static/console/console.css"],
    "SCRIPTS": ["/static/console/console.js"],
    "DASHBOARD_CALLBACK": "tendril.console.overview.context",
    "COLORS": {
        "primary": {str(step): f"oklch({shade} 160)" for step, shade in _GREENS.items()},
        "base": {str(step): f"oklch({lightness}% .003 260)" for step, lightness in _GREYS.items()},
    },
}
