"""`make bench ARGS="replay PATH"`, on a small history of awkward commits."""

import pytest

from benchmarks import replay

CONFIG = 'protect = ["guarded"]\nbase = "elsewhere"\ngates.tests.run = "test ! -e broken"\n'


@pytest.mark.slow
def test_it_reports_on_every_commit_and_leaves_the_repository_alone(repo, capsys, monkeypatch):
    monkeypatch.setattr(replay.signal, "signal", lambda *_: None)
    repo.commit({"logo.png": bytes(range(256)), "latin.txt": b"caf\xe9\r\n"}, "Binary")
    repo.git("commit", "--allow-empty", "-m", "Empty")
    repo.git("switch", "-c", "side")
    repo.commit({"guarded": "1\n"})
    repo.git("switch", "main")
    repo.git("merge", "--no-ff", "side", "-m", "Merge")
    repo.commit({"logo.png": None}, "On top")
    repo.commit({"broken": ""}, "Red")
    repo.commit({"broken": None}, "Mended")
    repo.write({".tendril.toml": CONFIG})
    before = {path: path.read_bytes() for path in repo.path.rglob("*") if path.is_file()}

    replay.main([str(repo.path)])
    printed = capsys.readouterr().out
    rows = [line.split(" | ") for line in printed.splitlines() if line.startswith("| ")][2:]
    assert {row[0].split(" ", 2)[2]: row[1] for row in rows} == {
        "Binary": "landed",
        "Empty": "left out",
        "Merge": "verified; needs a person",
        "On top": "verified; lands after its parent",
        "Red": "not verified; red upstream",
        "Mended": "never started; green upstream",
    }
    assert "Verified by morning: 3 of those 4\n" in printed
    assert {path: path.read_bytes() for path in repo.path.rglob("*") if path.is_file()} == before


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [([], "the first commit"), (["--tip", "nowhere"], "cannot read nowhere"), (["--commits", "0"], "from 1 to")],
)
def test_it_refuses_what_it_cannot_replay(repo, capsys, arguments, cause):
    with pytest.raises(SystemExit):
        replay.main([str(repo.path), *arguments])
    assert cause in capsys.readouterr().err
