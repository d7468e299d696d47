"""Conflict markers are found in git's own files, and nothing is cleared on the strength of text that was cut."""

import pytest

from verification import protection
from verification.protection import markers, touched
from worktrees.git import history

GATE = "[gates.tests]\nrun = 'true'"


def conflict(size=7, end="\n"):
    return end.join([f"{'<' * size} ours", "1", "=" * size, "2", f"{'>' * size} theirs", ""])


def marked(project, files):
    return markers.added(project.clone, project.repo.head(), project.change(files))


def test_markers_are_found_wherever_they_are(gated_repo):
    attributes = "hidden -diff\nopaque binary\nwide conflict-marker-size=32\nnarrow conflict-marker-size=3\n"
    project = gated_repo(GATE, {".gitattributes": attributes, "sample": conflict()})
    files = {
        "a-large": "line of text\n" * 500_000 + conflict(),
        "crlf": conflict(end="\r\n"),
        "hidden": conflict(),
        "opaque": conflict(),
        "wide": conflict(32),
        "narrow": conflict(3),
        "lone-start": "<<<<<<< HEAD\n",
        "lone-middle": "||||||| base\n",
        "lone-end": "text\r\n>>>>>>>\r\n",
        "odd *\nname": conflict(),
        "sample": conflict().replace("ours", "HEAD"),
    }
    assert marked(project, files) == sorted(files)


def test_a_size_that_the_change_itself_sets_or_drops_counts(gated_repo):
    project = gated_repo(GATE, {".gitattributes": "old conflict-marker-size=9\n"})
    attributes = {
        ".gitattributes": "",
        "docs/.gitattributes": "new conflict-marker-size=12\nodd conflict-marker-size=x",
    }
    files = {"old": conflict(9), "docs/new": conflict(12), "docs/odd": conflict(12)}
    assert marked(project, attributes | files) == ["docs/new", "old"]


def test_look_alikes_and_the_bases_own_samples_are_free(gated_repo):
    base = {"kept": conflict(), "moved": conflict(), ".gitattributes": "narrow conflict-marker-size=3\n"}
    files = {
        "kept": conflict(end="\r\n") + "more\n",
        "moved": None,
        "new-place": conflict(),
        "guide.rst": "Heading\n=======\n>>> 1 + 1\n>>>>>>>>>>>>\n <<<<<<< quoted\n",
        "table.md": "|||||||\n|-|-|-|-|-|-|\n||||||| \r\n||||||| total |\r\n",
        "image": "\0\n" + conflict(),
    }
    assert marked(gated_repo(GATE, base), files) == []


def test_markers_are_a_doubt_with_or_without_gates(gated_repo):
    project = gated_repo(GATE)
    commit = project.change({"notes": conflict()})
    for report in (project.verify(commit), None):
        doubts = protection.doubts(project.clone, project.clone.base(), commit, report)
        assert doubts == ["It adds lines that look like conflict markers to notes."]


@pytest.mark.parametrize(
    ("path", "before", "after"),
    [
        ("pyproject.toml", "", "[tool.pytest.ini_options]\naddopts = '-k nothing'\n"),
        ("src/lib.rs", "#[cfg(test)]\nmod tests { assert!(a) }\n", "#[cfg(test)]\nmod tests { }\n"),
    ],
)
def test_a_change_beyond_what_is_read_of_a_file_is_protected(gated_repo, monkeypatch, path, before, after):
    padding = "\n" * 2000
    project = gated_repo(GATE, {path: padding + before})
    for module in (history, protection, touched):
        monkeypatch.setattr(module, "MAX_FILE_BYTES", 1000)
    assert project.protected({path: padding + after}) == [path]
