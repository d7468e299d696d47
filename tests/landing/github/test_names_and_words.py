import re
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plans.pull_requests import naming, wording
from tendril.core.errors import Invalid
from tests.support.fake_github import TOKEN
from worktrees.git import github_host
from worktrees.models import Repository

KEYWORDS = ["close", "Closes", "closed", "fix", "FIXES", "fixed", "resolve", "resolves", "Resolved"]
REFERENCES = ["#1", "acme/shop#22", "GH-3", "https://example.test/acme/shop/issues/4"]
CLOSES = re.compile(rf"\b({'|'.join(KEYWORDS)}):?\s+({'|'.join(REFERENCES)})", re.IGNORECASE)
PIECES = [*KEYWORDS, *REFERENCES, " ", " ", ": ", "\n", "@bob", "_", "`", "é", "<!--", "[skip ci]"]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_inert_text_reads_the_same_and_does_nothing(text):
    inert = wording.inert(text)
    assert inert.replace(wording.JOINER, "") == text
    assert not CLOSES.search(inert) and not re.search(r"(?<![A-Za-z0-9])@bob|<!--|\[skip ci]", inert)


def test_ordinary_text_is_left_alone():
    text = "Fix the parser, and mail bob@example.com about #3"
    assert wording.inert(text) == text


def test_nothing_in_a_pull_request_acts_or_leaks(team):
    text = f"Fixes #7 for @bob with {TOKEN}"
    pr = team.submit(title=text, description=f"{text}\n\n```\n<img src=x>\n$ touch note")
    message = team.origin.git("log", "-1", "--format=%B", pr.head)
    for written in (pr.title, pr.body, message):
        assert "[masked]" in written and not re.search(f"Fixes #7|@bob|{TOKEN}", written)
    assert re.search(r"^````text\n.*<img src=x>.*\n````$", pr.body, re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    ("url", "land", "name"),
    [
        ("https://github.com/acme/shop.git", "review", "acme/shop"),
        ("git@github.com:acme/shop.js.git", "review", "acme/shop.js"),
        ("ssh://git@ssh.github.com:443/acme/shop", "review", "acme/shop"),
        ("work-alias:acme/shop", "pr", "acme/shop"),
        ("file:///srv/git/shop.git", "pr", "own/name"),
        ("https://git.example.test/shop.git", "pr", "own/name"),
        ("https://git.example.test/acme/shop.git", "review", None),
    ],
)
def test_the_name_on_github(settings, url, land, name):
    settings.TENDRIL_GITHUB_URL = "https://api.github.com"
    repository = Repository(source=url, is_url=True, name="own/name", config={"land": land})
    if name:
        assert naming.on_github(repository) == name
    else:
        with pytest.raises(Invalid, match="is not on"):
            naming.on_github(repository)


@pytest.mark.parametrize(
    ("api", "url", "signed_in"),
    [
        ("https://api.github.com", "https://github.com/a/b", True),
        ("https://api.github.com", "http://github.com/a/b", False),
        ("https://api.github.com", "https://github.com.example.test/a/b", False),
        ("https://api.github.com", "https://github.com:8443/a/b", False),
        ("https://api.acme.ghe.com", "https://acme.ghe.com/a/b", True),
        ("https://git.example.test/api/v3", "https://git.example.test/a/b", True),
        ("https://git.example.test/api/v3", "https://github.com/a/b", False),
    ],
)
def test_the_token_is_a_login_for_one_server(settings, api, url, signed_in):
    settings.TENDRIL_GITHUB_URL, settings.TENDRIL_GITHUB_TOKEN = api, TOKEN
    assert github_host.login_for(url) == (f"x-access-token:{TOKEN}" if signed_in else "")


def test_starting_up_does_not_load_githubkit(monkeypatch):
    loaded = "[name in sys.modules for name in ('plans.pull_requests.client', 'githubkit')]"
    monkeypatch.setenv("DJANGO_SETTINGS_MODULE", "tests.settings")
    code = f"import django, sys; django.setup(); print({loaded})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[True, False]"
