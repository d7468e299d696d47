import subprocess

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from plans.models import Plan
from tests.support.repos import make_repo
from worktrees.repositories import registry

PLANS = "/api/v1/plans"


@pytest.fixture
def factory(make_factory):
    return make_factory()


def test_a_plan_is_found_by_ulid_or_slug(factory):
    first, second = factory.create("Add a cart!"), factory.create("Add a cart!")

    assert (first["slug"], first["state"], first["repo"]) == ("add-a-cart", "Draft", "local/shop")
    for plan in (first, second):
        for reference in (plan["id"], plan["id"].lower(), plan["slug"]):
            assert factory.api.get(f"{PLANS}/{reference}").json()["id"] == plan["id"]
    assert factory.api.get(f"{PLANS}/absent").json()["code"] == "PLAN_NOT_FOUND"


def test_a_slug_keeps_the_parts_of_a_path_apart(factory):
    assert factory.create("Fix shop/cart.py")["slug"] == "fix-shop-cart-py"


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1).filter(str.strip))
def test_any_title_gives_a_valid_branch_of_its_own(factory, title):
    plan = factory.create(title)

    assert plan["branch"].startswith("tendril/")
    assert subprocess.run(["git", "check-ref-format", "--branch", plan["branch"]], capture_output=True).returncode == 0
    assert Plan.objects.filter(branch=plan["branch"]).count() == 1
    assert factory.api.get(f"{PLANS}/{plan['slug']}").json()["id"] == plan["id"]


def test_lists_filter_and_page_newest_first(factory, django_assert_max_num_queries):
    plans = [factory.create(f"Plan {number}") for number in range(5)]
    factory.post(plans[1], "approve")

    def titles(query):
        return [plan["title"] for plan in factory.api.get(f"{PLANS}?{query}").json()]

    with django_assert_max_num_queries(5):
        assert titles("limit=3&offset=1") == ["Plan 3", "Plan 2", "Plan 1"]
    assert titles("status=Approved") == ["Plan 1"]
    assert [factory.api.get(f"{PLANS}?{bad}").status_code for bad in ("status=x", "limit=0", "offset=-1")] == [400] * 3


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({}, "title"),
        ({"title": " "}, "title"),
        ({"title": 5}, "title"),
        ({"title": "x" * 501}, "title"),
        ({"title": "a\0b"}, "title"),
        ({"title": "x", "description": None}, "description"),
        ({"title": "x", "agent": "hal"}, "hal"),
        ({"title": "x", "repo": "acme/other"}, "acme/other"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(factory, body, named):
    reply = factory.api.post(PLANS, body)

    assert reply.status_code == 400 and named in reply.json()["detail"] and reply.json()["hint"]
    assert not Plan.objects.exists()


def test_repo_is_needed_only_among_several(factory, tmp_path):
    registry.register(make_repo(tmp_path / "blog").path, "test")

    assert factory.api.post(PLANS, {"title": "x"}).json()["code"] == "REPOSITORY_REQUIRED"
    assert factory.create(repo="local/blog")["repo"] == "local/blog"


def test_only_an_approved_plan_runs_and_only_once(factory):
    plan = factory.create()
    assert factory.post(plan, "run", status=400)["code"] == "PLAN_NOT_APPROVED"
    assert factory.post(plan, "cancel", status=400)["code"] == "PLAN_NOT_RUNNING"
    assert factory.post(plan, "icebox")["state"] == "Icebox"
    assert factory.post(plan, "run", status=400)["code"] == "PLAN_NOT_APPROVED"
    factory.post(plan, "approve")
    factory.post(plan, "run")

    for step in ("run", "icebox", "approve", "draft"):
        assert factory.post(plan, step, status=400)["code"] == "PLAN_ALREADY_RUNNING"
    assert factory.api.delete(f"{PLANS}/{plan['id']}").json()["code"] == "PLAN_ALREADY_RUNNING"
    assert factory.api.patch(f"{PLANS}/{plan['id']}", {"title": "x"}).json()["code"] == "PLAN_ALREADY_RUNNING"


@pytest.mark.parametrize(
    ("config", "profile", "code"),
    [
        ({"gate": None}, "standard", "NO_GATES"),
        ({}, "lenient", "UNKNOWN_PROFILE"),
        ({"top": "atempts = 2"}, "standard", "BAD_CONFIG"),
    ],
)
def test_a_run_that_cannot_succeed_is_refused(factory, config, profile, code):
    plan = factory.post(factory.create(), "approve")
    factory.configure("true", **config)

    assert factory.post(plan, "run", {"verification_profile": profile}, status=400)["code"] == code
    assert factory.get(plan)["state"] == "Approved"
    assert factory.repo.git("branch", "--list", "tendril/*") == ""


def test_a_new_text_needs_a_new_approval_and_the_old_one_stays_visible(factory):
    plan = factory.post(factory.create(description="Old"), "approve")

    def edit(**fields):
        return factory.api.patch(f"{PLANS}/{plan['id']}", fields).json()

    assert edit(description="Old", agent="codex")["state"] == "Approved"
    assert edit(description="New")["state"] == "Draft"
    assert [revision["description"] for revision in factory.get(plan, "/revisions")] == ["Old"]


def test_deleting_a_plan_keeps_its_branch(factory):
    plan = factory.run()

    assert factory.api.delete(f"{PLANS}/{plan['id']}").status_code == 204
    assert factory.get(plan)["code"] == "PLAN_NOT_FOUND"
    assert factory.repo.show(plan["branch"], "answer") == "42"


def test_scopes_are_enforced(factory, api_for):
    plan, reader, writer = factory.create(), api_for(scopes=["plans:read"]), api_for(scopes=["plans:write"])

    assert reader.get(f"{PLANS}/{plan['id']}/logs").status_code == 200
    assert reader.post(f"{PLANS}/{plan['id']}/approve").status_code == 403
    assert reader.post("/api/v1/verification/run", {"plan_id": plan["id"]}).status_code == 403
    assert writer.get(PLANS).status_code == 403
    assert writer.post("/api/v1/pauses").status_code == 403
    assert writer.post(f"{PLANS}/{plan['id']}/proposal/approve").status_code == 403


def test_each_move_enters_the_audit_trail(factory):
    plan = factory.run()

    trail = [event for event in factory.api.get("/api/v1/events").json() if event["subject_id"] == plan["id"]]

    moves = [(event["action"], event["actor"]) for event in trail][:4]
    assert moves == [
        *((action, "token:test") for action in ("created", "approved", "started")),
        ("completed", "tendril"),
    ]
