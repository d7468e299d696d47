from datetime import timedelta

from django.utils import timezone

from plans.models import Plan
from verification import retention
from verification.models import Artifact, Report, Screenshot

GATE = """
    [gates.tests]
    run = '''echo "<testsuite><testcase name='$(cat name)'/></testsuite>" > r.xml; echo checked; test ! -f broken'''
    junit = 'r.xml'
"""


def test_reports_are_listed_newest_first_and_shown_in_full(gated_repo, api_for):
    project, reader = gated_repo(GATE), api_for(scopes=["plans:read"])
    passed, failed = project.verify(subject="A"), project.verify(project.change({"broken": ""}), subject="B")
    assert [row["id"] for row in reader.get("/api/v1/verifications").json()] == [failed.id, passed.id]
    [row] = reader.get("/api/v1/verifications?plan_id=A").json()
    assert (row["success"], row["tree"], row["gates"][0]["test_counts"]) == (True, passed.tree, {"passed": 1})
    [gate] = reader.get(f"/api/v1/verifications/{failed.id}").json()["gates"]
    assert (gate["success"], gate["exit_code"]) == (False, 1)
    assert "checked" in gate["output"]


def test_unknown_reports_bad_paging_and_other_scopes_are_refused(api, api_for):
    assert api.get("/api/v1/verifications/nope").json()["code"] == "VERIFICATION_NOT_FOUND"
    assert api.get("/api/v1/verifications/screenshots/nope").status_code == 404
    assert api.get("/api/v1/verifications?limit=0").status_code == 400
    assert api_for(scopes=["worktrees:read"]).get("/api/v1/verifications").status_code == 403


def test_retention_forgets_old_reports_and_the_artifacts_that_only_they_used(gated_repo, settings):
    project = gated_repo(GATE)
    old, recent = (project.verify(project.change({"name": name})) for name in ("old", "recent"))
    Screenshot.objects.create(gate=old.gates.get(), after=Artifact.objects.store(b"picture"))
    long_ago = timezone.now() - timedelta(days=settings.TENDRIL_RETENTION_DAYS + 1)
    Report.objects.filter(pk=old.pk).update(created_at=long_ago)
    Artifact.objects.update(stored_at=long_ago)
    retention.prune()
    assert Report.objects.get() == recent
    assert Artifact.objects.get().json() == {"recent": "passed"}


def test_retention_keeps_the_report_that_a_plan_rests_on(gated_repo, api, settings):
    project = gated_repo(GATE)
    report, _ = project.verify(), project.verify()
    assert api.post("/api/v1/plans", {"title": "Add a cart", "description": "As discussed."}).status_code == 201
    Plan.objects.update(report=report)
    settings.TENDRIL_RETENTION_DAYS = 0
    retention.prune()
    assert Report.objects.get().gates.get().outcomes()
