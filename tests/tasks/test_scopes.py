"""Tokens as Shipwright provisions them, against a fake of its agents service on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tendril.core.auth import agent_repos


class FakeAgentsService(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append((self.path, self.headers["Authorization"]))
        self.server.answering.wait(60)
        status, body = self.server.reply
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def service(settings, monkeypatch):
    monkeypatch.setattr(agent_repos, "_recent", {})
    with ThreadingHTTPServer(("127.0.0.1", 0), FakeAgentsService) as server:
        server.asked, server.reply = [], (200, json.dumps({"name": "Ann", "repos": ["acme/shop"]}))
        server.answering = threading.Event()
        server.answering.set()
        server.url = settings.SHIPWRIGHT_TASK_STORE_AGENTS_URL = f"http://127.0.0.1:{server.server_port}"
        settings.SHIPWRIGHT_TASK_STORE_AGENTS_API_KEY = "service-key"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.answering.set()
        server.shutdown()


def sight(client):
    page = client.get("/tasks").json()
    return [task["id"] for task in page["tasks"]], page["scopeDegraded"]


@pytest.fixture
def provisioned(api_for, add):
    add("own", assignee="ann/1")
    add("pool")
    return api_for(agent_id="ann/1")


def test_the_service_gives_the_scope_for_a_while(service, provisioned, monkeypatch):
    monkeypatch.setattr(agent_repos, "REUSE_SECONDS", 0)
    assert sight(provisioned) == (["own", "pool"], False)
    monkeypatch.setattr(agent_repos, "REUSE_SECONDS", 600)
    service.reply = 200, '{"repos": []}'
    assert sight(provisioned) == sight(provisioned) == (["own"], False)
    assert service.asked == [("/agents/ann%2F1", "Bearer service-key")] * 2


@pytest.mark.parametrize("reply", [(500, "{}"), (404, "{}"), (200, "<html>"), (200, '{"repos": "acme/shop"}')])
def test_a_failed_look_up_empties_the_pool_and_is_not_reused(service, provisioned, reply):
    working, service.reply = service.reply, reply
    assert sight(provisioned) == (["own"], True)
    assert provisioned.post("/tasks/pool/claim").status_code == 403
    service.reply = working
    assert sight(provisioned) == (["own", "pool"], False)


def test_a_silent_service_is_given_up_on(service, provisioned, monkeypatch):
    monkeypatch.setattr(agent_repos, "TIMEOUT_SECONDS", 0.1)
    service.answering.clear()
    assert sight(provisioned) == (["own"], True)


def test_nobody_else_is_looked_up(service, api, api_for, provisioned, settings):
    assert sight(api) == (["own", "pool"], False)
    assert sight(api_for(agent_id="bob", repos=[])) == ([], False)
    settings.SHIPWRIGHT_TASK_STORE_AGENTS_URL = ""
    assert sight(provisioned) == (["own"], False)
    assert service.asked == []


@pytest.mark.slow
def test_provisioning_with_the_seed_token(service, start_server):
    env = {
        "TASK_STORE_SEED_ADMIN_TOKEN": "the-seed-token",
        "SHIPWRIGHT_TASK_STORE_AGENTS_URL": service.url,
        "SHIPWRIGHT_TASK_STORE_AGENTS_API_KEY": "service-key",
    }
    client = start_server(env=env).client
    client.headers["Authorization"] = "Bearer the-seed-token"
    client.post("/tasks", json={"id": "pool", "title": "t", "status": "pending", "repo": "acme/shop"})
    minted = client.post("/tokens", json={"label": "Ann", "agentId": "ann"}).json()
    client.headers["Authorization"] = f"Bearer {minted['rawToken']}"
    assert sight(client) == (["pool"], False)
