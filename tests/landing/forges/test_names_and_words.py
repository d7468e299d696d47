import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plans.forges import connecting, inert_text
from tendril.core.errors import Invalid
from tests.support.fake_github import TOKEN
from worktrees.git import forge_sites
from worktrees.models import Repository

KEYWORDS = ["close", "Closes", "closed", "fix", "FIXES", "fixed", "resolve", "resolves", "Resolved"]
KEYWORDS += ["closing", "fixing", "Implements", "reopens"]
REFERENCES = ["#1", "acme/shop#22", "GH-3", "!5", "issue #6", "https://example.test/acme/shop/issues/4"]
CLOSES = re.compile(rf"\b({'|'.join(KEYWORDS)}):?\s+({'|'.join(REFERENCES)})", re.IGNORECASE)
PIECES = [*KEYWORDS, *REFERENCES, " ", " ", ": ", "\n", "@bob", "_", "`", "é", "<!--", "[skip ci]", "/merge"]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_inert_text_reads_the_same_and_does_nothing(text):
    inert = inert_text.inert(text)
    assert inert.replace(inert_text.JOINER, "") == text
    assert not CLOSES.search(inert) and not re.search(r"(?<![A-Za-z0-9])@bob|<!--|\[skip ci]", inert)
    assert not re.search(r"^/merge(\s|$)", inert, re.MULTILINE)


def test_ordinary_text_is_left_alone():
    text = "Fix the parser, and mail bob@example.com about #3"
    assert inert_text.inert(text) == text


def test_nothing_in_a_pull_request_acts_or_leaks(team):
    text = f"Fixes #7 for @bob with {TOKEN}"
    pr = team.submit(title=text, description=f"{text}\n\n```\n<img src=x>\n$ touch note")
    message = team.origin.git("log", "-1", "--format=%B", pr.head)
    for written in (pr.title, pr.body, message):
        assert "[masked]" in written and not re.search(f"Fixes #7|@bob|{TOKEN}", written)
    assert re.search(r"^````text\n.*<img src=x>.*\n````$", pr.body, re.DOTALL | re.MULTILINE)


@pytest.fixture
def three_forges(settings):
    settings.TENDRIL_GITHUB_URL, settings.TENDRIL_GITHUB_TOKEN = "https://api.github.com", "hub"
    settings.TENDRIL_GITLAB_URL, settings.TENDRIL_GITLAB_TOKEN = "https://gitlab.com", "lab"
    settings.TENDRIL_GITEA_URL, settings.TENDRIL_GITEA_TOKEN = "https://code.example.test/gitea", "tea"


@pytest.mark.parametrize(
    ("url", "land", "found"),
    [
        ("https://github.com/acme/shop.git", "review", "GitHub acme/shop"),
        ("git@github.com:acme/shop.js.git", "review", "GitHub acme/shop.js"),
        ("ssh://git@ssh.github.com:443/acme/shop", "review", "GitHub acme/shop"),
        ("work-alias:acme/shop", "pr", "GitHub acme/shop"),
        ("file:///srv/git/shop.git", "pr", "GitHub own/name"),
        ("https://git.example.test/shop.git", "pr", "GitHub own/name"),
        ("https://git.example.test/acme/shop.git", "review", None),
        ("git@gitlab.com:acme/web/shop.git", "pr", "GitLab acme/web/shop"),
        ("https://gitlab.com/acme/web/shop", "review", "GitLab acme/web/shop"),
        ("https://gitlab.com/acme/../shop", "pr", "GitLab own/name"),
        ("https://code.example.test/gitea/acme/shop.git", "pr", "Gitea acme/shop"),
        ("ssh://git@Code.example.test:2222/acme/shop.git", "pr", "Gitea acme/shop"),
    ],
)
def test_the_remote_names_the_forge_and_the_repository(three_forges, url, land, found):
    repository = Repository(source=url, is_url=True, name="own/name", config={"land": land})
    if found:
        site, name = connecting.locate(repository)
        assert f"{site.title} {name}" == found
    else:
        with pytest.raises(Invalid, match="is not on"):
            connecting.locate(repository)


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
    assert forge_sites.login_for(url) == (f"x-access-token:{TOKEN}" if signed_in else "")


@pytest.mark.parametrize(
    ("url", "login"),
    [
        ("https://gitlab.com/a/b/c.git", "oauth2:lab"),
        ("https://code.example.test/gitea/a/b.git", "oauth2:tea"),
        ("https://code.example.test/other/a/b.git", ""),
        ("https://code.example.test:3000/gitea/a/b.git", ""),
        ("ssh://git@code.example.test/a/b.git", ""),
    ],
)
def test_each_forges_token_stays_at_its_address(three_forges, url, login):
    assert forge_sites.login_for(url) == login
