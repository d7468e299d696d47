import secrets

import httpx2
import pytest
from django.db import connection

from tendril.core.auth import tokens
from tendril.core.http.gateway import Gateway


@pytest.fixture
def transport(db, settings, monkeypatch):
    """The production WSGI application with the sample routes, called from an address of this test's own."""
    settings.ROOT_URLCONF = "tests.http.sample"
    settings.WHITENOISE_AUTOREFRESH = True  # spares each test the scan of all static files
    monkeypatch.setattr(connection, "close_if_unusable_or_obsolete", lambda: None)  # it holds the test's transaction
    return httpx2.WSGITransport(Gateway(), remote_addr=f"2001:db8::{secrets.token_hex(2)}:{secrets.token_hex(2)}")


@pytest.fixture
def bearing(transport):
    def client(token=None):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return httpx2.Client(transport=transport, base_url="http://localhost", headers=headers)

    return client


@pytest.fixture
def web_for(bearing):
    return lambda **powers: bearing(tokens.mint(actor="test", **powers)[1])


@pytest.fixture
def web(web_for):
    return web_for()
