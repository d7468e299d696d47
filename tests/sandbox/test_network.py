"""What a command can reach under each fence. Every server is the test's own."""

import os
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

from tendril.core.errors import Unavailable
from tendril.core.network.checkpoint import Checkpoint
from tendril.core.network.hosts import Allowed, Grant, Refusal
from tendril.core.network.proxy import UserProxy
from tendril.core.processes import fence, reserve_slot
from tendril.core.processes.fence import Kind
from tendril.core.processes.servers import listens
from tests.support.needs import need
from tests.support.waiting import wait_for

pytestmark = pytest.mark.usefixtures("made_up_names", "curl")

CURL = "curl -sS --max-time 60"


def python(code):
    return [sys.executable, "-S", "-c", f"from socket import *\n{code}"]


def test_a_server_on_this_machine_is_refused_with_the_line_that_allows_it(each_fence, sh, outside):
    server, heard = outside(), []
    script = f"{CURL} localhost:{server.port} || {CURL} 127.0.0.1:{server.port}"

    refused = sh(script, observer=heard.append)

    assert (refused.ok, server.seen) == (False, [])
    assert refused.output.count(f'add `hosts = ["localhost:{server.port}"]` under [sandbox]') == 1
    assert [news for news in heard if isinstance(news, Refusal)] == [Refusal("localhost", server.port)]
    assert sh(script, hosts=[f"localhost:{server.port}"]).output == "reached"
    assert sh(script, hosts=["*"]).output == "reached"


def test_a_grant_is_for_one_address_and_one_port(each_fence, sh, outside):
    granted, other_port = outside("127.0.0.2"), outside("127.0.0.2")
    other_address = outside("127.0.0.3", granted.port)
    places = [f"127.0.0.2:{granted.port}", f"127.0.0.2:{other_port.port}", f"127.0.0.3:{granted.port}"]

    output = sh(f"{CURL} --noproxy '*' {' '.join(places)}", hosts=places[:1]).output

    assert [len(server.seen) for server in (granted, other_port, other_address)] == [1, 0, 0]
    assert [f'hosts = ["{place}"]' in output for place in places] == [False, True, True]


def test_localhost_includes_ipv6(each_fence, sh, outside):
    try:
        server = outside("::1")
    except OSError:
        pytest.skip("needs ::1")
    script = f"{CURL} -g [::1]:{server.port}"
    assert f'hosts = ["localhost:{server.port}"]' in sh(script).output
    assert sh(script, hosts=[f"localhost:{server.port}"]).output == "reached"


def test_a_command_reaches_its_own_servers_and_polling_for_one_is_no_refusal(each_fence, sh):
    with reserve_slot() as slot:
        code = f"""import os
assert socket().connect_ex(("127.0.0.1", {slot.port}))
server = create_server(("", {slot.port}))
if not os.fork():
    address = getaddrinfo("localhost", {slot.port}, AF_INET, SOCK_STREAM, flags=AI_ADDRCONFIG)[0][4]
    create_connection(address).sendall(b"tcp")
    os._exit(0)
datagrams = socket(type=SOCK_DGRAM)
datagrams.bind(("127.0.0.1", 0))
socket(type=SOCK_DGRAM).sendto(b"udp", datagrams.getsockname())
left, right = socketpair()
left.sendmsg([b"unix"])
print(*(end.recv(9).decode() for end in (server.accept()[0], datagrams, right)))"""
        assert sh(python(code)).output == "tcp udp unix\n"
        # As with BASE_URL=http://localhost:3000 in `env`, for a server that the tests start.
        assert sh(python(code), hosts=[f"localhost:{slot.port}"]).output == "tcp udp unix\n"


@pytest.mark.parametrize("send", ["sendto(b'x', to)", "sendmsg([b'x'], [], 0, to)", "connect(to); out.send(b'x')"])
def test_no_datagram_gets_out(each_fence, sh, send):
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        code = python(f"to = {server.getsockname()}; out = socket(type=SOCK_DGRAM); out.{send}")
        sh(code)
        with pytest.raises(BlockingIOError):
            server.recv(1, socket.MSG_DONTWAIT)
        sh(code, hosts=["*"])
        assert server.recv(1) == b"x"


def test_web_hosts_are_granted_by_name(each_fence, sh, outside):
    server = outside()
    hosts = [f"api.shop.test:{server.port}", f"*.cdn.test:{server.port}"]
    for host in ("api.shop.test", "API.Shop.test.", "a.b.cdn.test"):
        assert sh(f"{CURL} {host}:{server.port}", hosts=hosts).output == "reached"
    server.seen.clear()

    output = sh(f"{CURL} shop.test:{server.port} xcdn.test:{server.port} https://other.test", hosts=hosts).output

    assert server.seen == []
    for entry in (f"shop.test:{server.port}", f"xcdn.test:{server.port}", "other.test"):
        assert f'`hosts = ["{entry}"]`' in output


def test_plain_tcp_to_a_granted_name_keeps_a_half_closed_connection(use_fence, sh):
    use_fence(Kind.NAMESPACE)
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor() as pool:

        def count():
            with server.accept()[0] as client, client.makefile("rb") as stream:
                client.sendall(b"%d" % len(stream.read()))

        port = server.getsockname()[1]
        server.settimeout(60)
        pool.submit(count)
        code = f"db = create_connection(('db', {port})); db.sendall(bytes(5_000_000)); db.shutdown(SHUT_WR)"
        assert sh(python(f"{code}; print(int(db.recv(9)))"), hosts=[f"db:{port}"]).output == "5000000\n"


def test_the_seccomp_fence_admits_the_addresses_of_a_granted_name(use_fence, sh, outside):
    use_fence(Kind.SECCOMP)
    server = outside()
    other = outside("127.0.0.2", server.port)
    output = sh(f"{CURL} --noproxy '*' 127.0.0.[1-2]:{server.port}", hosts=[f"db.test:{server.port}"]).output
    assert (len(server.seen), other.seen) == (1, [])
    assert f'hosts = ["127.0.0.2:{server.port}"]' in output


def test_a_granted_host_that_is_down_is_told_from_a_refusal(each_fence, sh):
    with socket.socket() as nobody:
        nobody.bind(("127.0.0.1", 0))
        place = f"api.test:{nobody.getsockname()[1]}"
        output = sh(f"{CURL} {place}", hosts=[place]).output
    assert f"{place} is allowed, but this machine cannot reach it: Connection refused." in output
    assert "hosts =" not in output


def test_what_is_sent_just_before_the_end_arrives(each_fence, sh):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        sh(python(f"create_connection(('127.0.0.1', {port})).sendall(b'last')"), hosts=[f"localhost:{port}"])
        server.settimeout(60)
        with server.accept()[0] as client:
            assert client.recv(9) == b"last"


def test_the_users_proxy_carries_granted_hosts_only_and_keeps_its_login(each_fence, sh, outside, monkeypatch):
    proxy, direct = outside(), outside()
    for name in ("http_proxy", "HTTPS_PROXY"):
        monkeypatch.setenv(name, f"http://me:p%40ss-word@127.0.0.1:{proxy.port}")
    monkeypatch.setenv("NO_PROXY", ".inner.test")
    script = f"""{CURL} http://api.test/a?b; {CURL} --proxytunnel http://api.test/c; {CURL} x.inner.test:{direct.port}
        {CURL} http://other.test https://other.test; {CURL} --noproxy '*' 127.0.0.1:{proxy.port}; env"""

    output = sh(script, hosts=["api.test", f"x.inner.test:{direct.port}"]).output

    assert [line for line, _ in proxy.seen] == [
        "GET http://api.test/a?b HTTP/1.1",
        "CONNECT api.test:80 HTTP/1.1",
        "GET /c HTTP/1.1",
    ]
    assert [headers["Proxy-Authorization"] for _, headers in proxy.seen] == [*["Basic bWU6cEBzcy13b3Jk"] * 2, None]
    assert [line for line, _ in direct.seen] == ["GET / HTTP/1.1"]
    assert 'hosts = ["other.test"]' in output
    assert "me:" not in output


def test_a_tool_whose_own_settings_name_the_users_proxy_goes_through_ours(each_fence, sh, outside, monkeypatch):
    proxy = outside()
    monkeypatch.setenv("HTTP_PROXY", url := f"http://127.0.0.1:{proxy.port}")
    sh(f"git config --global http.proxy {url}; git ls-remote http://git.test/a", hosts=["git.test"])
    assert proxy.seen[0][0].startswith("GET http://git.test/a/info/refs")


@pytest.mark.parametrize("option", ["", "-H 'Transfer-Encoding: chunked'"])
def test_the_proxy_carries_a_body(use_fence, sh, outside, workdir, option):
    use_fence(Kind.SECCOMP)
    server = outside()
    (workdir / "body").write_bytes(os.urandom(2_000_000))
    script = f"{CURL} {option} --data-binary @body api.test:{server.port} | cmp - body && echo same"
    assert sh(script, hosts=[f"api.test:{server.port}"]).output == "same\n"


def test_the_proxy_takes_one_request_on_a_connection_and_names_what_is_wrong(use_fence, sh, outside, monkeypatch):
    use_fence(Kind.SECCOMP)
    proxy = outside()
    monkeypatch.setenv("HTTP_PROXY", f"127.0.0.1:{proxy.port}")
    monkeypatch.setenv("HTTPS_PROXY", f"socks5://127.0.0.1:{proxy.port}")
    code = r"""import os
def ask(*requests):
    link = create_connection(("127.0.0.1", int(os.environ["http_proxy"].rpartition(":")[2])))
    for request in requests:
        link.sendall(request + b" HTTP/1.1\r\n\r\n")
        reply = b""
        while not reply.endswith((b"reached", b".\n", b"one\n")) and (more := link.recv(999)):
            reply += more
        print(reply.partition(b"\r\n\r\n")[2].decode().strip())
ask(b"GET http://api.test/", b"GET http://other.test/"); ask(b"GET /"); ask(b"CONNECT api.test:443")"""
    lines = sh(python(code), hosts=["api.test"]).output.splitlines()
    assert (lines[0], len(proxy.seen)) == ("reached", 1)
    assert "cannot read this request" in lines[-2]
    assert "must be an http:// or https:// one" in lines[-1]


@pytest.mark.parametrize("family", ["AF_INET", "AF_INET6"])  # Java uses the second for all addresses
def test_the_proxy_serves_only_the_commands_user(outside, family):
    server, (door, far_end) = outside(), socket.socketpair()
    address = "127.0.0.1" if family == "AF_INET" else "::ffff:127.0.0.1"
    for uid in (os.geteuid() + 1, os.geteuid()):
        with (
            Checkpoint(Allowed([f"api.test:{server.port}"]), UserProxy(), print, door.dup(), uid) as gateway,
            socket.socket(getattr(socket, family)) as client,
            suppress(ConnectionError),
        ):
            client.connect((address, gateway.proxy_port))
            client.sendall(b"GET http://api.test:%d/%d HTTP/1.1\r\n\r\n" % (server.port, uid))
            client.recv(1)
    door.close()
    far_end.close()
    assert [line for line, _ in server.seen] == [f"GET /{os.geteuid()} HTTP/1.1"]


def test_the_proxy_leads_to_the_commands_own_servers_and_to_no_other(each_fence, sh, outside, monkeypatch):
    users_proxy, other = outside(), outside("127.0.0.2")
    monkeypatch.setenv("HTTP_PROXY", f"127.0.0.1:{users_proxy.port}")
    code = f"""import subprocess
curl = ["curl", "-sg", "--noproxy", "nothing"]
for host, url in (("127.0.0.2", "127.0.0.2:%d"), ("127.0.0.1", "localhost:%d")):
    server = create_server((host, 0)); server.settimeout(20)
    subprocess.Popen([*curl, url % server.getsockname()[1]])
    print(server.accept()[0].recv(6), flush=True)
subprocess.run([*curl, "127.0.0.2:{other.port}"])"""

    lines = sh(python(code)).output.splitlines()

    assert (lines[:2], other.seen, users_proxy.seen) == (["b'GET / '"] * 2, [], [])
    assert f'hosts = ["127.0.0.2:{other.port}"]' in lines[2]


def test_a_namespace_needs_no_proxy_variables_and_has_ports_and_shared_memory_of_its_own(use_fence, sh, outside):
    use_fence(Kind.NAMESPACE)
    server, file = outside(), Path(f"/dev/shm/tendril-test-{os.getpid()}")
    assert sh(python(f"create_server(('127.0.0.1', {server.port}))")).ok
    assert sh(f"env | grep -iE '^(https?|no)_proxy'; echo x > {file}; ls /dev/shm").output == f"{file.name}\n"
    assert not file.exists()


def test_urls_in_variables_and_package_settings_are_granted_exactly_and_reported(each_fence, sh, outside, own_home):
    database, index, proxy, heard = outside(), outside(), outside(), []
    (own_home / ".npmrc").write_text(
        f"\ufeffregistry=http://localhost:{index.port}/\r\nproxy=http://localhost:{proxy.port}\r\n; see http://docs.test"
    )
    env = {"DATABASE_URL": f"postgres://me:secret-word@127.0.0.1:{database.port}/shop"}

    sh(
        f"{CURL} localhost:{database.port} localhost:{index.port} localhost:{proxy.port}",
        env=env,
        observer=heard.append,
    )

    assert [len(server.seen) for server in (database, index, proxy)] == [1, 1, 0]
    assert Grant((f"localhost:{database.port}",), "named in DATABASE_URL") in heard
    assert Grant((f"localhost:{index.port}",), f"named in {own_home}/.npmrc") in heard


def test_a_served_port_answers_on_the_host_only_while_its_server_listens(each_fence, sh):
    stop = threading.Event()
    with reserve_slot() as slot, ThreadPoolExecutor() as pool:
        code = f"server = create_server(('127.0.0.1', {slot.port}))\nwhile True: server.accept()[0].send(b'hi')"
        silent = pool.submit(sh, "sleep 0.2", serves=slot.port)
        assert not listens(slot.port, silent, 60, lambda: False)
        server = pool.submit(sh, python(code), serves=slot.port, should_stop=stop.is_set)
        try:
            assert listens(slot.port, server, 60, lambda: False)
            client = python(f"print(create_connection(('127.0.0.1', {slot.port})).recv(2))")
            assert sh(client, hosts=[f"localhost:{slot.port}"]).output == "b'hi'\n"
            assert not sh(client).ok
        finally:
            stop.set()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", slot.port))


def test_a_service_is_not_root_and_is_still_confined(each_fence, sh, tmp_path, workdir):
    output = sh(f'id -u; touch "$PWD/own" {tmp_path}/other 2>&-', avoids_root=True).output
    assert int(output) != 0
    assert ((workdir / "own").exists(), (tmp_path / "other").exists()) == (True, False)
    assert sh("echo more >> own").ok


def test_a_service_under_root_cannot_read_other_users_homes(each_fence, sh, tmp_path, monkeypatch):
    if os.geteuid():
        pytest.skip("only root's services change their user")
    (home := tmp_path / "ann").mkdir(0o700)
    (home / "diary").write_text("private")
    os.chown(home, 4242, 4242)
    monkeypatch.setattr("pwd.getpwall", lambda: [SimpleNamespace(pw_dir=str(home))])
    assert "Permission denied" in sh(f"cat {home}/diary", avoids_root=True).output


def test_without_a_fence_a_run_is_refused_unless_the_network_is_open(sh, workdir, monkeypatch):
    need(sys.platform == "linux", "Linux")
    monkeypatch.setattr(fence, "_found", [])
    monkeypatch.setattr(fence, "why_not", lambda kind: "forbidden")
    with pytest.raises(Unavailable, match=r'seccomp: forbidden.*hosts = \["\*"\]') as refusal:
        sh("touch ran")
    assert (refusal.value.code, (workdir / "ran").exists()) == ("NO_FENCE", False)
    assert sh("true", hosts=["*"]).ok


def test_a_fence_that_cannot_be_raised_starts_nothing(use_fence, sh, workdir, monkeypatch):
    use_fence(Kind.NAMESPACE)
    monkeypatch.setattr("tendril.core.network.names.system_files", lambda allowed: {"/no/such/file": ""})
    outcome = sh("touch ran")
    assert (outcome.ok, (workdir / "ran").exists()) == (False, False)
    assert "its sandbox could not be set up" in outcome.output


def test_nothing_is_left_open_in_the_worker(each_fence, sh, outside):
    server = outside()
    before = len(os.listdir("/proc/self/fd"))  # noqa: PTH208
    assert sh(f"{CURL} localhost:{server.port}", hosts=[f"localhost:{server.port}"]).ok
    wait_for(lambda: len(os.listdir("/proc/self/fd")) <= before)  # noqa: PTH208
