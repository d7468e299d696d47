"""Name look-ups under each fence. The only name server that a command is pointed at is the test's own."""

import platform
import socket
import struct
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tendril.core.network import names
from tendril.core.network.hosts import Allowed
from tendril.core.network.name_server import NameServer, Query
from tendril.core.processes.fence import Kind
from tests.support.needs import need

pytestmark = pytest.mark.usefixtures("made_up_names")


def query_for(name):
    question = b"".join(bytes([len(label)]) + label.encode() for label in name.split(".")) + b"\0\0\1\0\1"
    return struct.pack("!6H", 7, 0x100, 1, 0, 0, 0) + question


@pytest.fixture
def name_server(monkeypatch):
    """Stands for the machine's. It answers nothing."""
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        server.setblocking(False)
        settings = names.ResolverSettings(frozenset([server.getsockname()]))
        monkeypatch.setattr(names, "resolver_settings", lambda: settings)
        yield server


@pytest.fixture
def python(each_fence, sh, name_server):
    """Runs code whose C library asks `name_server`, unless a namespace has given it another."""
    need(platform.libc_ver()[0] == "glibc", "glibc")
    address = struct.pack("H", socket.AF_INET) + struct.pack("!H4B", name_server.getsockname()[1], 127, 0, 0, 1)
    point = f"""import ctypes
libc = ctypes.CDLL(None); libc.__res_init(); libc.__res_state.restype = ctypes.c_void_p
ctypes.memmove(libc.__res_state() + 16, {struct.pack("i", 1) + address}, 12)  # nscount, and the first server"""
    start = f"from socket import *\n{point if each_fence is Kind.SECCOMP else ''}"
    return lambda code, **fields: sh([sys.executable, "-S", "-c", f"{start}\n{code}"], **fields)


def test_plain_tcp_goes_by_name_and_no_look_up_gets_out(python, outside, name_server):
    port = outside().port
    code = f"""for host in ("db.test", "a.shard.test", "other.test"):
    print(socket().connect_ex(getaddrinfo(host, {port})[0][4]) == 0)"""

    output = python(code, hosts=[f"db.test:{port}", f"*.shard.test:{port}"]).output

    assert output.splitlines()[:3] == ["True", "True", "False"]
    assert f'`hosts = ["other.test:{port}"]`' in output
    with pytest.raises(BlockingIOError):
        name_server.recv(1)


def test_a_test_that_expects_an_unknown_name_can_pass(python, monkeypatch):
    def unknown(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "No such name")

    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    code = """for host in ("shop.invalid", "does.not.exist"):
    try: getaddrinfo(host, 80)
    except gaierror as error: print(error.errno == EAI_NONAME)"""

    assert python(code, hosts=["does.not.exist"]).output.splitlines() == [
        "True",
        "True",
        "[tendril] does.not.exist is allowed, but this machine cannot reach it: No such name.",
    ]


def test_connecting_a_udp_socket_to_learn_ones_own_address_works(python, name_server):
    code = f"""import os
probe = socket(type=SOCK_DGRAM); probe.setblocking(False); probe.connect({name_server.getsockname()})
print(probe.getsockname()[0], os.get_blocking(probe.fileno()), probe.get_inheritable())"""
    assert python(code).output == "127.0.0.1 False False\n"


def test_a_resolver_that_does_not_connect_may_ask_for_granted_names_only(use_fence, sh, name_server):
    use_fence(Kind.SECCOMP)
    code = f"""from socket import *
for query in {[query_for("other.test"), query_for("db.test")]}:
    try: socket(type=SOCK_DGRAM).sendto(query, {name_server.getsockname()})
    except OSError: pass"""

    output = sh([sys.executable, "-S", "-c", code], hosts=["db.test"]).output

    assert name_server.recv(512) == query_for("db.test")
    assert '`hosts = ["other.test"]`' in output


@pytest.mark.parametrize(
    ("asked", "meant"),
    [
        ("DB.corp.test", "db"),
        ("wiki.corp.test", "wiki.corp.test"),
        ("pypi.org.corp.test", "pypi.org"),
        ("a.invalid.corp.test", "a.invalid"),
        ("a.b.corp.test", "a.b.corp.test"),
    ],
)
def test_a_search_domain_is_no_part_of_a_name(asked, meant):
    settings = names.ResolverSettings(search=("corp.test",))
    server = NameServer(Allowed(["db:5432", "wiki.corp.test", "pypi.org"]), print, settings)
    assert server.meant_by(Query.parse(query_for(asked))) == meant


@given(st.binary(max_size=60))
def test_any_bytes_are_no_query_or_get_a_reply_with_their_id(rest):
    query = Query.parse(query_for("a")[:12] + rest)
    assert query is None or query.reply(["127.0.0.1", "::1"])[:2] == b"\0\7"
