"""The two pages of the APIs, in Chromium."""

import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from authlib.integrations.httpx_client import OAuth2Client
from playwright.sync_api import sync_playwright

from tests.support.needs import need


class Callback(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()


@pytest.fixture
def callback():
    with ThreadingHTTPServer(("127.0.0.1", 0), Callback) as app:
        threading.Thread(target=app.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{app.server_port}/callback"
        app.shutdown()


@pytest.fixture
def tab():
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=need(shutil.which("chromium"), "Chromium")).new_page()
        page.set_default_timeout(120_000)
        yield page


@pytest.mark.slow
def test_a_person_browses_the_schema_and_lets_an_app_in(start_server, callback, tab):
    server, requested = start_server(), []
    tab.on("request", lambda request: requested.append(request.url))
    tab.goto(f"{server.url}/api/v1/docs")
    tab.get_by_text("/api/v1/events").first.wait_for()
    assert all(url.startswith((server.url, "data:")) for url in requested)

    register = ["oauth_client", "Editor <b>", "--public", "--scope=plans:read", f"--redirect-uri={callback}"]
    command = [sys.executable, "-m", "django", *register, "--settings=tendril.settings"]
    client_id = subprocess.check_output(command, env=server.env, text=True).strip().removeprefix("CLIENT_ID=")
    with OAuth2Client(client_id, redirect_uri=callback, code_challenge_method="S256", timeout=120) as app:
        tab.goto(app.create_authorization_url(f"{server.url}/oauth/authorize", code_verifier="v" * 50)[0])
        tab.fill("[name=username]", "admin")
        tab.fill("[name=password]", server.password)
        tab.press("[name=password]", "Enter")
        tab.get_by_role("heading", name="Let Editor <b> act as admin?").wait_for()
        tab.get_by_role("button", name="Allow").click()
        tab.wait_for_url(f"{callback}?*")
        app.fetch_token(f"{server.url}/oauth/token", authorization_response=tab.url, code_verifier="v" * 50)
        assert app.get(f"{server.url}/api/v1/plans").json() == []
