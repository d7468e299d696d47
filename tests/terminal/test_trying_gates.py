"""`init` and `doctor --gates` run the gates on the base, in the real sandbox, and say what to grant."""

import json
import shutil
import socket
import sys
from types import SimpleNamespace

import pytest

from tendril.cli import doctor_advice
from tests.support.needs import need
from tests.support.repos import make_repo
from tests.support.servers import environment, tendril
from tests.support.terminal import on_terminal
from worktrees import config
from worktrees.config import Config


@pytest.fixture
def make_project(tmp_path):
    need(shutil.which("make"), "make")
    return lambda script, files={}: make_repo(
        tmp_path / "shop", {"Makefile": "test:\n\tsh check.sh\n", "check.sh": script, **files}
    )


def tried(repo, tmp_path, **env):
    done = tendril("doctor", "--gates", "--json", home=tmp_path / "home", cwd=repo.path, env=env)
    assert done.stdout, done.stderr
    return {finding["check"]: finding for finding in json.loads(done.stdout)}


@pytest.mark.slow
def test_what_init_says_to_grant_makes_the_gate_pass(make_project, tmp_path):
    (shared := tmp_path / "shared").mkdir()
    (shared / "log").touch()
    script = f"echo a > {shared}/log; cat local.ini; : ${{SHOP_KEY:?must be set}}; test -s {shared}/log -a -f local.ini"
    repo = make_project(script, {".gitignore": "local.ini\n"})
    repo.write({"local.ini": "a"})

    done = tendril("init", home=tmp_path / "home", cwd=repo.path, env={"SHOP_KEY": "1"})

    grants = ['env = ["SHOP_KEY"]', 'copy = ["local.ini"]', f'write = ["{shared}/log"]']
    assert done.returncode == 0, done.stderr
    assert all(grant in done.stdout for grant in grants), done.stdout
    assert len(repo.git("worktree", "list").splitlines()) == 1
    assert not (tmp_path / "home/tendril.sqlite3").exists()

    path = repo.path / ".tendril.toml"
    path.write_text("\n".join([*grants[:2], f"sandbox.{grants[2]}", path.read_text()]))
    found = tried(repo, tmp_path, SHOP_KEY="1")
    assert (found["gate tests"]["status"], found["gates"]["fix"]) == ("ok", "Commit it.")


@pytest.mark.slow
def test_the_trial_sees_neither_the_users_files_nor_the_grants_of_another_branch(make_project, tmp_path):
    repo = make_project(f"cat {tmp_path}/shop/private", {".tendril.toml": ""})
    repo.git("checkout", "-b", "theirs")
    repo.write({"private": "a", ".tendril.toml": f"sandbox.read = ['{repo.path}']"})
    repo.git("add", ".tendril.toml")
    repo.git("commit", "-m", "Grant")

    assert "The sandbox hides" in tried(repo, tmp_path)["gate tests"]["fix"]


@pytest.mark.slow
def test_a_refused_host_is_named_with_its_line_of_config(make_project, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        script = f"import socket; socket.create_connection(('127.0.0.1', {port}))"
        repo = make_project(f'{sys._base_executable} -c "{script}"')
        found = tried(repo, tmp_path)

    assert found["gate tests"]["status"] == "fail"
    assert f'hosts = ["localhost:{port}"]' in found["hosts"]["fix"]


@pytest.mark.slow
def test_what_the_gates_leave_is_named_unless_it_is_ignored(make_project, tmp_path):
    script = "mkdir -p out/deep target; touch out/deep/a out/b src/a.o shop.log .coverage target/CACHEDIR.TAG"
    repo = make_project(script, {"src/a.c": "", ".gitignore": "*.log\n"})

    assert tried(repo, tmp_path)["ignore"]["fix"] == "Add to .gitignore: /out/ /src/a.o"


@pytest.mark.slow
def test_a_failed_set_up_names_the_missing_program(make_project, tmp_path):
    found = tried(make_project("true", {".tendril.toml": "setup = 'frobnicate'"}), tmp_path)

    assert found["setup"]["status"] == "fail"
    assert "Install frobnicate" in found["setup"]["fix"]


@pytest.mark.slow
def test_init_names_the_hooks_and_offers_their_checks(make_project, tmp_path):
    repo = make_project("true", {".husky/pre-commit": "echo mended >> check.sh\n"})
    (repo.path / ".git/hooks").mkdir(exist_ok=True)
    (repo.path / ".git/hooks/pre-push").touch(0o755)

    on_terminal(["init", "--no-try"], environment(tmp_path / "home"), repo.path, typed="review\nyes\n")

    assert config.parse((repo.path / ".tendril.toml").read_bytes()).gates["husky"].suite == "lint"
    found = tried(repo, tmp_path)
    assert ".husky/pre-commit, .git/hooks/pre-push" in found["hooks"]["detail"]
    assert (found["gate tests"]["status"], found["gate husky"]["status"]) == ("ok", "fail")


@pytest.mark.parametrize(
    ("said", "words"),
    [
        ("make: cc: No such file or directory", "Install cc "),
        ("/usr/bin/env: 'ruby': No such file or directory", "Install ruby "),
        ('cgo: exec: "gcc": executable file not found in $PATH', "Install gcc "),
        ("E   ModuleNotFoundError: No module named 'yaml'", "Python module yaml"),
        ("a.c:1:10: fatal error: zlib.h: No such file or directory", "has zlib.h"),
        ("npm warn EBADENGINE   required: { node: '>=22.12.0' },", "Node that matches >=22.12.0"),
        ("  up@1.17.0 could not be checked against minimumReleaseAge (version not present in", "no up@1.17.0 for"),
        ("npm error notarget No matching version found for @a/b@1.2.3.", "no @a/b@1.2.3 for"),
        ("npm error 404  'left@1.0.0' is not in this registry.", "no left@1.0.0 for"),
        ("ERR_PNPM_FETCH_404  GET http://index.test/a/-/a-1.2.3.tgz: Not Found - 404", "no a-1.2.3 for"),
        ("ERROR: No matching distribution found for six==9.9", "no six==9.9 for"),
        ("Because there is no version of six==9.9 and you require six==9.9", "no six==9.9 for"),
        ("KeyError: 'SHOP_URL'", 'env = ["OLD", "SHOP_URL"]'),
        ("ok\n[tendril] About 9 bytes of output are left out here.\nfailed\n", None),
        ("failed\n[tendril] The sandbox hides /a.\n", "The sandbox hides /a."),
        ("assert MAX_SIZE is not set, in ../../a.txt or /etc/a.conf", None),
    ],
)
def test_advice_names_what_is_lacking(tmp_path, said, words):
    clone = SimpleNamespace(path=tmp_path, files=lambda commit: [])
    advice = doctor_advice.for_output(said, clone, SimpleNamespace(commit="", config=Config(env=("OLD",))))
    assert [words in sentence for sentence in advice] == ([True] if words else [])
