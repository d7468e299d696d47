"""How many statements the task store's busiest calls run, however many tasks there are.

A write's budget includes the two that open and close its transaction, and any lock that PostgreSQL needs.
"""

import pytest

NEW = {"title": "t", "status": "pending", "repo": "acme/shop"}


@pytest.mark.parametrize(
    ("method", "path", "body", "budget"),
    [
        ("get", "/tasks/free", None, 2),
        ("get", "/tasks", None, 4),
        ("get", "/tasks?ready=true", None, 2),
        ("post", "/tasks", NEW, 7),
        ("post", "/tasks/bulk", [NEW] * 20, 7),
        ("patch", "/tasks/held", {"title": "Renamed"}, 6),
        ("post", "/tasks/free/claim", None, 6),
        ("post", "/tasks/claim-next", None, 7),
        ("post", "/tasks/held/heartbeat", None, 5),
        ("post", "/tasks/held/complete", None, 7),
    ],
)
def test_a_call_keeps_to_its_budget(method, path, body, budget, add, ann, django_assert_max_num_queries):
    add("held")
    add("free")
    for number in range(10):
        add(f"later-{number}", dependencies=["held", "free"])
    assert ann.post("/tasks/held/claim").status_code == 200

    with django_assert_max_num_queries(budget):
        reply = getattr(ann, method)(path, body)
    assert reply.status_code in (200, 201), reply.content
