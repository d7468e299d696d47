"""Every page of the console on a large, made-up factory, and how soon a new log line shows in Chromium."""

import shutil
from collections.abc import Iterator
from statistics import median

from benchmarks.figures import Figure, duration, timed, within
from benchmarks.stage import Stage, approved_plan, config_with, join
from tests.support.servers import Server

TASKS, PLANS, ROUNDS = 100_000, 10_000, 5
PAGE_SECONDS, TIMES_SIGN_IN, LOG_LINE_SECONDS = 0.3, 5, 1
TICKS = "for _ in $(seq 20); do sleep 0.37; date +'tick %s.%3N'; done; touch change"
WATCH = """() => {
  window.delays = new Map();
  new MutationObserver(() => {
    for (const [, at] of document.querySelector("#log")?.textContent.matchAll(/tick (\\d+\\.\\d{3})/g) ?? [])
      if (!delays.has(at)) delays.set(at, Date.now() / 1000 - at);
  }).observe(document.body, { childList: true, subtree: true });
}"""


def console(stage: Stage) -> Iterator[Figure]:
    server = stage.serve(stage.repository(config_with()))
    yield within("A new log line shows, at worst", max(log_delays(server)), LOG_LINE_SECONDS, duration)
    server.stop()  # or its worker would set about the made-up work
    join(server)
    yield from pages()


def pages() -> Iterator[Figure]:
    """Rendered in this process, through all middleware. Each may take five times the sign-in page, or 300 ms."""
    from django.contrib.auth.models import User
    from django.test import Client

    from benchmarks import made_up

    def seconds(url: str) -> float:
        assert (status := client.get(url).status_code) == 200, f"{url} answered {status}"
        return median(timed(client.get, url) for _ in range(ROUNDS))

    made_up.fill(TASKS, PLANS)
    client = Client(SERVER_NAME="localhost")
    limit = max(PAGE_SECONDS, TIMES_SIGN_IN * seconds("/admin/login/"))
    client.force_login(User.objects.get(username="admin"))
    for name, url in (made_up.pages() | heavy_pages()).items():
        yield within(name, seconds(url), limit, duration)


def heavy_pages() -> dict[str, str]:
    from benchmarks import made_up
    from plans.models import Plan

    one, many = Plan.objects.filter(standing="held", created_by="admin", log=None)[:2]
    made_up.enlarge(one, files=1, lines=20_000, log_bytes=20_000_000)
    made_up.enlarge(many, files=400, lines=50, log_bytes=20_000_000)
    url = f"/admin/plans/plan/{one.pk}"
    return {
        "20,000 lines in one file, full log": f"{url}/change/",
        "20,000 lines in 400 files, full log": f"/admin/plans/plan/{many.pk}/change/",
        "the end of that one file": f"{url}/diff/?commit={one.commit}&file=0&start=19500",
        "a page of the full log": f"{url}/log/",
        "a poll of the full log": f"{url}/pulse/?after={one.log.last().pk}",
    }


def log_delays(server: Server) -> list[float]:
    """From the scripted agent's printing a line to its arrival in the page."""
    from playwright.sync_api import sync_playwright

    plan = approved_plan(server, TICKS)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(f"{server.url}/admin/plans/plan/{server.client.get(plan).json()['id']}/change/")
        page.fill("[name=username]", "admin")
        page.fill("[name=password]", server.password)
        page.click("[type=submit]")
        page.wait_for_load_state()
        server.client.post(f"{plan}/run")
        page.reload()
        page.evaluate(WATCH)
        page.get_by_role("button", name="Merge").first.wait_for(timeout=60_000)
        return page.evaluate("[...delays.values()]")[3:]  # the first may be older than the page
