import pytest

from tests.fixtures.factory import config_text
from tests.support.fake_github import TOKEN, FakeGitHub
from tests.support.landing import AGENT, GATE, script, share
from tests.support.repos import make_repo
from tests.support.waiting import wait_for


@pytest.mark.slow
def test_a_running_tendril_takes_a_task_through_review_to_merged(start_server, tmp_path):
    config = config_text(AGENT, gate=GATE, top='land = "pr"\nname = "acme/shop"')
    repo = make_repo(tmp_path / "shop", {".tendril.toml": config})
    origin, _ = share(repo, tmp_path)
    with FakeGitHub(origin) as github:
        server = start_server(repo.path, env={"TENDRIL_GITHUB_URL": github.url, "TENDRIL_GITHUB_TOKEN": TOKEN})

        def reaches(status):
            wait_for(lambda: server.client.get("/tasks/T-1").json()["status"] == status, seconds=120)

        task = {"id": "T-1", "title": "Add a file", "status": "pending", "assignee": "tendril"}
        server.client.post("/tasks", json=task | {"description": script("touch file-$TENDRIL_ATTEMPT")})
        reaches("pr_open")
        (pr,) = github.prs
        github.review(pr, "maintainer", "CHANGES_REQUESTED", "One more")
        wait_for(lambda: "file-2" in origin.files(pr.head), seconds=120)
        github.review(pr, "maintainer", "APPROVED")
        reaches("approved")
        github.squash(pr)
        reaches("merged")
        assert github.prs == [pr] and "file-2" in origin.files("main")
        server.stop()
