"""Where a repository comes from: a path or a URL, with any login kept apart."""

import re
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from tendril.core.errors import Invalid
from worktrees.git import forge_sites
from worktrees.git.command import Git

MAX_LENGTH = 2000
SCHEMES = ("https", "http", "ssh", "git", "file")
_SCP_STYLE = re.compile(r"(?:\w[\w.-]*@)?\w[\w.-]*:(?![:-])(?P<path>.+)")
_HELPER = '!f() { printf "username=%s\\npassword=%s\\n" "$TENDRIL_GIT_USER" "$TENDRIL_GIT_PASSWORD"; }; f'


class Source(NamedTuple):
    location: str
    is_url: bool
    login: str = ""


def parse(text: str) -> Source:
    """No error repeats `text`, which may hold a password."""
    text = text.strip()
    if not text or len(text) > MAX_LENGTH or not text.isprintable():
        raise bad_source(f"The source must be 1 to {MAX_LENGTH} printable characters.")
    if "://" not in text:
        return Source(text, is_url=bool(_SCP_STYLE.fullmatch(text)))
    try:
        url = urlsplit(text)
        url.port  # noqa: B018 - raises if a "/" in the password has cut the address short
    except ValueError:
        raise bad_source("The URL is malformed. Percent-encode special characters in a password.") from None
    if url.scheme not in SCHEMES:
        raise bad_source(f"The URL's scheme must be one of {', '.join(SCHEMES)}.")
    if url.query or url.fragment:
        raise bad_source("A git URL has no ? or # part. Percent-encode special characters in a password.")
    login, _, host = url.netloc.rpartition("@")
    if url.scheme == "ssh" and login:  # the account's name is part of the address, and ssh takes no password
        login, host = "", f"{url.username}@{host}"
    return Source(f"{url.scheme}://{host}{url.path.rstrip('/')}", True, login)


def bad_source(detail: str) -> Invalid:
    return Invalid("BAD_SOURCE", detail, "Give the path of a git repository on the server, or a git URL.")


def name_in(url: str) -> str | None:
    """`acme/shop` for git@example.com:acme/shop.git, and so on; None for a path."""
    if "://" in url:
        path = url.partition("://")[2].partition("/")[2]
    elif scp_style := _SCP_STYLE.fullmatch(url):
        path = scp_style["path"]
    else:
        return None
    return "/".join(path.removesuffix("/.git").strip("/").removesuffix(".git").split("/")[-2:]) or None


def signed_in(git: Git, url: str, login: str) -> Git:
    """Offer `login` to the URL's own server only, through the environment: never a file or a command line."""
    if not (login := login or forge_sites.login_for(url)):
        return git
    user, _, password = login.partition(":")
    address = urlsplit(url)
    helpers = {"credential.helper": "", f"credential.{address.scheme}://{address.netloc}.helper": _HELPER}
    return git.with_config(helpers).with_env(TENDRIL_GIT_USER=unquote(user), TENDRIL_GIT_PASSWORD=unquote(password))
