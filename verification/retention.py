"""Forgetting old reports, and the screenshots and test lists that only they used."""

from datetime import timedelta

from django.conf import settings
from django.db.models import Exists, Model, OuterRef, QuerySet
from django.utils import timezone

from verification.models import Artifact, Flake, GateResult, OldTestsPass, Report

BATCH = 200  # rows in one transaction, so that other writers are not held up


def prune() -> None:
    cutoff = timezone.now() - timedelta(days=settings.TENDRIL_RETENTION_DAYS)
    _delete(_unreferenced(Report.objects.filter(created_at__lt=cutoff), besides=GateResult))
    _delete(OldTestsPass.objects.filter(created_at__lt=cutoff))
    # A report that is being written refreshes `stored_at`, so its artifacts are never old.
    _delete(_unreferenced(Artifact.objects.filter(stored_at__lt=cutoff)))
    same_tree = Report.objects.filter(repository=OuterRef("repository"), tree=OuterRef("tree"))
    _delete(Flake.objects.filter(~Exists(same_tree), seen_at__lt=cutoff, accepted_by=""))


def _unreferenced(rows: QuerySet, besides: type[Model] | None = None) -> QuerySet:
    """Found through the foreign keys, since plans lie in a layer above this one."""
    for link in rows.model._meta.get_fields(include_hidden=True):
        if link.auto_created and not link.concrete and link.related_model is not besides:
            rows = rows.filter(~Exists(link.related_model._base_manager.filter(**{link.field.name: OuterRef("pk")})))
    return rows


def _delete(rows: QuerySet) -> None:
    while batch := list(rows.values_list("pk", flat=True)[:BATCH]):
        rows.filter(pk__in=batch).only("pk").delete()
