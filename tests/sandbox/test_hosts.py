"""The rules of the fence that need no process: grants, look-ups and the Seatbelt profile."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tendril.core.network.hosts import Allowed, Endpoint, Refusal, canonical, in_urls
from tendril.core.processes import Command, grants, seatbelt

LABEL = st.from_regex(r"[a-z][a-z0-9-]{0,10}", fullmatch=True)
NAME = st.lists(LABEL, min_size=1, max_size=4).map(".".join)
HOST = NAME | st.ip_addresses().map(str)
PORT = st.integers(1, 65535) | st.sampled_from([80, 443])


@given(HOST.map(canonical), PORT)
def test_the_line_of_a_refusal_allows_what_was_refused(host, port):
    allowed = Allowed([Refusal(host, port).entry])
    assert allowed.covers(host, port)
    assert not allowed.covers(f"x{host}", port)
    assert not allowed.covers(host, port + 1)


@pytest.mark.parametrize("text", ["", "https://a.test", "a.test/path", "a.test:0", "a.test:70000", "a b", "a.*.test"])
def test_what_is_no_host_is_refused(text):
    with pytest.raises(ValueError, match="must be a host"):
        Endpoint.parse(text)


@pytest.mark.parametrize(
    ("text", "hosts"),
    [
        ("postgres://me:p@ss@DB.test/shop", ["db.test:5432"]),
        ("postgresql+asyncpg://[::1]:6543", ["localhost:6543"]),
        ("jdbc:sqlserver://db.test;user=me", ["db.test:1433"]),
        ("mongodb://a.test,b.test:1/x", ["a.test:27017", "b.test:1"]),
        ("https://proxy.test|http://other.test,direct", ["proxy.test:443", "other.test:80"]),
        ("file:///opt/wheels sqlite:///db https://*.test unknown://a.test db.test:5432", []),
    ],
)
def test_a_url_grants_its_host_and_port(text, hosts):
    assert in_urls(text) == hosts


def test_an_index_is_granted_and_a_proxy_is_not(own_home, monkeypatch):
    monkeypatch.setenv("GOPROXY", "https://go.test,direct")
    monkeypatch.setenv("HTTPS_PROXY", "http://proxy.test:1")
    monkeypatch.setenv("NOT_PASSED_ON", "http://other.test")
    files = {
        ".config/pip/pip.conf": "proxy = http://proxy.test:2\nextra-index-url =\n  https://pip.test/simple\n",
        ".yarnrc.yml": 'httpsProxy: "http://proxy.test:3"\nnpmRegistryServer: "https://yarn.test" # http://docs.test\n',
        ".condarc": "proxy_servers:\n  https: http://proxy.test:4\n",
    }
    for name, text in files.items():
        (own_home / name).parent.mkdir(parents=True, exist_ok=True)
        (own_home / name).write_text(text)

    found = {host for grant in grants.automatic(Command([], Path(), Path())) for host in grant.hosts}

    assert {host for host in found if ".test" in host} == {"go.test:443", "pip.test:443", "yarn.test:443"}
    assert "direct:443" not in found


def test_seatbelt_closes_the_network_and_the_servers_that_are_there_already():
    netstat = """Proto Recv-Q Send-Q  Local Address          Foreign Address        (state)
tcp4       0      0  127.0.0.1.5432         *.*                    LISTEN
tcp46      0      0  *.6379                 *.*                    LISTEN
tcp4       0      0  127.0.0.1.50000        *.*                    LISTEN
tcp4       0      0  127.0.0.1.50001        127.0.0.1.5432         ESTABLISHED
"""
    allowed = Allowed(["api.test", "localhost:6379", "db.test:3306"])
    assert seatbelt.network_rules(allowed, 50000, netstat).splitlines() == [
        '(deny network-outbound (remote ip "*:*"))',
        '(allow network-outbound (remote tcp "*:3306"))',
        '(allow network-outbound (remote ip "localhost:*"))',
        '(deny network-outbound (remote tcp "localhost:5432"))',
    ]
