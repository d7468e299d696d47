"""What only a real web server shows."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tendril.core.http import bodies
from tests.support.waiting import wait_for


@pytest.mark.slow
def test_several_processes_share_limits_and_revocations(start_server):
    server = start_server(env={"TENDRIL_RATE_LIMIT": "40/9999d", "TENDRIL_WEB_PROCESSES": "3"})
    token = server.client.post("/tokens", content=iter([b'{"label":', b' "chunked"}'])).json()
    assert token["label"] == "chunked"

    def statuses(count):
        headers = {"Authorization": f"Bearer {token['rawToken']}", "Connection": "close"}
        with httpx.Client(base_url=server.url, headers=headers, timeout=120) as client, ThreadPoolExecutor(8) as pool:
            return Counter(pool.map(lambda _: client.get("/api/v1/events").status_code, range(count)))

    assert statuses(60) == {200: 40, 429: 20}
    server.client.delete(f"/tokens/{token['id']}")
    assert statuses(20) == {401: 20}

    too_large = b" " * (bodies.MAX_BYTES * 4)
    for body in (too_large, iter([too_large])):
        assert server.client.post("/tokens", content=body).json()["code"] == "BODY_TOO_LARGE"
    assert "'\N{SEEDLING}'" in server.client.delete("/tokens/\N{SEEDLING}").json()["detail"]
    assert server.client.delete("/tokens/%ff").status_code == 404
    assert server.client.get("/static/admin/css/base.css").status_code == 200


@pytest.mark.slow
def test_a_database_outage_is_503_and_ends_by_itself(start_serve, postgres):
    client = start_serve().client
    assert client.get("/api/v1/events").status_code == 200
    postgres.stop()
    try:
        for headers in ({}, {"Authorization": "Bearer needs-a-look-up"}):
            reply = client.get("/api/v1/events", headers=headers)
            assert (reply.status_code, reply.json()["code"]) == (503, "DATABASE_UNAVAILABLE")
            assert "RateLimit-Limit" in reply.headers
    finally:
        postgres.start()
    wait_for(lambda: client.get("/api/v1/events").status_code == 200)
