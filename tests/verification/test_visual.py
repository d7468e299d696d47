import json
import socket
import subprocess
import sys
from contextlib import suppress
from io import BytesIO

import pytest
from PIL import Image

from tendril.core.errors import Invalid, Unavailable
from tests.support.needs import need
from verification.visual import comparing, images, pages

SITE = f"""
    [gates.site]
    suite = 'build'
    run = 'mkdir out && cp *.html out'
    [gates.home]
    suite = 'visual'
    serve = 'test ! -f broken && cd out && exec {sys.executable} -m http.server --bind 127.0.0.1 $PORT'
"""
PAGE = """<!doctype html><meta name=viewport content="width=device-width">
<style>@keyframes spin { to { rotate: 1turn } } h1 { animation: spin 1s infinite }</style>
<h1>Shop</h1><input autofocus><progress></progress><p>Total: 3</p><footer>Open daily</footer>"""


@pytest.fixture
def site(gated_repo):
    found = None
    with suppress(Unavailable):
        found = pages.chromium()
    need(found, "Chromium")
    return gated_repo(SITE, {"index.html": PAGE})


def look(project, commit, **options):
    return project.verify(commit, suite="visual", **options)


def test_an_unchanged_page_passes_and_reaches_no_other_server(site):
    with socket.create_server(("127.0.0.1", 0)) as other:
        there = f"127.0.0.1:{other.getsockname()[1]}"
        calls = f"<script>fetch('http://{there}').catch(() => 0); new WebSocket('ws://{there}')</script>"
        report = look(site, site.change({"index.html": PAGE + calls}))
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()
    assert report.success, report.feedback()
    shots = report.gates.get(name="home").screenshots.all()
    assert [Image.open(BytesIO(shot.after.content)).width for shot in shots] == [1280, 390]


@pytest.mark.slow
def test_a_person_accepts_a_difference_for_that_commit_and_its_merge(site, api):
    edit = {"index.html": PAGE.replace("Total: 3", "Total: 4")}
    report = look(site, site.change(edit), subject="A")
    assert (report.success, report.repairable) == (False, False)
    shot = api.get(f"/api/v1/verifications/{report.id}").json()["gates"][1]["screenshots"][0]
    pictures = {
        api.get(f"/api/v1/verifications/screenshots/{shot[side]}").content for side in ("before", "after", "difference")
    }
    assert [Image.open(BytesIO(picture)).size for picture in pictures] == [(1280, 800)] * 3

    comparing.accept(report, "ada")
    stored = api.get(f"/api/v1/verifications/{report.id}").json()
    assert (stored["success"], stored["gates"][1]["status"]) == (False, "differs")
    assert stored["gates"][1]["screenshots"][0]["accepted_by"] == "ada"

    site.repo.commit({"index.html": PAGE.replace("daily", "weekly")})
    combined = site.change({"index.html": edit["index.html"].replace("daily", "weekly")})
    assert look(site, combined, trigger="merge", carries=["A"]).success


def test_an_acceptance_does_not_cover_the_same_difference_in_another_commit(gated_repo, scripted_browser):
    site, edit = gated_repo(SITE, {"index.html": PAGE}), {"index.html": "Closed"}
    comparing.accept(accepted := look(site, site.change(edit), subject="A"), "ada")
    again = look(site, site.change(edit), subject="A")
    first, second = (report.gates.get(name="home").screenshots.get().fingerprint for report in (accepted, again))
    assert (first == second, again.success) == (True, False)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"index.html": PAGE + "<script>cart.open()</script>"}, "/: uncaught ReferenceError: cart is not defined"),
        ({"broken": ""}, "ended with exit code 1 before it answered"),
    ],
)
def test_a_broken_page_is_the_agents_to_mend_and_cannot_be_accepted(site, change, reason):
    report = look(site, site.change(change))
    assert (report.success, report.repairable) == (False, True)
    assert reason in report.feedback()
    with pytest.raises(Invalid):
        comparing.accept(report, "ada")


def test_a_server_that_never_answers_fails(gated_repo, settings):
    settings.TENDRIL_CHROMIUM = "true"  # it is never started
    project = gated_repo("[gates.home]\nsuite = 'visual'\nserve = 'sleep 600'\ntimeout = 0.3")
    assert "did not answer on $PORT within 0.3 s" in look(project, None).feedback()


@pytest.mark.parametrize("program", ["/no/such/chromium", "false"])
def test_no_working_chromium_is_an_error(gated_repo, settings, program):
    settings.TENDRIL_CHROMIUM = program
    with pytest.raises(Unavailable) as error:
        look(gated_repo(SITE, {"index.html": PAGE}), None)
    assert error.value.code == "NO_CHROMIUM"


def test_every_feature_that_playwright_turns_off_stays_off(tmp_path):
    program = tmp_path / "chromium"
    program.write_text(f"#!/bin/sh\nprintf '%s\\n' \"$@\" > {tmp_path}/arguments\n")
    program.chmod(0o755)
    order = json.dumps({"chromium": str(program), "port": 1, "pages": []})
    subprocess.run([sys.executable, "-P", pages.BROWSER_PROGRAM], input=order, text=True, cwd=tmp_path)

    switches = [word.partition("=") for word in (tmp_path / "arguments").read_text().split()]
    playwrights, ours = (set(value.split(",")) for name, _, value in switches if name == "--disable-features")
    assert playwrights - ours == set()


def picture(dots=(), height=20):
    image = Image.new("RGB", (20, height), "white")
    for place, colour in dict(dots).items():
        image.putpixel(place, colour)
    image.save(png := BytesIO(), "PNG")
    return png.getvalue()


def test_the_slightest_change_and_a_longer_page_both_differ():
    assert images.compare(picture(), picture()) is None
    assert images.compare(picture(), picture({(3, 3): (255, 255, 254)})).pixels == 1
    assert images.compare(picture(), picture(height=21)).pixels == 20
    assert images.compare(None, picture()).pixels == 400


def test_a_fingerprint_follows_the_edit_and_not_the_rest_of_the_page():
    red, blue, elsewhere = (255, 0, 0), (0, 0, 255), {(9, 9): (0, 0, 0)}
    seen = images.compare(picture(), picture({(3, 3): red})).fingerprint
    assert images.compare(picture(elsewhere), picture({(3, 5): red} | elsewhere)).fingerprint == seen
    assert images.compare(picture(), picture({(3, 3): blue})).fingerprint != seen
    assert images.compare(picture(), picture({(3, 3): red} | elsewhere)).fingerprint != seen
