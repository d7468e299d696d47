"""What the outside check cannot reach: expired claims, and records that Tendril keeps itself."""

import pytest

from tasks import access, prs, reaper


@pytest.fixture
def claim(ann):
    def claim_pr(number, **fields):
        body = {"repo": "acme/shop", "prNumber": number, "commitSha": "aaa"} | fields
        return f"/prs/{ann.post('/prs/claim', body).json()['id']}"

    return claim_pr


def test_the_reaper_frees_stale_claims_and_keeps_finished_reviews(ann, claim, settings):
    reviewing, patching = claim(1), claim(2)
    ann.post(f"{patching}/complete")
    claim(2, phase="patch")
    reaper.reap()
    assert ann.get("/prs?ready=true").json()["total"] == 0

    settings.TENDRIL_CLAIM_TTL_SECONDS = -1
    reaper.reap()
    freed = [ann.get(path).json() for path in (reviewing, patching)]
    assert [(pr["reviewState"], pr["claimedBy"], pr["phase"]) for pr in freed] == [
        ("pending", None, None),
        ("posted", None, None),
    ]
    assert freed[0]["events"] == []


def test_claim_next_counts_only_live_claims_and_stays_in_scope(api_for, ann, claim, settings):
    claim(1)
    ann.post(f"{claim(2)}/release")
    assert ann.post("/prs/claim-next").status_code == 204
    assert api_for(agent_id="bob").post("/prs/claim-next").status_code == 204
    settings.TENDRIL_CLAIM_TTL_SECONDS = -1
    assert ann.post("/prs/claim-next").json()["pr"]["prNumber"] == 2


def test_a_patch_at_the_same_commit_keeps_the_review(ann, claim):
    path = claim(1)
    ann.post(f"{path}/complete")
    assert ann.post(f"{path}/patch", {"commitSha": "aaa"}).json()["reviewState"] == "posted"
    patched = ann.post(f"{path}/patch").json()
    assert (patched["reviewState"], patched["commitSha"], patched["patchCycles"]) == ("pending", "aaa", 2)


def test_resetting_skips_lifts_no_other_block(ann, claim):
    path = claim(1)
    ann.patch(path, {"blocked": True, "blockedReason": "Needs a decision."})
    assert ann.post(f"{path}/skip/reset").json()["blocked"] is True


def test_tendril_tracks_a_pr_without_claiming_it(api):
    tendril = access.admin("tendril")
    prs.track("acme/shop", 7, {"taskId": "T-1"}, tendril)
    prs.track("acme/shop", 7, {"state": "merged"}, tendril)
    [pr] = api.get("/prs").json()["prs"]
    assert (pr["taskId"], pr["state"], pr["claimedBy"]) == ("T-1", "merged", None)
