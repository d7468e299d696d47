"""A queue of tasks for a night of provider trouble, and what the morning must show."""

from tests.support.waiting import wait_for

# Each task adds a file. This gate passes on the base, and fails work that was cut short.
GATE = "for file in done-*; do test ! -e $file || grep -qx finished $file || exit 1; done"
WORK = "echo finished > done-$TENDRIL_PLAN_ID"


def tasks(count):
    return [{"id": f"N-{n}", "title": f"Task {n}", "status": "pending", "assignee": "tendril"} for n in range(count)]


def wait_for_morning(client, seconds):
    """Until no task can go on by itself."""

    def is_over():
        statuses = {task["status"] for task in client.get("/tasks", params={"limit": 200}).json()["tasks"]}
        return not statuses & {"pending", "in_progress"}

    wait_for(is_over, seconds)


def check_morning(client, repo, count):
    """Return the plans."""
    plans = client.get("/api/v1/plans").json()
    assert [(plan["standing"], plan["failure"], plan["attempts"]) for plan in plans] == [("merged", None, 1)] * count
    assert all(plan["verification"]["success"] for plan in plans)
    assert {repo.show("main", f"done-{plan['id']}") for plan in plans} == {"finished"}
    assert client.get("/api/v1/digest").json()["waiting"] == []
    return plans
