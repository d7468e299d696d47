"""Merges follow the attributes of the base, whatever is checked out."""

import pytest

from worktrees.repositories import clones, registry

pytestmark = pytest.mark.django_db


def two_sides(repo, files):
    repo.commit({"docs/news": "start\n", **files})
    sides = []
    for side in ("left", "right"):
        repo.git("switch", "-c", side, "main")
        sides.append(repo.commit({"docs/news": f"start\n{side}\n"}))
    repo.git("switch", "main")
    return sides


def merge(source, sides):
    clone = clones.open_clone(registry.register(source, "test"))
    merged = clone.merge_trees(*sides)
    return merged.conflicts, clone.read(merged.tree, "docs/news")


@pytest.mark.parametrize("file", [".gitattributes", "docs/.gitattributes"])
@pytest.mark.parametrize("shape", ["url", "bare", "another branch"])
def test_the_bases_attributes_apply(repo, tmp_path, shape, file):
    sides = two_sides(repo, {file: "news merge=union\n"})
    repo.git("clone", "--bare", ".", tmp_path / "bare.git")
    repo.git("switch", "-c", "feature")
    repo.commit({file: None})
    source = {"url": f"file://{tmp_path}/bare.git", "bare": tmp_path / "bare.git"}.get(shape, repo.path)
    assert merge(source, sides) == ([], b"start\nleft\nright\n")


def test_attributes_that_only_the_checkout_has_do_not(repo):
    sides = two_sides(repo, {})
    repo.git("switch", "-c", "feature")
    repo.commit({".gitattributes": "news merge=union\n"})
    assert merge(repo.path, sides)[0] == ["docs/news"]


def test_a_driver_may_be_a_script_in_the_checkout(repo):
    sides = two_sides(repo, {".gitattributes": "news merge=theirs\n", "take.sh": 'cp "$2" "$1"'})
    repo.git("config", "merge.theirs.driver", 'sh take.sh %A "%B"')
    assert merge(repo.path, sides) == ([], b"start\nright\n")
