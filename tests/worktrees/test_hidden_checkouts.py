"""People's checkouts hold secrets that are in no commit. Commands get only what they need of them."""

import os
import sys
import venv
from pathlib import Path

import pytest

from tendril.core.processes import seatbelt
from tendril.core.processes.rules import Level
from tests.support.checkouts import sh
from tests.support.repos import Repo, make_repo
from worktrees.errors import SetupFailed
from worktrees.pool import needed_paths
from worktrees.repositories import registry


@pytest.fixture
def other(db, tmp_path):
    other = make_repo(tmp_path / "other", {".gitignore": ".env\n", "lib/tracked": "tracked"})
    other.write({".env": "canary", "lib/notes": "canary"})
    registry.register(other.path, "test")
    return other


def readable(checkout, *paths):
    return [path for path in paths if checkout.run(["cat", str(path)]).ok]


def put_program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


@pytest.mark.parametrize("purpose", ["agent", "gates"])
def test_untracked_files_and_git_directories_are_hidden(repo, other, borrow, tmp_path, purpose):
    repo.write({".env.local": "canary", "tendril.tar.gz": "canary"})
    other.git("worktree", "add", tmp_path / "first")
    other.git("worktree", "move", tmp_path / "first", tmp_path / "linked")
    (tmp_path / "linked/.env").write_text("canary")
    secrets = [repo.path / ".env.local", repo.path / "tendril.tar.gz", repo.path / ".git/config"]
    secrets += [other.path / ".env", other.path / "lib/notes", other.path / ".git/config", tmp_path / "linked/.env"]
    tracked = [other.path / "lib/tracked", tmp_path / "linked/lib/tracked"]
    with borrow(purpose=purpose) as checkout:
        assert readable(checkout, *secrets, *tracked) == tracked
        assert sh(checkout, "git show HEAD:README.md") == "A project."


@pytest.mark.parametrize("source", ["linked", "bare", "url"])
def test_however_a_repository_is_registered(db, borrow, tmp_path, source):
    main = make_repo(tmp_path / "my main")
    main.write({".env": "canary"})
    main.git("worktree", "add", tmp_path / "linked")
    main.git("clone", "--bare", main.path, tmp_path / "bare")
    registry.register(f"file://{main.path}" if source == "url" else tmp_path / source, "test")
    secrets = [tmp_path / "bare/config"] if source == "bare" else [main.path / ".env", main.path / ".git/config"]
    with borrow() as checkout:
        assert readable(checkout, *secrets) == []


def test_a_file_that_appears_during_a_command_is_hidden(other, borrow):
    with borrow() as checkout:

        def on_line(_stream, line):
            if line == "tracked":
                other.write({"lib/late": "canary"})

        script = f"cd {other.path}/lib; cat tracked; echo; until test -s late; do sleep 0.01; done; cat late"
        output = checkout.run(script, on_line=on_line, timeout=60).output
    assert "late: Permission denied" in output


def test_a_refusal_gives_the_line_that_allows_it(repo, other, borrow):
    line = f'read = ["{other.path}/.env"]'
    repo.commit({".tendril.toml": f'setup = "cat {other.path}/.env"'})
    with pytest.raises(SetupFailed) as refusal, borrow():
        pass
    assert line in refusal.value.detail
    repo.commit({".tendril.toml": f'setup = "cat {other.path}/.env"\n[sandbox]\n{line}'})
    with borrow() as checkout:
        assert readable(checkout, other.path / ".env", other.path / "lib/notes") == [other.path / ".env"]


def test_a_granted_checkout_keeps_its_git_directory_and_inner_checkouts_hidden(repo, other, borrow):
    inner = make_repo(other.path / "inner")
    inner.write({".env": "canary"})
    registry.register(inner.path, "test")
    repo.commit({".tendril.toml": f'[sandbox]\nread = ["{other.path}"]'})
    wanted = [other.path / ".env", inner.path / "README.md"]
    with borrow() as checkout:
        assert readable(checkout, *wanted, other.path / ".git/config", inner.path / ".env") == wanted


def test_objects_borrowed_from_another_repository_stay_readable(repo, other, borrow):
    (repo.path / ".git/objects/info/alternates").write_text(f"{other.path}/.git/objects\n")
    with borrow() as checkout:
        assert sh(checkout, f"git show {other.head()}:lib/tracked") == "tracked"


def test_a_script_runs_from_a_checkout_with_its_modules_and_environment(other, borrow):
    other.commit({"tools/helper.py": "word = 'tracked'"})
    venv.create(other.path / ".venv", symlinks=True)
    (next(other.path.glob(".venv/lib/*/site-packages")) / "installed.py").write_text("word = 'installed'")
    code = f"#!{other.path}/.venv/bin/python\nimport helper, installed; print(helper.word, installed.word)"
    script = put_program(other.path / "tools/agent.py", code)
    with borrow() as checkout:
        assert checkout.run([str(script)]).output == "tracked installed\n"
        output = checkout.run(f"A=1 {other.path}/.venv/bin/python -u {script}; cat {other.path}/.env").output
    assert output.startswith("tracked installed\ncat: ")


def test_a_prompt_opens_only_tracked_files(other, borrow):
    with borrow() as checkout:
        output = checkout.run(["xargs", "cat"], stdin=f"{other.path}/.env {other.path}/lib/tracked").output
    assert ("tracked" in output, "canary" in output) == (True, False)


def test_a_tracked_path_that_has_become_a_link_or_a_folder_opens_nothing(other, borrow):
    other.commit({"a/key": "", "b": "", "c": ""})
    other.write({"a/key": None, "b": None, "c": None, "private/key": "canary"})
    other.write({"b/key": "canary"})
    (other.path / "a").rmdir()
    (other.path / "a").symlink_to("private")
    (other.path / "c").symlink_to(".env")
    with borrow() as checkout:
        assert readable(checkout, *(other.path / name for name in ("a/key", "b/key", "c"))) == []


@pytest.fixture
def large(other, monkeypatch):
    """The other checkout has too many files to open them one by one."""
    monkeypatch.setattr(needed_paths, "MOST_FILES", 2)
    other.commit({"src/a/module": "module", "src/b/module": "module"})
    return other


def read_unnamed(checkout, path):
    """Neither the command nor the project holds the path."""
    (checkout.path / "path").write_text(str(path))
    return checkout.run('cat "$(cat path)"').ok


@pytest.mark.parametrize("purpose", ["agent", "gates"])
def test_tracked_files_of_a_small_checkout_are_readable_unasked(repo, other, borrow, purpose):
    with borrow(purpose=purpose) as checkout:
        assert read_unnamed(checkout, other.path / "lib/tracked")
        assert not read_unnamed(checkout, other.path / "lib/notes")
        assert not read_unnamed(checkout, repo.path / "README.md")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("install.sh", "cp -r {}/src ."),
        ("api/requirements-dev.txt", "-e {}"),
        ("package.json", '{{"dependencies": {{"other": "file:{}"}}}}'),
    ],
)
def test_a_large_checkout_is_opened_for_a_project_that_depends_on_it(repo, large, borrow, name, text):
    with borrow() as checkout:
        assert not read_unnamed(checkout, large.path / "src/a/module")
    repo.commit({name: text.format(large.path)})
    with borrow(purpose="gates") as checkout:
        assert read_unnamed(checkout, large.path / "src/a/module")


@pytest.mark.parametrize("purpose", ["agent", "gates"])
def test_a_grant_above_checkouts_opens_their_tracked_files(repo, large, borrow, tmp_path, purpose):
    repo.commit({".tendril.toml": f'[sandbox]\nread = ["{tmp_path}"]'})
    with borrow(purpose=purpose) as checkout:
        assert read_unnamed(checkout, large.path / "lib/tracked")
        assert not read_unnamed(checkout, large.path / ".env")
        assert read_unnamed(checkout, repo.path / "README.md") == (purpose == "agent")


def test_untracked_files_of_a_large_checkout_stay_hidden(large, borrow, monkeypatch):
    tracked = [large.path / name for name in (".gitignore", "lib/tracked", "src/a/module", "src/b/module")]
    with borrow() as checkout:
        assert readable(checkout, *tracked, large.path / ".env", large.path / "lib/notes") == tracked
        large.write({"src/a/.env": "canary", "src/b/new/key": "canary"})
        assert readable(checkout, *tracked, large.path / "src/a/.env", large.path / "src/b/new/key") == tracked


def test_an_untracked_link_does_not_lead_to_a_secret(other, borrow, tmp_path):
    outside = Repo(tmp_path / "outside")
    outside.write({"env": "canary", "deep": "canary", "vault/key": "canary", "style": "", "data/rows": ""})
    put_program(outside.path / "python", "")
    (other.path / "style").symlink_to(outside.path / "style")
    other.git("add", "style")
    links = {".env.local": "env", "lib/.env": "deep", "secrets": "vault", "python": "python", "data": "data"}
    for name, target in links.items():
        (other.path / name).symlink_to(outside.path / target)
    harmless = [other.path / name for name in ("style", "python", "data/rows")]
    secrets = [other.path / name for name in (".env.local", "lib/.env", "secrets/key")]
    with borrow() as checkout:
        assert readable(checkout, *harmless, *secrets, outside.path / "env") == harmless


@pytest.mark.parametrize("purpose", ["agent", "gates"])
def test_toolchains_in_a_checkout_work(repo, borrow, monkeypatch, purpose):
    put_program(repo.path / ".tools/bin/tool", '#!/bin/sh\ncat "$(dirname "$0")/../data"')
    repo.write({".tools/data": "data", ".venv/pyvenv.cfg": "", ".env.local": "canary"})
    monkeypatch.setenv("PATH", f"{repo.path}/.tools/bin:{repo.path}/bin:{os.environ['PATH']}")
    monkeypatch.setattr(sys, "prefix", str(repo.path / ".venv"))
    with borrow(purpose=purpose) as checkout:
        assert sh(checkout, "tool") == "data"
        assert readable(checkout, repo.path / ".env.local", repo.path / ".venv/pyvenv.cfg") == [
            repo.path / ".venv/pyvenv.cfg"
        ]


def test_a_checkout_at_home_keeps_toolchains_open_and_logins_hidden(db, own_home, borrow):
    make_repo(own_home.with_name("dotfiles"), {".netrc": "canary", ".local/bin/mine": ""}).path.replace(own_home)
    Repo(own_home).write({"notes": "canary", ".local/share/tool/data": "data", ".local/share/keyrings/a": "canary"})
    put_program(own_home / ".local/bin/tool", f"#!/bin/sh\ncat {own_home}/.local/share/tool/data")
    put_program(own_home / ".nvm/node", "#!/bin/sh\necho node")
    registry.register(own_home, "test")
    secrets = [own_home / name for name in ("notes", ".netrc", ".local/share/keyrings/a", ".git/config")]
    with borrow() as checkout:
        assert sh(checkout, "tool; ~/.nvm/node") == "datanode"
        assert readable(checkout, *secrets) == []


def test_the_seatbelt_profile_opens_single_files_after_hiding_their_checkout():
    assert seatbelt.profile({Path("/shop"): Level.HIDDEN}, ["/shop/tools/agent.py", "/shop/tools/lib/"]).splitlines()[
        4:-1
    ] == [
        '(deny file-read-data file-write* (subpath "/shop"))',
        '(allow file-read-data (literal "/shop/tools"))',
        '(allow file-read-data (literal "/shop/tools/agent.py"))',
        '(allow file-read-data (subpath "/shop/tools/lib"))',
    ]
