"""Workers that share nothing with each other or with the web host but PostgreSQL, Redis and a git remote."""

import shutil
import sys
import threading
from contextlib import suppress
from http.server import ThreadingHTTPServer

import httpx
import pytest

from tendril.core.errors import Unavailable
from tests.chaos.plans import Plan
from tests.support.needs import need
from tests.support.servers import alive
from tests.support.waiting import wait_for
from tests.worktrees.test_repositories import GitOverHttp
from verification.visual import pages


def signed_in(server):
    browser = httpx.Client(base_url=server.url, follow_redirects=True, timeout=120, trust_env=False)
    token = browser.get("/admin/login/").cookies["csrftoken"]
    browser.post("/admin/login/", data={"username": "admin", "password": server.password, "csrfmiddlewaretoken": token})
    return browser


@pytest.mark.slow
def test_the_web_host_shows_what_a_worker_made_after_that_host_is_gone(server, make_remote, start_worker, cleanup):
    chromium = None
    with suppress(Unavailable):
        chromium = pages.chromium()
    need(chromium, "Chromium")
    site = f'[gates.site]\nsuite = "visual"\nserve = "exec {sys.executable} -m http.server --bind 127.0.0.1 $PORT"'
    agent = "echo Painting the page; echo '<h1>Forty-two</h1>' > index.html"
    make_remote(agent, gate="echo The tests have run", more=site, files={"index.html": "<h1>Nothing</h1>"})
    worker = start_worker()
    plan = Plan(server).run(verification_profile="strict")
    assert "Pages look different" in plan.ended()["failure"]["detail"]
    worker.stop()
    shutil.rmtree(worker.home)

    http = server.client
    assert "Painting the page" in plan.now()["logs"]
    assert "+<h1>Forty-two</h1>" in http.get(f"{plan.path}/diff").text
    (listed,) = http.get("/api/v1/verifications", params={"plan_id": plan.id}).json()
    gates = {gate["name"]: gate for gate in http.get(f"/api/v1/verifications/{listed['id']}").json()["gates"]}
    assert "The tests have run" in gates["tests"]["output"]
    shot = gates["site"]["screenshots"][0]
    for side in ("before", "after", "difference"):
        assert http.get(f"/api/v1/verifications/screenshots/{shot[side]}").content.startswith(b"\x89PNG")
    browser = signed_in(server)
    cleanup.callback(browser.close)
    page = browser.get(f"/admin/plans/plan/{plan.id}/change/").text
    assert [text for text in ("Painting the page", "Forty-two", shot["after"]) if text not in page] == []
    assert not list(server.home.rglob("objects"))


@pytest.mark.slow
def test_a_run_whose_host_is_gone_continues_from_its_last_pushed_attempt(server, make_remote, start_host, cues):
    agent = f"""
        case $WHO$TENDRIL_ATTEMPT in
            first1) echo 41 > answer; echo kept > notes;;
            first2) setsid sleep 600 & {cues.pause("repair")};;
            second2) grep -q 'expected 42, got 41' && echo $(($(cat answer) + 1)) > answer;;
        esac"""
    remote, first = make_remote(agent), start_host("first")
    plan = Plan(server).run()
    cues.reached("repair")
    family = first.family()
    first.kill()
    wait_for(lambda: not any(map(alive, family)))
    shutil.rmtree(first.home)

    start_host("second")
    done = plan.completed()
    assert (done["attempts"], remote.show(done["branch"], "notes")) == (2, "kept")
    server.client.post(f"{plan.path}/merge").raise_for_status()
    wait_for(lambda: plan.now()["landing"] == "merged")
    assert remote.show("main", "answer") == "42"


@pytest.mark.slow
def test_a_git_login_reaches_no_agent_gate_log_or_reply(server, make_remote, start_worker, cues, tmp_path, cleanup):
    git_server = cleanup.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), GitOverHttp))
    git_server.root = str(tmp_path)
    threading.Thread(target=git_server.serve_forever, daemon=True).start()
    cleanup.callback(git_server.shutdown)
    address = f"127.0.0.1:{git_server.server_port}/origin.git"
    # Into a file, since the log would hide a secret that they did get.
    look = f"(env; git config --list; git push http://{address} HEAD:refs/heads/own) >> {cues.folder}/seen 2>&1"
    worker = start_worker(env={"no_proxy": "127.0.0.1", "TENDRIL_LOG_LEVEL": "debug"})
    remote = make_remote(f"{look}; echo 42 > answer", gate=f"{look}; true", url=f"http://me:hunter2%40pass@{address}")
    plan = Plan(server).run()
    done = plan.completed()
    assert remote.show(done["branch"], "answer") == "42"
    assert remote.git("branch", "--list", "own") == ""

    git_server.shutdown()
    git_server.server_close()
    waiting = Plan(server).run()
    wait_for(lambda: "cannot be reached" in waiting.now()["logs"])
    paths = [plan.path, waiting.path, "/api/v1/repositories", "/api/v1/events", "/api/v1/worktrees"]
    shown = [server.client.get(path).raise_for_status().text for path in paths]
    seen = (cues.folder / "seen").read_text()
    assert seen.count("TENDRIL_PLAN_ID=") >= 2
    assert [text for text in (*shown, seen, server.output(), worker.output()) if "hunter2" in text] == []
