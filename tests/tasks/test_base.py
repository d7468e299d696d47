"""A task's `base` is the name of a branch, whichever way it comes in."""

import pytest
from django.urls import reverse

from tasks.models import Task


def test_it_is_null_until_set_and_survives_an_export(api, add):
    assert add("a")["base"] is None
    assert api.patch("/tasks/a", {"base": "release/1.x"}).json()["base"] == "release/1.x"
    saved = b"".join(api.get("/api/v1/tasks/export").streaming_content)
    api.delete("/tasks/a")
    api.generic("POST", "/api/v1/tasks/import", saved)
    assert api.get("/tasks/a").json()["base"] == "release/1.x"
    assert api.patch("/tasks/a", {"base": None}).json()["base"] is None


@pytest.mark.parametrize("base", ["", "-f", "a b", "a..b", "HEAD", "refs/heads/main", "a\0", "x" * 241, 1])
def test_what_cannot_name_a_branch_is_refused(api, base):
    reply = api.post("/tasks", {"title": "t", "status": "pending", "base": base})
    assert (reply.status_code, reply.json()["error"][:4]) == (400, "base")


def test_the_consoles_form_sets_it_and_the_page_shows_it(admin_client):
    page = admin_client.post(reverse("admin:tasks_task_add"), {"title": "t", "base": "release/1.x"}, follow=True)
    assert Task.objects.get().base == "release/1.x"
    assert "release/1.x" in page.text
