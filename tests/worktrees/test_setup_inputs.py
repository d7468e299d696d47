"""`setup` runs again when what it read has changed, and for nothing else."""

import json

import pytest

from tests.support.checkouts import sh
from worktrees import disk
from worktrees.pool import allocation, preparing, read_watch

FILES = {"schema.json": "1", "other.json": "2", "protos/a": "a", "protos/old/b": "b", "src/app.js": "", "x.lock": ""}


@pytest.fixture
def made(borrow):
    """What `setup` has put in the file `out`, and whether it ran for this borrower."""

    def made():
        lines = []
        with borrow(purpose="gates", log=lines.append) as checkout:
            return sh(checkout, "cat out").split(), any(line.startswith("Setting up") for line in lines)

    return made


def use_script(repo, script):
    repo.commit({".tendril.toml": 'setup = "sh tools/install > out"', "tools/install": script, **FILES})


@pytest.mark.parametrize(
    ("script", "change", "expected"),
    [
        ("cat schema.*", {"schema.json": "broken"}, ["broken"]),
        ("cat protos/*/*", {"protos/old/b": "c"}, ["c"]),
        ("cd protos; ls", {"protos/c": ""}, ["a", "c", "old"]),
        ("cd protos; ls", {"protos/a": None}, ["old"]),
        ("cd protos; ls", {"protos/new/deep/c": ""}, ["a", "new", "old"]),
        ("cd protos; ls", {"protos/old/b": None}, ["a"]),
        ("git ls-files src", {"src/new.js": ""}, ["src/app.js", "src/new.js"]),
        ("test -f local.json && echo found; true", {"local.json": ""}, ["found"]),
        ('test -f "$(dirname $0)/extra" && echo found; true', {"tools/extra": ""}, ["found"]),
        ("test -d src || echo gone", {"src/app.js": None}, ["gone"]),
        ("git show HEAD:schema.json", {"schema.json": "3"}, ["3"]),
        ("cd protos; git cat-file -p HEAD:./a", {"protos/a": "3"}, ["3"]),
        ("echo HEAD:schema.json | git cat-file --batch=", {"schema.json": "3"}, ["3"]),
        ("git archive HEAD schema.json | tar xO", {"schema.json": "3"}, ["3"]),
        ("git -c alias.get=show get :schema.json", {"schema.json": "3"}, ["3"]),
        ("git grep -h --cached . schema.json", {"schema.json": "3"}, ["3"]),
        ("git ls-tree --name-only HEAD src/", {"src/new.js": ""}, ["src/app.js", "src/new.js"]),
        ('git clone -q . "$TMPDIR/copy"; cat "$TMPDIR/copy/schema.json"', {"schema.json": "3"}, ["3"]),
        ("echo junk > $GIT_TRACE2_EVENT", {"schema.json": "3"}, []),
        ("ln -s schema.json link; cat link", {"schema.json": "3"}, ["3"]),
    ],
)
def test_it_runs_again_for_what_it_read_listed_or_looked_for(repo, made, script, change, expected):
    use_script(repo, script)
    made()
    repo.commit(change)
    assert made() == (expected, True)


@pytest.mark.parametrize(
    ("script", "change"),
    [
        ("cat schema.json", {"other.json": "3", "x.lock": "unread", "new.js": "", "protos/a": None}),
        ("ls protos", {"protos/a": "edited", "protos/old/c": "", "src/new.js": ""}),
        ("git status --short; git describe --always --dirty; git diff", {"src/app.js": "edited"}),
        ("git rev-parse HEAD; git ls-files; git config core.hooksPath .husky; git --version", {"schema.json": "3"}),
        ("git log -1 --format=%cI; git show -s --format=%h HEAD; git submodule update --init", {"schema.json": "3"}),
        ('git archive --prefix "$(pwd -P)/" HEAD | tar tP', {"schema.json": "3"}),
        ("git show HEAD:schema.json; git cat-file blob HEAD:x.lock", {"other.json": "3"}),
        ('cd "$TMPDIR"; git init -q; git commit -qm A --allow-empty; git show', {"schema.json": "3"}),
    ],
)
def test_it_stays_warm_otherwise(repo, made, script, change):
    use_script(repo, script)
    output, _ = made()
    repo.commit(change)
    assert made() == (output, False)


def test_it_follows_a_link_and_where_that_leads(repo, made):
    def link_to(target):
        disk.remove(repo.path / "current")
        (repo.path / "current").symlink_to(target)
        repo.git("add", "current")
        repo.git("commit", "-m", "Link")

    use_script(repo, "cat current; true")
    link_to("schema.json")
    made()
    repo.commit({"schema.json": "3"})
    assert made() == (["3"], True)
    link_to("later.json")
    assert made() == ([], True)
    repo.commit({"later.json": "4"})
    assert made() == (["4"], True)


def test_what_it_read_is_as_new_the_next_time(repo, made):
    """Tools cache by a file's time, as uv does."""
    use_script(repo, "cat schema.json other.json > /dev/null; date -r other.json +%s.%N")
    first, _ = made()
    repo.commit({"schema.json": "3"})
    assert made()[0] != first


def test_with_no_way_to_watch_it_runs_for_every_change(repo, made, monkeypatch):
    monkeypatch.setattr(read_watch, "IN_OPEN", 0)
    monkeypatch.setattr(read_watch, "IN_ACCESS", 0)  # the kernel refuses such a watch, as it does one too many
    use_script(repo, "cat schema.json")
    assert [made(), made()] == [(["1"], True), (["1"], False)]
    repo.commit({"schema.json": "3"})
    assert made() == (["3"], True)


def test_a_checkout_from_before_reads_were_watched_is_set_up_again(repo, clone, made):
    use_script(repo, "cat schema.json")
    made()
    allocation.settle()
    pooled, config = allocation.numbered(clone, "gates", 1), clone.base().config
    state = json.loads((pooled.folder / "state.json").read_text())
    given = config.variables(), config.copy_files, preparing.copies.digest(clone, config)
    state["setup"] |= {"key": disk.short_hash(config.setup, given, config.sandbox), "inputs": ["tools/install"]}
    (pooled.folder / "state.json").write_text(json.dumps(state))
    pooled.inputs_record.unlink()
    (pooled.path / "out").write_text("stale")
    assert [made(), made()] == [(["1"], True), (["1"], False)]


@pytest.mark.parametrize(
    ("editable", "more", "added", "runs"),
    [
        (True, "", "src/new.py", False),
        (True, "", "src/__init__.py", True),
        (True, "", "src/package/new.py", True),
        (True, "", "new.py", True),
        (True, "cat src/*", "src/new.py", True),
        (True, "ls src > registry", "src/new.py", True),
        (False, "", "src/new.py", True),
    ],
)
def test_an_editable_install_stays_warm_for_a_new_module(repo, borrow, editable, more, added, runs):
    """The script stands in for pip, and leaves what it would."""
    info, origin = ".venv/lib/python3/site-packages/shop.dist-info", json.dumps({"dir_info": {"editable": editable}})
    script = f"ls . src; mkdir -p {info}; touch .venv/pyvenv.cfg; echo '{origin}' > {info}/direct_url.json; {more}"
    repo.commit({".tendril.toml": 'setup = "sh tools/install"', "tools/install": script, **FILES})
    with borrow(purpose="gates"):
        pass
    repo.commit({added: ""})
    lines = []
    with borrow(purpose="gates", log=lines.append):
        assert bool(lines) == runs
