"""Signing in and OAuth behind a real nginx that ends TLS, set up as docs/deployment.md says."""

import re
import shutil
import socket
import ssl
import subprocess
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
from authlib.integrations.httpx_client import OAuth2Client
from playwright.sync_api import sync_playwright

from tests.support.needs import need
from tests.support.servers import Program, free_port

pytestmark = pytest.mark.slow

DOCS = Path(__file__).parents[2] / "docs/deployment.md"
CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server {{
        listen 127.0.0.1:{port} ssl;
        ssl_certificate cert.pem;
        ssl_certificate_key key.pem;
        location = /callback {{ default_type text/plain; return 200; }}
        {location}
    }}
}}
"""


class Nginx(Program):
    def __init__(self, folder, port, upstream):
        self.port = port
        openssl = [
            need(shutil.which("openssl"), "openssl"),
            "req",
            "-x509",
            "-nodes",
            "-days",
            "1",
            "-subj",
            "/CN=test",
        ]
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-keyout", "key.pem", "-out", "cert.pem"]
        subprocess.run([*openssl, *key, "-addext", "subjectAltName=IP:127.0.0.1"], cwd=folder, check=True)
        location = re.search(r"```nginx\n(.*?)```", DOCS.read_text(), re.DOTALL)[1]
        location = location.replace("http://127.0.0.1:5010", upstream)
        (folder / "nginx.conf").write_text(CONFIG.format(port=port, location=location))
        program = need(shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin"), "nginx")
        super().__init__(["-p", folder, "-c", "nginx.conf", "-e", "stderr"], home=folder / "home", command=[program])

    def ready(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True
        return False


@pytest.fixture
def tab():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=need(shutil.which("chromium"), "Chromium"))
        page = browser.new_page(ignore_https_errors=True)  # the test's own certificate; the API clients check it
        page.set_default_timeout(60_000)
        yield page


def register_client(tab, url, name, redirect=""):
    tab.goto(f"{url}/admin/core/oauthclient/add/")
    tab.fill("[name=name]", name)
    tab.check("[value='plans:read']")
    tab.fill("[name=redirect_uris]", redirect)
    tab.get_by_role("button", name="Register a client").click()
    tab.get_by_text("Copy it now").wait_for()
    return tab.locator(".form code").all_inner_texts()


def test_people_and_programs_get_in_through_the_proxy(start_server, launch, tmp_path, tab):
    port, requested = free_port(), []
    url = f"https://127.0.0.1:{port}"
    server = start_server(env={"TENDRIL_URL": url})
    launch(Nginx(tmp_path, port, server.url))
    checked = {"verify": ssl.create_default_context(cafile=tmp_path / "cert.pem"), "trust_env": False, "timeout": 60}
    tab.on("request", lambda request: requested.append(request.url))

    page = tab.goto(url)
    assert page.headers["strict-transport-security"].startswith("max-age=31536000")
    tab.fill("[name=username]", "admin")
    tab.fill("[name=password]", server.password)
    tab.press("[name=password]", "Enter")
    tab.wait_for_url(f"{url}/admin/")
    assert {cookie["name"]: cookie["secure"] for cookie in tab.context.cookies()} == {
        "sessionid": True,
        "csrftoken": True,
    }

    callback = f"{url}/callback"
    client = register_client(tab, url, "Editor", callback)
    with OAuth2Client(*client, redirect_uri=callback, code_challenge_method="S256", **checked) as app:
        tab.goto(app.create_authorization_url(f"{url}/oauth/authorize", code_verifier="v" * 50)[0])
        tab.get_by_role("button", name="Allow").click()
        tab.wait_for_url(f"{callback}?*")
        assert httpx.URL(tab.url).params["iss"].startswith(url)
        app.fetch_token(f"{url}/oauth/token", authorization_response=tab.url, code_verifier="v" * 50)
        app.refresh_token(f"{url}/oauth/token")
        assert app.get(f"{url}/api/v1/plans").json() == []

    with OAuth2Client(*register_client(tab, url, "Machine"), **checked) as machine:
        machine.fetch_token(f"{url}/oauth/token", grant_type="client_credentials")
        assert machine.get(f"{url}/api/v1/plans").json() == []
        assert machine.post(f"{url}/api/v1/plans", json={"title": "t"}).status_code == 403

    bulk = [{"title": "t", "status": "pending", "description": "x" * 2_000_000}]  # over nginx's default limit
    assert (
        httpx.post(
            f"{url}/tasks/bulk", json=bulk, headers={"Authorization": f"Bearer {server.token}"}, **checked
        ).status_code
        == 200
    )
    assert [address for address in requested if not address.startswith((url, "data:"))] == []
    assert server.client.get("/admin/login/").headers["Location"] == f"{url}/admin/login/"
