"""No branch moves while the user is halfway through a git command on it."""

import subprocess

import pytest

from tests.support.repos import IDENTITY, Repo
from worktrees.errors import EditsInTheWay

COMMANDS = {
    "am": ("git format-patch -1 --stdout side~ | git am", "git am --abort"),
    "am, resolved": ("git format-patch -1 --stdout side~ | git am -3; git checkout HEAD file", "git am --abort"),
    "merge": ("git merge side", "git merge --abort"),
    "cherry-pick": ("git cherry-pick side~", "git cherry-pick --abort"),
    "cherry-pick, between two": ("git cherry-pick side~ side; git commit -am Mended", "git cherry-pick --quit"),
    "revert": ("git revert --no-edit side~", "git revert --abort"),
    "rebase": ("git rebase side", "git rebase --abort"),
    "rebase, of patches": ("git rebase --apply side", "git rebase --abort"),
    "rebase, of a branch on top": ("git switch -c top; git rebase --update-refs side", "git rebase --abort"),
    "bisect": ("git bisect start", "git bisect reset"),
    "bisect, detached": ("git bisect start main main~2", "git bisect reset"),
}


def shell(repo, script):
    subprocess.run(["sh", "-c", f'git() {{ command git {" ".join(IDENTITY)} "$@"; }}; {script}'], cwd=repo.path)


@pytest.mark.parametrize("is_linked", [False, True], ids=["checkout", "linked"])
@pytest.mark.parametrize("case", COMMANDS)
def test_the_branch_waits_and_moves_afterwards(repo, clone, tmp_path, case, is_linked):
    repo.commit({"file": "start\n"})
    repo.git("switch", "-c", "side")
    repo.commit({"file": "theirs\n"})
    repo.commit({"more": ""})
    if is_linked:
        repo.git("worktree", "add", tmp_path / "linked", "main")
        repo = Repo(tmp_path / "linked")
    repo.git("switch", "main")
    repo.commit({"file": "ours\n"})
    begin, end = COMMANDS[case]
    shell(repo, begin)
    old = repo.head("main")
    new = clone.commit_tree(clone.tree(old), [old], "Land")
    with pytest.raises(EditsInTheWay, match=f"{repo.path} .* in the middle of a git {case.partition(',')[0]}"):
        clone.move_branch("main", new, old)
    shell(repo, end)
    clone.move_branch("main", new, old)
    assert repo.head("main") == new


def test_a_command_on_another_branch_holds_nothing(repo, clone):
    old = repo.head()
    repo.git("switch", "-c", "side")
    repo.git("bisect", "start")
    new = clone.commit_tree(clone.tree(old), [old], "Land")
    clone.move_branch("main", new, old)
    assert repo.head("main") == new
