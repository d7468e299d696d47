"""From a one-line goal to merged tasks, with nothing but the terminal."""

import pytest

from tests.support.waiting import wait_for


def statuses(user):
    return {task["id"].rpartition(".")[2]: task["status"] for task in user.server.client.get("/tasks").json()["tasks"]}


@pytest.mark.slow
def test_a_goal_is_split_approved_and_merged_in_order(new_user):
    user = new_user('land = "merge"')
    slug = user.run("plans", "add", "Build a tower").stdout.strip()

    proposed = user.run("plans", "split", slug).stdout
    assert "b    a      Please write tower" in proposed
    assert statuses(user) == {}

    assert user.run("plans", "approve", slug).stdout == "Queued 2 tasks.\n"
    assert "queued already" in user.run("plans", "approve", slug, status=1).stderr  # or the work would be done twice
    assert "do its work now" in user.run("plans", "why", slug).stdout
    wait_for(lambda: statuses(user) == {"a": "merged", "b": "merged"}, 120)
    assert user.repo.show("main", "tower.txt") == "done"  # copied from what the first task had landed
    assert "writing base" in user.run("logs", f"{slug}.a").stdout


@pytest.mark.slow
def test_under_review_the_tasks_are_stacked_and_one_merge_lands_them(new_user):
    user = new_user()
    slug = user.run("plans", "add", "Build a tower").stdout.strip()
    user.run("plans", "split", slug)
    assert "2 tasks will wait for a person" in user.run("plans", "approve", slug).stdout

    wait_for(lambda: statuses(user) == {"a": "blocked", "b": "blocked"}, 120)
    assert "Land what it is built on" in user.run("tasks", "merge", f"{slug}.b", status=4).stdout
    assert "Merging please-write-base at" in user.run("tasks", "merge", f"{slug}.b", "--stack").stderr

    assert user.repo.show("main", "tower.txt") == "done"
    wait_for(lambda: statuses(user)["b"] == "merged")
    assert "is merged already" in user.run("tasks", "cancel", f"{slug}.b", status=1).stderr
