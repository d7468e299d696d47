"""Requests for 50 repositories with 1,000 open issues, counted at the fakes. `pytest -s` prints the figures."""

import os
import re
import time
from collections import Counter
from datetime import timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from plans.intake import polling
from plans.intake.models import BURST, Allowance, Tracker
from tasks.models import Task
from tests.landing.forges.conftest import let_time_pass, on
from tests.support.repos import make_repo
from worktrees.models import Repository

REPOSITORIES, ISSUES = 50, 1000
MINUTES = float(os.environ.get("TENDRIL_TEST_POLLING_MINUTES", 0.5))
LATER = timezone.now() + timedelta(days=1)  # a repository that has had its poll waits for the next ten seconds
# The documented limits, as how many of what in how many seconds.
LIMITS = {
    "github": [(5000, "charged", 3600), (900, "points", 60), (500, "comments", 3600), (80, "comments", 60)],
    "gitlab": [(2000, "requests", 60), (60, "comments", 60)],
}
pytestmark = [on("github", "gitlab"), pytest.mark.slow, pytest.mark.django_db(transaction=True)]


@pytest.fixture
def forge(put_on_forge, tmp_path):
    forge, _ = put_on_forge(make_repo(tmp_path / "shop"))
    answer, labelled, main = forge.answer, forge.labelled, forge.branch("main")

    def answer_for_one_repository(method, path, *rest):
        place = re.search(r"repo(\d+)", path)
        forge.labelled = lambda label: [each for each in labelled(label) if each.number % REPOSITORIES == int(place[1])]
        return answer(method, path, *rest)

    forge.answer, forge.branch = answer_for_one_repository, lambda _: main
    for place in range(REPOSITORIES):
        fields = {"is_url": True, "base_branch": "main", "config": {"intake": {"label": "tendril"}}}
        Repository.objects.create(name=f"acme/repo{place}", source=f"{forge.site}/acme/repo{place}.git", **fields)
    for _ in range(ISSUES):
        forge.file("maintainer", "An issue")
    polling.track_repositories()
    return forge


def poll_for(forge, minutes):
    """Count the requests. The time that a poll really takes is taken back, so a slow machine counts the same."""
    forge.requests.clear()
    for _ in range(round(minutes * 6)):
        Tracker.objects.filter(not_before=LATER).update(not_before=timezone.now())
        let_time_pass(10)
        last = time.monotonic()
        while polling.work_next():
            Tracker.objects.filter(not_before__gt=timezone.now()).update(not_before=LATER)
            now = time.monotonic()
            Allowance.objects.update(spent_until=F("spent_until") + timedelta(seconds=now - last))
            last = now
    counts = Counter()
    for method, path, status in forge.requests:
        is_write = method != "GET" and not path.endswith("graphql")
        counts.update(requests=1, charged=status != 304, points=5 if is_write else 1)
        counts.update(comments=int(is_write and method == "POST"))
    return counts


def test_polling_stays_inside_the_documented_limits(forge, kind):
    for _ in range(REPOSITORIES):  # the first look at each
        polling.work_next()
    Allowance.objects.update(spent_until=timezone.now() + BURST)  # the burst at the start is over
    quiet = poll_for(forge, MINUTES)
    for number in forge.issues:
        forge.label(number)
    busy = poll_for(forge, MINUTES)
    print(f"\n{kind}, {MINUTES} min: none labelled {quiet}; all labelled {busy}, {Task.objects.count()} tasks")

    assert quiet["requests"] >= REPOSITORIES and Task.objects.count() >= 10 * MINUTES
    for counts in (quiet, busy):
        for most, what, window in LIMITS[kind]:
            assert counts[what] <= most * MINUTES * 60 / window, (what, counts)
