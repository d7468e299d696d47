"""Times every page of the console on a large, made-up factory: `python -m benchmarks.console`.

Pages are rendered in this process, through all middleware, on SQLite. Each may take five times as long as the
sign-in page, or 300 ms if that is more. Then a real `tendril up` and Chromium time how soon a new log line shows.
"""

import argparse
import os
import re
import shutil
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import django

FLOOR_MS, TIMES_SIGN_IN, LOG_LINE_MS = 300, 5, 1000
TICKER = "import time\nfor _ in range(20):\n    time.sleep(0.37)\n    print(f'tick {time.time():.3f}', flush=True)"
WATCH = """() => {
  window.delays = new Map();
  new MutationObserver(() => {
    for (const [, at] of document.querySelector("#log")?.textContent.matchAll(/tick (\\d+\\.\\d{3})/g) ?? [])
      if (!delays.has(at)) delays.set(at, Date.now() - at * 1000);
  }).observe(document.body, { childList: true, subtree: true });
}"""


def measure(client, url, repeats):
    """The median wall and CPU time in ms, the number of queries, and the size."""
    from django.db import connection
    from django.test.utils import CaptureQueriesContext

    with CaptureQueriesContext(connection) as queries:  # also warms the page up
        reply = client.get(url)
    count, times = len(queries), []
    assert reply.status_code == 200, f"{url} answered {reply.status_code}"
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        client.get(url)
        times.append((time.perf_counter() - wall, time.process_time() - cpu))
    return *(1000 * median(column) for column in zip(*times, strict=True)), count, len(reply.content)


def heavy_pages():
    from benchmarks import console_data
    from plans.models import Plan

    one, many = Plan.objects.filter(state="Completed", landing="")[:2]
    if not one.log.exists():
        console_data.enlarge(one, files=1, lines=20_000, log_bytes=20_000_000)
        console_data.enlarge(many, files=400, lines=50, log_bytes=20_000_000)
    url = f"/admin/plans/plan/{one.pk}"
    return {
        "20,000 lines in one file, full log": f"{url}/change/",
        "20,000 lines in 400 files, full log": f"/admin/plans/plan/{many.pk}/change/",
        "the end of that one file": f"{url}/diff/?commit={one.commit}&file=0&start=19500",
        "a page of the full log": f"{url}/log/",
        "a poll of the full log": f"{url}/pulse/?after={one.log.last().pk}",
    }


def time_pages(options):
    from django.contrib.auth.models import User
    from django.core.management import call_command
    from django.test import Client

    from benchmarks import console_data
    from tasks.models import Task

    call_command("migrate", verbosity=0)
    if not Task.objects.exists():
        console_data.fill(options.tasks, options.plans)
    client = Client(SERVER_NAME="localhost")
    sign_in = measure(client, "/admin/login/", options.repeats)[0]
    limit = max(FLOOR_MS, TIMES_SIGN_IN * sign_in)
    client.force_login(User.objects.get_or_create(username="admin", is_staff=True, is_superuser=True)[0])
    print(f"The sign-in page takes {sign_in:.1f} ms, so the limit is {limit:.0f} ms.\n")
    print("| Page | ms | CPU ms | Queries | kB |\n| --- | --: | --: | --: | --: |")
    slowest = 0
    for name, url in (console_data.pages() | heavy_pages()).items():
        if re.search(options.only, name):
            wall, cpu, queries, size = measure(client, url, options.repeats)
            slowest = max(slowest, wall)
            print(f"| {name} | {wall:.0f} | {cpu:.0f} | {queries} | {size / 1000:.0f} |", flush=True)
    return slowest <= limit


def time_log_lines(folder):
    """From a scripted agent's `print` to the line's arrival in the page."""
    from playwright.sync_api import sync_playwright

    from tests.support.repos import make_repo
    from tests.support.servers import Server

    config = f'[gates.none]\nrun = "true"\n[agents.ticker]\ncommand = ["{shutil.which("python3")}", "ticker.py"]\n'
    repo = make_repo(folder / "shop", {".tendril.toml": config, "ticker.py": TICKER})
    server = Server(["up", repo.path], home=folder / "served")
    server.start()
    try:
        server.wait_until_ready()
        plan = server.client.post("/api/v1/plans", json={"title": "Tick", "agent": "ticker"}).json()["id"]
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.goto(f"{server.url}/admin/plans/plan/{plan}/change/")
            page.fill("[name=username]", "admin")
            page.fill("[name=password]", server.password)
            page.click("[type=submit]")
            page.get_by_role("button", name="Approve and run").click()
            page.wait_for_selector("#log")
            page.wait_for_load_state()
            page.evaluate(WATCH)
            page.get_by_role("button", name="Run again").wait_for(timeout=60_000)
            delays = page.evaluate("[...delays.values()]")[3:]  # the first may be older than the page
    finally:
        server.close()
    print(f"\nA new log line shows after {median(delays):.0f} ms (median), and {max(delays):.0f} ms at most.")
    return max(delays) <= LOG_LINE_MS


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=100_000)
    parser.add_argument("--plans", type=int, default=10_000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--only", default="", help="a pattern for the names of pages; `live` is the log's delay")
    parser.add_argument("--keep", type=Path, help="a folder of its own, in which the data is kept for the next run")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        for name in [name for name in os.environ if name.startswith("TENDRIL_")]:
            del os.environ[name]  # never a database that is in use
        home = options.keep or Path(folder, "home")
        os.environ.update(TENDRIL_HOME=str(home), DJANGO_SETTINGS_MODULE="tendril.settings")
        django.setup()
        met = [options.only == "live" or time_pages(options)]
        met.append(not re.search(options.only, "live") or time_log_lines(Path(folder)))
    sys.exit(0 if all(met) else "Over the limit.")


if __name__ == "__main__":
    main()
