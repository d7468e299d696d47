"""A real Gitea on loopback, with its own ssh server and four accounts."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

from tests.support.needs import need
from tests.support.servers import free_port
from tests.support.waiting import wait_for

PASSWORD = "a-password-for-tests"
ACCOUNTS = ("bot", "maintainer", "reader", "stranger")
# What docs/forges.md tells people to give Tendril's token.
SCOPES = ["write:repository", "write:issue", "read:user", "read:organization"]
CONFIG = """\
RUN_USER = {user}
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
START_SSH_SERVER = true
BUILTIN_SSH_SERVER_USER = git
SSH_DOMAIN = 127.0.0.1
SSH_LISTEN_HOST = 127.0.0.1
SSH_PORT = {ssh_port}
SSH_SERVER_HOST_KEYS = {folder}/key
SSH_ROOT_PATH = {folder}/ssh
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[queue]
TYPE = channel
[indexer]
ISSUE_INDEXER_TYPE = db
[mailer]
ENABLED = false
[cron]
ENABLED = false
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
[log]
LEVEL = warn
"""


@dataclass
class Gitea:
    url: str
    ssh_port: int
    folder: Path
    tokens: dict[str, str]
    http: httpx.Client

    @property
    def key(self):
        """The private key of `bot`."""
        return self.folder / "key"

    def attempt(self, login, method, path, **body):
        headers = {"authorization": f"token {self.tokens[login]}"}
        return self.http.request(method, path, json=body or None, headers=headers)

    def call(self, login, method, path, **body):
        reply = self.attempt(login, method, path, **body)
        assert reply.is_success, (reply.status_code, reply.text)
        return reply.json() if reply.content else None


def program():
    beside_python = Path(sys.prefix, "gitea", "bin")  # where .ci/run puts it
    found = shutil.which("gitea", path=beside_python) or shutil.which("gitea")
    return need(found, "gitea: micromamba create --prefix .venv/gitea --channel conda-forge gitea")


@contextmanager
def running(folder: Path) -> Iterator[Gitea]:
    port, ssh_port, user = free_port(), free_port(), subprocess.check_output(["id", "-un"], text=True).strip()
    (folder / "app.ini").write_text(CONFIG.format(user=user, port=port, ssh_port=ssh_port, folder=folder))
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key"], check=True)
    command = [program(), "--work-path", folder, "--config", folder / "app.ini"]
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "USER": user}
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen([*command, "web"], env=env, stdout=log, stderr=log) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}/api/v1/", timeout=60) as http,
    ):
        try:
            wait_for(lambda: _answers(server, http, folder), seconds=120)
            admin = ["--admin", "--username=owner", f"--password={PASSWORD}", "--email=owner@example.com"]
            said = subprocess.check_output([*command, "admin", "user", "create", *admin, "--access-token"], env=env)
            tokens = {"owner": re.search(r"\b[0-9a-f]{40}\b", said.decode())[0]}
            gitea = Gitea(f"http://127.0.0.1:{port}", ssh_port, folder, tokens, http)
            _add_accounts(gitea)
            yield gitea
        finally:
            server.kill()


def _answers(server, http, folder):
    assert server.poll() is None, (folder / "log").read_text()
    try:
        return http.get("version").is_success
    except httpx.TransportError:
        return False


def _add_accounts(gitea):
    for login in ACCOUNTS:
        account = {"username": login, "email": f"{login}@example.com", "password": PASSWORD}
        gitea.call("owner", "POST", "admin/users", **account, must_change_password=False)
        wanted = {"name": "tests", "scopes": SCOPES if login == "bot" else ["all"]}
        reply = gitea.http.post(f"users/{login}/tokens", json=wanted, auth=(login, PASSWORD))
        gitea.tokens[login] = reply.json()["sha1"]
    gitea.call("owner", "POST", "admin/users/bot/keys", title="tests", key=gitea.key.with_suffix(".pub").read_text())
    gitea.call("owner", "POST", "orgs", username="acme")
