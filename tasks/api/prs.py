from typing import Any

from drf_spectacular.utils import extend_schema

from tasks import listing, pr_bodies, prs, wire
from tasks.api import schema
from tasks.api.base import TaskStoreViewSet
from tendril.core.http.fast_path import FastRequest, Reply


def _pr_write(operation_id: str, request: Any = None) -> Any:
    return extend_schema(operation_id=operation_id, request=request, responses={200: schema.Pr, 409: None})


@extend_schema(tags=["PRs"])
class PrViewSet(TaskStoreViewSet):
    @extend_schema(operation_id="listPrs", parameters=schema.parameters(listing.PrFilters), responses=schema.PrList)
    def list_page(self, request: FastRequest) -> Reply:
        """List PR records, oldest first."""
        return Reply(listing.prs(listing.read(listing.PrFilters, request.query_params)))

    @extend_schema(operation_id="getPr", responses=schema.Pr)
    def retrieve(self, request: FastRequest, id: str) -> Reply:
        """Get a PR record."""
        return Reply(listing.with_history([prs.get(id)])[0])

    @extend_schema(
        operation_id="listPrEvents", parameters=schema.parameters(listing.Paging), responses=schema.PrEventList
    )
    def events(self, request: FastRequest, id: str) -> Reply:
        """List the changes to a PR record, oldest first."""
        return Reply(listing.pr_events(prs.get(id), listing.read(listing.Paging, request.query_params)))

    @extend_schema(
        operation_id="claimPr", request=pr_bodies.PrClaim, responses={200: schema.Pr, 201: schema.Pr, 409: None}
    )
    def claim(self, request: FastRequest) -> Reply:
        """Claim a PR for one phase. The first claim makes its record."""
        pr, created = prs.claim(request.data, self.caller())
        return Reply(wire.pr(pr), 201 if created else 200)

    @extend_schema(
        operation_id="claimNextPr", request=pr_bodies.PrClaimNext, responses={200: schema.ClaimedPr, 204: None}
    )
    def claim_next(self, request: FastRequest) -> Reply:
        """Claim the PR that has waited longest, for the phase that it needs."""
        pr = prs.claim_next(request.data, self.caller())
        return Reply({"pr": wire.pr(pr), "phase": pr.phase}) if pr else Reply(status=204)

    @extend_schema(operation_id="updatePr", request=pr_bodies.PrChanges, responses=schema.Pr)
    def partial_update(self, request: FastRequest, id: str) -> Reply:
        """Change the keys that are sent."""
        return Reply(wire.pr(prs.update(id, request.data, self.caller())))

    @_pr_write("heartbeatPr")
    def heartbeat(self, request: FastRequest, id: str) -> Reply:
        """Keep a claim alive."""
        return Reply(wire.pr(prs.heartbeat(id, self.caller())))

    @_pr_write("completePrReview")
    def complete(self, request: FastRequest, id: str) -> Reply:
        """Record that a review was posted."""
        return Reply(wire.pr(prs.complete(id, self.caller())))

    @_pr_write("completePrPatch", pr_bodies.PrPatched)
    def patched(self, request: FastRequest, id: str) -> Reply:
        """Record that a patch cycle has ended."""
        return Reply(wire.pr(prs.patch(id, request.data, self.caller())))

    @_pr_write("releasePr")
    def release(self, request: FastRequest, id: str) -> Reply:
        """Give up a claim."""
        return Reply(wire.pr(prs.release(id, self.caller())))

    @extend_schema(operation_id="skipPr", request=None, responses=schema.Pr)
    def skip(self, request: FastRequest, id: str) -> Reply:
        """Count a skip. The third blocks the PR."""
        return Reply(wire.pr(prs.skip(id, self.caller())))

    @extend_schema(operation_id="resetPrSkips", request=None, responses=schema.Pr)
    def reset_skips(self, request: FastRequest, id: str) -> Reply:
        """Forget a PR's skips, and lift the block that they caused."""
        return Reply(wire.pr(prs.reset_skips(id, self.caller())))

    @extend_schema(operation_id="addPrFinding", request=pr_bodies.NewFinding, responses={201: schema.Finding})
    def add_finding(self, request: FastRequest, id: str) -> Reply:
        """Record what became of one point of a review."""
        return Reply(wire.finding(prs.add_finding(id, request.data, self.caller())), 201)
