import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tendril.core.errors import Invalid
from worktrees.config import Config, parse
from worktrees.git import sources
from worktrees.git.names import is_branch_name

FULL = """
name = "acme/shop"
base = "main"
remote = "origin"
agent = "aider"
setup = '''
npm ci
npm run codegen'''
copy = [".env"]
env = ["DATABASE_URL"]
attempts = 2
land = "merge"
protect = ["migrations/**"]

[budget]
tokens = 20_000
usd = 2.5

[sandbox]
read = ["~/.aws"]

[gates.tests]
run = "pytest -q"
dir = "./api/"
paths = ["api/**"]

[gates.home-page]
suite = "visual"
serve = "npm run preview"
pages = ["/", "/cart"]

[profiles]
quick = ["tests"]

[agents.aider]
command = ["./aider.sh"]
"""


def test_every_key_is_read_and_survives_json():
    config = parse(FULL.encode())
    assert (config.copy_files, config.gates["tests"].dir, config.budget.usd) == ((".env",), "api", 2.5)
    assert Config.model_validate(config.model_dump(mode="json")) == config


@pytest.mark.parametrize("saved", ["\ufeff" + FULL, FULL.replace("\n", "\r\n"), f"\n\n{FULL}  \n\n", FULL.strip()])
def test_a_file_reads_the_same_however_it_was_saved(saved):
    assert parse(saved.encode()) == parse(FULL.encode())


@pytest.mark.parametrize(
    ("content", "named"),
    [
        ("atempts = 3", "atempts: unknown key"),
        ('copy_files = [".env"]', "copy_files: unknown key"),
        ('attempts = "3"', "attempts:"),
        ("attempts = true", "attempts:"),
        ("attempts = 0", "attempts:"),
        ('land = "push"', "land:"),
        ('base = "--all"', "base:"),
        ('copy = ".env"', "copy: should be a list"),
        ('copy = ["../.env"]', "copy.0:"),
        ('copy = ["/etc/passwd"]', "copy.0:"),
        ('copy = [".git/config"]', "copy.0:"),
        ('copy = ["."]', "copy.0:"),
        ('env = ["TENDRIL_ADMIN_TOKEN"]', "env.0:"),
        ('setup = "a\\u0000"', "setup:"),
        ('protect = ["!.tendril.toml"]', "protect.0: a change to .tendril.toml always needs a person"),
        ('unprotect = ["/.tendril.toml"]', "unprotect.0: a change to .tendril.toml always needs a person"),
        ('[review]\nclears = ["secrets"]', "review.clears.0"),
        ('protect = ["!"]', "protect.0: is not a valid"),
        ('gates.a = {run = "x", paths = ["[z-a]"]}', "gates.a.paths.0: is not a valid"),
        ("budget.usd = nan", "budget.usd:"),
        ("budget.seconds = inf", "budget.seconds:"),
        ('gates.a = "make"', "gates.a: should be a table"),
        ("[gates.a]", "gates.a: needs either"),
        ('gates.a = {run = "x", dir = "a/../.."}', "gates.a.dir:"),
        ('gates.a = {run = "x", junit = "/tmp/r.xml"}', "gates.a.junit:"),
        ('gates.a = {run = "x", junit = "reports/**.xml"}', "gates.a.junit: may use"),
        ('gates.a = {serve = "x"}', "gates.a: `serve` needs"),
        ('gates.a = {serve = "x", suite = "visual", pages = ["//elsewhere"]}', "gates.a.pages.0:"),
        ('gates.a.run = "x"\nprofiles.quick = ["b"]', "profiles.quick: there is no gate named 'b'"),
        ("profiles.standard = []", "profiles.standard: must name a gate"),
        ("profiles.strict = ['a']", "profiles.strict: is built in"),
        ("profiles.none = ['a']", "profiles.none: is built in"),
        ("agents.a.command = []", "agents.a.command:"),
        ("a = 1\nb = ", "line 2"),
        ("a = " + "[" * 5000, "nested too deeply"),
        ("#" * 300_000, "larger than"),
        ('name = "a"'.encode("utf-16"), "UTF-8"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_a_mistake_is_named(content, named):
    with pytest.raises(Invalid) as refusal:
        parse(content if isinstance(content, bytes) else content.encode() + b"\n")
    assert refusal.value.code == "BAD_CONFIG"
    assert named in refusal.value.detail


@given(st.integers(0, len(FULL)), st.integers(0, 9), st.binary(max_size=4))
def test_a_damaged_file_is_read_or_refused(position, length, noise):
    try:
        config = parse(FULL.encode()[:position] + noise + FULL.encode()[position + length :])
    except Invalid as error:
        assert error.code == "BAD_CONFIG"
    else:
        assert Config.model_validate_json(config.model_dump_json()) == config


@given(st.lists(st.sampled_from([*"aé-./@ ~^:?*[\\\n", ".lock", "HEAD", "@{", "ab", "a/"]), max_size=4).map("".join))
def test_branch_names_are_judged_as_git_judges_them(name):
    accepted = (
        subprocess.run(["git", "check-ref-format", "--branch", name], cwd="/", capture_output=True).returncode == 0
    )
    assert is_branch_name(name) == (accepted and name != "@")


@pytest.mark.parametrize(
    ("text", "location", "login"),
    [
        ("https://me:p%40ss@git.invalid/acme/shop.git/", "https://git.invalid/acme/shop.git", "me:p%40ss"),
        ("https://token@git.invalid:8443/acme/shop", "https://git.invalid:8443/acme/shop", "token"),
        ("ssh://git:unused@git.invalid/acme/shop.git", "ssh://git@git.invalid/acme/shop.git", ""),
        ("git@git.invalid:acme/shop.git", "git@git.invalid:acme/shop.git", ""),
        ("file:///srv/acme/shop.git", "file:///srv/acme/shop.git", ""),
    ],
)
def test_a_url_is_kept_apart_from_its_login(text, location, login):
    assert sources.parse(text) == (location, True, login)
    assert sources.name_in(location) == "acme/shop"


@pytest.mark.parametrize(
    "text",
    ["https://me:hunter2/x@git.invalid/a", "https://git.invalid/a?token=hunter2", "ftp://me:hunter2@a/b", "", "a\nb"],
)
def test_a_bad_url_is_refused_without_being_repeated(text):
    with pytest.raises(Invalid) as refusal:
        sources.parse(text)
    assert "hunter2" not in str(refusal.value)
