"""The console's settings, which `tendril.settings` takes in."""

CONSOLE_MIDDLEWARE: list[str] = []
LOGIN_URL = "/admin/login/"
