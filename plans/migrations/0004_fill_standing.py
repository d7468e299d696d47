"""Work each plan's standing out from the columns that it was spread over."""

from django.db import migrations
from django.db.models import Exists, F, OuterRef, Q, Subquery

NEEDS_A_PERSON = "APPROVAL PROPOSAL QUESTION VISUAL FAILURE REVIEW PROTECTED DOUBT FLAKE ERROR REJECTED".split()


def fill(apps, schema_editor):
    plans = apps.get_model("plans", "Plan").objects.using(schema_editor.connection.alias)
    entry = apps.get_model("landing", "Entry").objects.filter(plan=OuterRef("pk"))
    proposal = apps.get_model("plans", "Proposal").objects.filter(plan=OuterRef("pk"), approved_at=None)

    draft, failed, completed = Q(state="Draft"), Q(state="Failed"), Q(state="Completed")
    held = completed & Q(landing="") & ~Q(landing_detail="")
    queued = completed & Q(landing="queued")
    # A later row overrides an earlier one.
    for rows, standing, waiting, detail in [
        (draft, "draft", "APPROVAL", "failure_detail"),
        (draft & Q(Exists(proposal)), "draft", "PROPOSAL", "failure_detail"),
        (draft & ~Q(failure_code__in=("", "CANCELLED")), "draft", "FAILURE", "failure_detail"),
        (draft & ~Q(question=""), "draft", "QUESTION", "question"),
        (Q(state="Approved"), "approved", "RUN", "failure_detail"),
        (Q(state="Icebox"), "icebox", "", "failure_detail"),
        (Q(state="Running"), "running", "", "phase_detail"),
        (Q(state="Running", phase__in=("queued", "waiting")), "running", "WORKER", "phase_detail"),
        (failed, "failed", "FAILURE", "failure_detail"),
        (failed & Q(failure_code="CANCELLED"), "failed", "CANCELLED", "failure_detail"),
        (failed & Q(visual_difference=True), "failed", "VISUAL", "failure_detail"),
        (failed & ~Q(question=""), "failed", "QUESTION", "question"),
        (completed, "verified", "", "landing_detail"),
        (held, "held", "REVIEW", "landing_detail"),
        (held & ~Q(doubts=[]), "held", "DOUBT", "landing_detail"),
        (held & Q(Exists(entry.filter(awaits_flake=True))), "held", "FLAKE", "landing_detail"),
        (held & ~Q(protected_changes=[]), "held", "PROTECTED", "landing_detail"),
        (queued, "queued", "QUEUE", "landing_detail"),
        (queued & Q(Exists(entry.exclude(stuck_since=None))), "queued", "ERROR", "landing_detail"),
        (completed & Q(landing="pr_open"), "pr_open", "PULL_REQUEST", "landing_detail"),
        (completed & Q(landing="rejected"), "rejected", "REJECTED", "landing_detail"),
        (completed & Q(landing="merged"), "merged", "", "landing_detail"),
    ]:
        plans.filter(rows).update(standing=standing, waiting=waiting, detail=F(detail))

    # A plan that was split after a failed draft kept that failure's code.
    plans.exclude(standing__in=("draft", "failed")).exclude(failure_code="").update(failure_code="", detail="")
    plans.update(needs_person_since=None)
    plans.filter(waiting__in=NEEDS_A_PERSON).update(needs_person_since=F("moved_at"))
    plans.filter(waiting="ERROR").update(needs_person_since=Subquery(entry.values("stuck_since")))


class Migration(migrations.Migration):
    dependencies = [("plans", "0003_add_standing"), ("landing", "0003_plain_names")]

    operations = [migrations.RunPython(fill)]
