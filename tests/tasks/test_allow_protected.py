"""`allowProtected` is a person's consent, so only an admin gives it."""

import pytest
from django.urls import reverse

from tasks.models import Task

NEW = {"id": "b", "title": "b", "status": "pending", "allowProtected": ["tests/"]}


def test_an_agent_can_neither_give_nor_widen_it(ann, add):
    add("a", assignee="ann", allowProtected=["tests/"])
    refused = [
        ann.post("/tasks", NEW),
        ann.post("/tasks/bulk", [NEW]),
        ann.patch("/tasks/a", {"allowProtected": ["*"]}),
    ]
    assert [reply.status_code for reply in refused] == [403] * 3
    assert ann.patch("/tasks/a", {"allowProtected": ["tests/"], "note": "As it was"}).status_code == 200
    assert list(Task.objects.values_list("allow_protected", flat=True)) == [["tests/"]]


def test_it_survives_an_export(api):
    api.post("/tasks/bulk", [NEW])
    saved = b"".join(api.get("/api/v1/tasks/export").streaming_content)
    api.delete("/tasks/b")
    api.generic("POST", "/api/v1/tasks/import", saved)
    assert api.get("/tasks/b").json()["allowProtected"] == ["tests/"]
    assert api.patch("/tasks/b", {"allowProtected": None}).json()["allowProtected"] is None


@pytest.mark.parametrize("patterns", ["tests/", [""], ["!"], ["a\0"], [1], [".tendril.toml"]])
def test_a_pattern_that_could_not_take_effect_is_refused(api, patterns):
    reply = api.post("/tasks", NEW | {"allowProtected": patterns})
    assert reply.status_code == 400 and b"allowProtected" in reply.content


def test_the_consoles_form_sets_it_and_the_page_shows_it(admin_client):
    fields = {"id": "c", "title": "c", "allow_protected": "tests/\r\ntox.ini\r\n"}
    page = admin_client.post(reverse("admin:tasks_task_add"), fields, follow=True)
    assert Task.objects.get().allow_protected == ["tests/", "tox.ini"]
    assert "tests/, tox.ini" in page.text
