"""The git side of the GitHub that TENDRIL_GITHUB_URL names."""

from urllib.parse import quote, urlsplit

from django.conf import settings

PUBLIC = "https://github.com"


def origin() -> str:
    """`https://github.com` for the public API; an Enterprise server keeps both on one host."""
    api = urlsplit(settings.TENDRIL_GITHUB_URL)
    has_own_host = api.netloc == "api.github.com" or api.netloc.endswith(".ghe.com")
    return f"{api.scheme}://{api.netloc.removeprefix('api.') if has_own_host else api.netloc}".lower()


def login_for(url: str) -> str:
    """The token as a login for `sources.signed_in`, if `url` is on that very server, and otherwise nothing."""
    token = settings.TENDRIL_GITHUB_TOKEN
    return f"x-access-token:{quote(token, safe='')}" if token and url.lower().startswith(f"{origin()}/") else ""
