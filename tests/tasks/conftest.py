import pytest


@pytest.fixture
def add(api):
    """Create a task as an admin, and return it as the reply shows it."""

    def add_task(task_id, **fields):
        reply = api.post("/tasks", {"id": task_id, "title": task_id, "status": "pending", "repo": "acme/shop"} | fields)
        assert reply.status_code == 201, reply.json()
        return reply.json()

    return add_task


@pytest.fixture
def ann(api_for):
    return api_for(agent_id="ann", repos=["acme/shop"])


@pytest.fixture
def bob(api_for):
    return api_for(agent_id="bob", repos=["acme/shop"])
