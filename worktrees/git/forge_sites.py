"""The forges that the variables name, and which of them a remote is on."""

import re
from dataclasses import dataclass, field
from urllib.parse import quote, urlsplit

from django.conf import settings

PUBLIC = ("https://github.com", "https://gitlab.com")
_HOST = re.compile(r"(?:\w+://)?(?:[^/@]*@)?(\[[^/]*]|[^/:]+)")


@dataclass(frozen=True)
class Site:
    title: str
    address: str  # of its pages, and of git over HTTP
    api: str
    git_user: str
    token: str = field(repr=False)

    @property
    def kind(self) -> str:
        return self.title.lower()

    @property
    def url_variable(self) -> str:
        return f"TENDRIL_{self.title.upper()}_URL"

    @property
    def token_variable(self) -> str:
        return f"TENDRIL_{self.title.upper()}_TOKEN"

    def serves(self, url: str) -> bool:
        """Whether `url` is under this very address: the same scheme, host, port and folder."""
        return url.lower().startswith(f"{self.address.lower()}/")

    def is_host_of(self, url: str) -> bool:
        host, own = _HOST.match(url), urlsplit(self.address).hostname
        return bool(host and host[1].lower().strip("[]") in (own, f"ssh.{own}", f"altssh.{own}"))


def configured() -> list[Site]:
    """GitHub comes first."""
    github, gitlab, gitea = settings.TENDRIL_GITHUB_URL, settings.TENDRIL_GITLAB_URL, settings.TENDRIL_GITEA_URL
    sites = [
        Site("GitHub", _github_address(github), github, "x-access-token", settings.TENDRIL_GITHUB_TOKEN),
        Site("GitLab", gitlab, f"{gitlab}/api/v4", "oauth2", settings.TENDRIL_GITLAB_TOKEN),
        Site("Gitea", gitea, f"{gitea}/api/v1", "oauth2", settings.TENDRIL_GITEA_TOKEN),
    ]
    return [site for site in sites if site.address]


def of_remote(url: str) -> Site | None:
    """The one whose host the remote names. Among several on one host, the address decides, and then a token."""
    on_host = [site for site in configured() if site.is_host_of(url)]
    return max(on_host, key=lambda site: (site.serves(url), bool(site.token)), default=None)


def login_for(url: str) -> str:
    """A token as a login for `sources.signed_in`, if `url` is at its forge's address, and otherwise nothing."""
    site = of_remote(url)
    return f"{site.git_user}:{quote(site.token, safe='')}" if site and site.token and site.serves(url) else ""


def _github_address(api_url: str) -> str:
    """github.com has its API on another host; an Enterprise server keeps both on one."""
    api = urlsplit(api_url)
    has_own_host = api.netloc == "api.github.com" or api.netloc.endswith(".ghe.com")
    return f"{api.scheme}://{api.netloc.removeprefix('api.') if has_own_host else api.netloc}".lower()
