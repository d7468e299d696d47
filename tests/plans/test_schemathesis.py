"""Generated requests against a real server: no server error, and no reply that departs from the schema."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.fixtures.factory import config_text
from tests.support.repos import make_repo
from tests.support.waiting import wait_for

# Ivy Tendril's own description of the API is not ours to ship. CI has a copy beside the checkout.
SPEC = Path(__file__).parents[3] / "shared" / "spec" / "plans-api.openapi.json"
CONFORMING = ("status_code", "content_type", "response_headers", "response_schema")
CHECKS = ",".join(["not_a_server_error", *(f"{part}_conformance" for part in CONFORMING)])


@pytest.fixture
def fuzz(start_server, tmp_path):
    repo = make_repo(tmp_path / "shop", {"answer": "0\n", ".tendril.toml": config_text("echo 42 > answer")})
    server = start_server(repo.path)
    server.client.post("/api/v1/plans", json={"title": "done"})
    for step in ("approve", "run"):
        server.client.post(f"/api/v1/plans/done/{step}").raise_for_status()
    wait_for(lambda: server.client.get("/api/v1/plans/done").json()["state"] == "Completed")

    def run(schema, *options):
        command = [sys.executable, "-m", "schemathesis.cli", "run", schema.format(url=server.url), "--url", server.url]
        command += ["--header", f"Authorization: Bearer {server.token}", "--checks", CHECKS, "--seed", "1", *options]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-8000:] + done.stderr[-2000:]

    return run


@pytest.mark.slow
@pytest.mark.skipif(not SPEC.exists(), reason="needs a copy of the plans API's spec in ../shared/spec")
def test_replies_conform_to_the_plans_api(fuzz):
    fuzz(str(SPEC), "--max-examples", "15")


@pytest.mark.slow
def test_replies_about_plans_conform_to_our_own_schema(fuzz):
    paths = "^/api/v1/(plans|verification|pauses)"
    fuzz("{url}/api/v1/schema", "--include-path-regex", paths, "--max-examples", "5", "--phases", "coverage,fuzzing")
