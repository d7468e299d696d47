"""The console in Chromium, on a real `tendril up` with a scripted agent."""

import json
import shutil
import sys
from io import BytesIO
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from tests.fixtures.factory import config_text
from tests.support import landing
from tests.support.needs import need
from tests.support.repos import Repo, make_repo
from tests.support.waiting import wait_for

PATIENCE_MS = 120_000
AGENT = """
prompt=$(cat)
echo "Reading the code"
until [ -e {signals}/speak ]; do sleep 0.05; done
echo "Found the place"
until [ -e {signals}/finish ]; do sleep 0.05; done
echo 42 > answer
seq 1200 > numbers
case "$prompt" in *"greeting.py:2"*"Say it in French"*) word=bonjour ;; *) word=hello ;; esac
printf 'def greet():\\n    return "%s"\\n' $word > greeting.py
"""


@pytest.fixture
def signals(tmp_path):
    (tmp_path / "signals").mkdir()
    return tmp_path / "signals"


@pytest.fixture
def shop(tmp_path, signals):
    config = config_text(AGENT.format(signals=signals), more=f'[sandbox]\nread = ["{signals}"]')
    return make_repo(tmp_path / "shop", {"answer": "0\n", ".tendril.toml": config})


@pytest.fixture
def server(start_server, shop):
    return start_server(shop.path)


@pytest.fixture
def open_console(server):
    """Signs in. In the end, no page may have had a script error or asked another host for anything."""
    problems = []

    def open_page(**options):
        page = browser.new_page(**options)
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("request", lambda request: request.url.startswith(server.url) or problems.append(request.url))
        page.goto(server.url)
        page.get_by_label("Username").fill("admin")
        page.get_by_label("Password").fill(server.password)
        page.keyboard.press("Enter")
        page.get_by_role("heading", name="Needs you").wait_for()
        return page

    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=need(shutil.which("chromium"), "Chromium"))
        yield open_page
    assert problems == []


def press(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


@pytest.mark.slow
def test_a_plan_is_approved_watched_commented_on_sent_back_and_merged(open_console, server, shop, signals):
    page = open_console()
    page.get_by_role("link", name="Write a plan").click()
    page.get_by_label("Title").fill("Greet people")
    page.get_by_label("Description").fill("Be **kind**. ![logo](https://elsewhere.invalid/logo.png)")
    press(page, "Save as a draft")
    expect(page.locator(".prose-text strong")).to_have_text("kind")
    press(page, "Approve and run")

    expect(page.locator("#log")).to_contain_text("Reading the code")
    (signals / "speak").touch()
    expect(page.locator("#log")).to_contain_text("Found the place")
    (signals / "finish").touch()
    expect(page.locator(".standing")).to_contain_text("merge it")
    expect(page.locator("#gates")).to_contain_text("Passed")

    numbers = page.locator("[data-path=numbers]")
    numbers.locator("summary").click()
    numbers.get_by_role("button", name="Show more").click()
    expect(numbers.locator(".line.add")).to_have_count(999)

    greeting = page.locator("[data-path='greeting.py']")
    greeting.locator(".line", has_text="hello").locator("> span").last.click()
    page.keyboard.type("Say it in French")
    page.keyboard.press("Control+Enter")
    expect(greeting.locator(".comment")).to_contain_text("Say it in French")
    for key in ("ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(greeting.locator("form [name=line]")).to_have_value("1")
    page.keyboard.type("And keep it short")
    press(page, "Merge")  # refused, as it would lose that comment
    expect(greeting.locator("form textarea")).to_be_focused()
    press(page, "Send to agent")

    expect(greeting).to_contain_text("bonjour")
    expect(page.locator("#comments .comment")).to_contain_text(["Say it in French", "And keep it short"])
    expect(page.locator("#comments .badge")).to_have_text(["Worked on"] * 2)
    expect(page.locator(".standing")).to_contain_text("merge it")
    press(page, "Merge")
    expect(page.locator(".standing")).to_contain_text("It landed on main as")
    assert "bonjour" in shop.show("main", "greeting.py")
    for action in ("Approved", "Commented", "Queued"):
        expect(page.locator(".timeline")).to_contain_text(f"{action} by admin")


@pytest.mark.slow
def test_hitl_is_cleared_on_a_phone_and_by_keyboard(open_console, server):
    def ask(key):
        task = {"id": key, "title": f"Choose {key} " + "x" * 80, "status": "pending", "hitl": True, "assignee": "bot"}
        assert server.client.post("/tasks", json=task).status_code == 201

    def description(key):
        return server.client.get(f"/tasks/{key}").json()["description"] or ""

    phone = open_console(viewport={"width": 360, "height": 740}, is_mobile=True, has_touch=True, color_scheme="dark")
    expect(phone.locator("html")).to_have_class("dark")
    ask("port")
    phone.get_by_label("Answer").fill("Use 8080")  # it arrives without a reload
    assert phone.evaluate("document.documentElement.scrollWidth") <= 360
    phone.get_by_role("button", name="Go ahead").tap()
    expect(phone.get_by_text("Nothing needs you")).to_be_visible()
    assert description("port").endswith("Use 8080")
    phone.get_by_role("button", name="Menu").tap()
    phone.get_by_role("link", name="Tasks").tap()
    expect(phone.locator("#result_list")).to_contain_text("Choose port")
    phone.close()

    ask("name")
    ask("size")
    page = open_console()
    page.get_by_label("Answer").last.fill("Half typed")
    page.keyboard.press("Escape")
    for key in ("j", "Tab"):
        page.keyboard.press(key)
    page.keyboard.type("Call it Juniper")
    with page.expect_navigation():
        page.keyboard.press("Control+Enter")
    wait_for(lambda: description("name").endswith("Call it Juniper"))
    expect(page.get_by_label("Answer")).to_have_value("Half typed")
    page.keyboard.type("gt")
    page.locator("#action-toggle").check()
    page.locator("[name=action]").select_option("cancel")
    press(page, "Run")
    expect(page.locator(".chosen-rows li")).to_have_count(3)
    press(page, "Cancel task")
    expect(page.get_by_text("done for 3 of 3")).to_be_visible()


@pytest.mark.slow
def test_the_morning_review_of_a_stack(open_console, server, shop):
    shop.commit({".tendril.toml": config_text(landing.AGENT, gate=landing.GATE, top='protect = ["prices"]')})
    names = ["store", "prices", "mail", "banner", "footer"]
    for before, name in zip(["", *names], names, strict=False):
        script = landing.script(f"echo the-{name}-line > {name}", f"echo I wrote the {name}.")
        task = {"id": name, "title": f"Add the {name}", "description": script, "assignee": "tendril"}
        needs = {"dependencies": [before] if before else []}
        server.client.post("/tasks", json={"status": "pending", **task, **needs}).raise_for_status()

    page = open_console()
    expect(page.locator(".item")).to_contain_text("5 waiting for you")  # the night has passed
    page.get_by_role("link", name="Review the stack").click()
    expect(page.locator("#first .jump")).to_contain_text(["Add the prices"])
    page.locator("#first .jump").click()
    expect(page.locator("#plan-2")).to_contain_text("I wrote the prices.")
    expect(page.locator("#plan-2 .line.add")).to_contain_text(["the-prices-line"])
    expect(page.locator("#plan-2 .file")).to_have_count(1)

    page.locator("#plan-4").get_by_role("button", name="Reject…").click()
    page.get_by_role("dialog").get_by_label("Reason").fill("No banners")
    press(page, "Reject")
    expect(page.locator(".standing")).to_contain_text("It leaves out Add the footer")
    press(page, "Merge 3 plans")
    expect(page.get_by_text("You have merged 3 plans.")).to_be_visible()
    wait_for(lambda: landing.trailers(shop, "Tendril-Task") == names[:3])

    expect(page.locator(".item")).to_contain_text(["No banners"])
    press(page, "Redo without it")
    expect(page.locator(".item.is-review")).to_contain_text("I wrote the footer.")
    press(page, "Merge")
    wait_for(lambda: landing.trailers(shop, "Tendril-Task") == [*names[:3], "footer"])
    assert "banner" not in shop.files("main")


def start_plan(server, title, *lines):
    plan = server.client.post("/api/v1/plans", json={"title": title, "description": landing.script(*lines)}).json()
    for step in ("approve", "run"):
        server.client.post(f"/api/v1/plans/{plan['id']}/{step}").raise_for_status()
    return f"{server.url}/admin/plans/plan/{plan['id']}/change/"


@pytest.mark.slow
def test_a_failed_plan_is_taken_over_previewed_landed_and_reverted(open_console, server, shop):
    preview = json.dumps(f"{sys.executable} -m http.server $PORT --bind 127.0.0.1")
    config = config_text(landing.AGENT, top=f"attempts = 1\npreview = {preview}")
    shop.commit({".tendril.toml": config, "answer": "42\n"})
    page = open_console()
    page.goto(start_plan(server, "Add the price", "echo 41 > answer", "echo 10 > price"))
    expect(page.locator(".standing .primary").first).to_have_text("Run again")

    press(page, "Check out")
    worktree = Repo(Path(page.locator("#by-hand code").inner_text()))
    worktree.write({"answer": "42\n"})
    press(page, "Verify my changes")
    expect(page.get_by_text("edits that are not committed: answer")).to_be_visible()
    worktree.git("commit", "-am", "Mend the answer", "--author", "Ada <ada@shop.invalid>")
    press(page, "Verify my changes")
    expect(page.locator(".standing")).to_contain_text("merge it")

    press(page, "Start a preview")
    address = page.locator("#preview a").get_attribute("href")  # it arrives without a reload
    assert page.request.get(f"{address}/price").text() == "10\n"
    press(page, "Stop the preview")
    press(page, "Merge")
    expect(page.locator(".standing")).to_contain_text("It landed on main")
    assert landing.trailers(shop, "Co-authored-by") == ["Ada", "<ada@shop.invalid>"]

    page.get_by_role("link", name="Revert…").click()
    page.get_by_label("Reason").fill("Too cheap.")
    page.get_by_role("button", name="Revert").dblclick()
    expect(page.get_by_role("heading", name='Revert "Add the price"')).to_be_visible()
    expect(page.locator(".standing")).to_contain_text("It landed on main")
    assert ("price" in shop.files("main"), len(server.client.get("/api/v1/plans").json())) == (False, 2)
    page.locator(".facts").get_by_role("link", name="Add the price").click()
    expect(page.locator(".standing")).to_contain_text("It was reverted by")


@pytest.mark.slow
def test_a_conflict_is_followed_on_the_merge_queues_page(open_console, server, shop):
    shop.commit({".tendril.toml": config_text(landing.AGENT, gate=landing.GATE)})
    first = start_plan(server, "Say hello", "echo hello > answer")
    second = start_plan(server, "Say bye", "grep -q '<<<<' answer && echo hello, bye > answer || echo bye > answer")
    queue = open_console()
    expect(queue.locator(".item.is-review")).to_have_count(2)
    queue.get_by_role("link", name="Merge queue").click()
    queue.mouse.move(0, 0)
    page = open_console()
    for url in (first, second):
        page.goto(url)
        press(page, "Merge")
        expect(page.locator(".timeline").last).to_contain_text("Queued by admin")

    expect(queue.locator("#landed")).to_contain_text("Say hello")  # all without a reload
    steps = ["Queued by admin", "Sent back by tendril", "Started", "Verified", "Held for a person"]
    expect(queue.locator("#left .timeline li")).to_contain_text(steps)
    expect(page.locator("#since-merge .line.add")).to_have_text(["bye", "hello, bye"])
    press(page, "Merge")
    expect(queue.locator("#landed")).to_contain_text("Say bye")
    assert shop.show("main", "answer") == "hello, bye"

    queue.context.clear_cookies()
    expect(queue.get_by_text("You are signed out")).to_be_visible()
    expect(queue.get_by_text("Live", exact=True)).to_be_hidden()


@pytest.mark.slow
def test_screenshots_are_compared_with_a_slider_and_at_their_actual_size(open_console, server, shop):
    serve = json.dumps(f"{sys.executable} -m http.server $PORT --bind 127.0.0.1")
    config = config_text(landing.AGENT, gate="true", more=f'[gates.home]\nsuite = "visual"\nserve = {serve}')
    shop.commit({".tendril.toml": config, "index.html": "<body bgcolor=red>"})
    page = open_console()
    page.goto(start_plan(server, "Paint it", "echo '<body bgcolor=blue>' > index.html"))
    compare = page.locator(".compare").first
    pictures = compare.locator(".pictures")
    expect(pictures.locator(".after")).to_have_js_property("naturalWidth", 1280)
    expect(pictures.locator(".before")).to_have_js_property("naturalWidth", 1280)

    def colour_in_the_middle():
        shown = Image.open(BytesIO(pictures.screenshot())).convert("RGB")
        return shown.getpixel((shown.width // 2, shown.height // 2))

    width = pictures.bounding_box()["width"]
    for share, colour in ((0.9, (255, 0, 0)), (0.1, (0, 0, 255))):
        pictures.click(position={"x": width * share, "y": 100})
        assert colour_in_the_middle() == colour
    compare.get_by_label("Actual size").check()
    assert 600 < width < pictures.locator(".after").bounding_box()["width"] == 1280
    assert page.evaluate("document.documentElement.scrollWidth") <= 1280  # only its frame scrolls
