"""A decision that names a version is refused once the plan has another."""

import pytest

from plans import editing, lifecycle, shown
from plans.models import Annotation, Plan, Proposal


@pytest.fixture
def factory(make_factory):
    return make_factory()


def edit(factory, plan, **body):
    return factory.api.patch(f"/api/v1/plans/{plan['id']}", body)


def test_an_edit_does_not_erase_a_colleagues(factory):
    plan = factory.create(description="First")
    assert edit(factory, plan, description="Theirs", version=plan["version"]).status_code == 200

    refused = edit(factory, plan, description="Mine", version=plan["version"])

    assert (refused.status_code, refused.json()["code"]) == (409, "PLAN_CHANGED")
    assert "description" in refused.json()["detail"]
    assert factory.get(plan)["description"] == "Theirs"


@pytest.mark.parametrize("step", ["approve", "icebox", "draft", "split", "annotations"])
def test_each_step_checks_the_version(factory, step):
    plan = factory.create()
    newer = edit(factory, plan, title="Something else").json()

    assert factory.post(plan, step, {"version": plan["version"], "text": "x"}, status=409)["code"] == "PLAN_CHANGED"
    assert factory.get(plan)["version"] == newer["version"] and not Annotation.objects.exists()
    factory.post(plan, step, {"version": newer["version"], "text": "x"}, status=201 if step == "annotations" else 200)


def test_a_change_between_finding_the_plan_and_locking_it_is_seen(factory, monkeypatch):
    plan, find = factory.create(), lifecycle.find
    version_of = shown.of

    def edited_just_after(found):
        monkeypatch.setattr(shown, "of", version_of)
        editing.edit(find(plan["id"]), "colleague", title="Drop the orders table")
        return version_of(found)

    monkeypatch.setattr(shown, "of", edited_just_after)

    assert factory.post(plan, "approve", {"version": plan["version"]}, status=409)["code"] == "PLAN_CHANGED"
    assert factory.get(plan)["state"] == "Draft"


def test_approving_a_proposal_is_for_the_tasks_that_were_shown(factory):
    plan = factory.create()
    task = {"key": "a", "title": "One", "description": "", "acceptance_criteria": [], "depends_on": []}
    Proposal.objects.create(plan=Plan.objects.get(), tasks=[task])
    path = f"/api/v1/plans/{plan['id']}/proposal"
    assert factory.api.put(path, {"tasks": [task | {"title": "Two"}]}).status_code == 200

    assert factory.post(plan, "proposal/approve", {"version": plan["version"]}, status=409)["code"] == "PLAN_CHANGED"


def test_merge_and_reject_take_a_version_beside_their_own_fields(factory):
    plan = factory.run()
    rejected = factory.post(plan, "reject", {"version": plan["version"], "reason": "No"})

    factory.post(plan, "merge", {"version": plan["version"]}, status=409)
    assert factory.post(plan, "merge", {"version": rejected["version"]})["landing"] == "queued"


def test_a_version_that_is_no_text_is_refused(factory):
    assert "version" in factory.post(factory.create(), "approve", {"version": 7}, status=400)["detail"]
