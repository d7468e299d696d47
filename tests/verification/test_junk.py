"""What a commit holds that should not land."""

import subprocess

import pytest

from verification.protection.junk import junk_in
from worktrees.git import large_files


@pytest.fixture
def junk_after(repo, clone, monkeypatch):
    monkeypatch.setattr(large_files, "MAX_BYTES", 1000)

    def junk_after(script, base="true"):
        commits = []
        for step in (f"mkdir src; echo 1 > src/app.py; echo 2 > src/café.py; {base}", script):
            subprocess.run(["sh", "-ec", step], cwd=repo.path, check=True)
            repo.git("add", "--all", "--force")
            repo.git("commit", "-m", "Work")
            commits.append(repo.head())
        return junk_in(clone, *commits)

    return junk_after


def test_leftovers_of_tools_are_junk(junk_after):
    names = ["a.py.orig", "src/a.rej", "A.BAK", "src/nohup.out", "a.py~", ".a.swp", "a_BASE_123.py", "core.4242"]
    names += [
        "pytest.log",
        "logs/server.log",
        "logs/server.log.1",
        "a.py.save",
        "a.py.bak_1",
        "a.py.orig.1",
        "a.bak.py",
    ]
    others = "core.py backup.py origin.md db.backup.ts a.log.py a.old_api.py fixtures/sample.log"
    assert junk_after(f"mkdir logs fixtures; touch {' '.join(names)} {others}").keys() == set(names)


@pytest.mark.parametrize(("folder", "expected"), [("deps", "deps/"), ("src", "src/six-1.dist-info/")])
def test_packages_that_pip_put_in_a_folder_are_junk(junk_after, folder, expected):
    script = f"mkdir -p {folder}/six-1.dist-info; touch {folder}/six.py {folder}/six-1.dist-info/RECORD"
    assert junk_after(script).keys() == {expected}


def test_links_that_lead_out_are_junk(junk_after):
    out = (
        "ln -s /etc/hosts a; ln -s ../../x src/b; ln -s .. src/up; ln -s src/up/.. c; ln -s no/../../x d; ln -s .git e"
    )
    inside = "ln -s ../README.md src/readme; ln -s built/later 'f\ng'; ln -s loop loop"
    assert junk_after(f"{inside}; {out}").keys() == {"a", "src/b", "c", "d", "e"}


def test_names_that_clash_are_junk(junk_after):
    found = junk_after("mkdir SRC; touch readme.md SRC/app.py SRC/b src/cafe\u0301.py New new")
    assert found.keys() == {"readme.md", "SRC", "src/cafe\u0301.py", "new"}
    assert "README.md" in found["readme.md"]


def test_a_large_file_is_junk(junk_after):
    assert junk_after("seq 1000 > dump.sql; seq 2000 > README.md").keys() == {"dump.sql", "README.md"}


@pytest.mark.parametrize(("folder", "expected"), [("env", {"env/"}), (".", {"pyvenv.cfg", "lib/site-packages/"})])
def test_a_virtual_environment_is_junk(junk_after, folder, expected):
    script = f"mkdir -p {folder}/lib/site-packages; cd {folder}; touch pyvenv.cfg lib/site-packages/a.bak"
    assert junk_after(script).keys() == expected


def test_a_second_copy_is_junk(junk_after):
    script = "git clone -q . tmp/copy; rm -rf tmp/copy/.git; echo 3 > tmp/copy/README.md"
    assert junk_after(script) == {"tmp/copy/": "is a second copy of the project"}


@pytest.mark.parametrize(
    "script",
    [
        "echo more | tee -a old.bak big readme.md; touch node_modules/b",
        "mkdir moved; mv old.bak big src README.md moved",
        "mv src SRC",
        "mkdir -p example/src; seq 3 | tee example/README.md example/src/app.py example/big example/src/café.py",
    ],
)
def test_what_the_base_has_is_not_junk(junk_after, script):
    base = "mkdir node_modules; touch node_modules/a old.bak readme.md; seq 1000 > big; ln -s /etc/hosts hosts"
    assert junk_after(script, base) == {}
