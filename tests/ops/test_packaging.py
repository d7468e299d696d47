"""The ways in which Tendril reaches a machine: the Makefile, a wheel and the compose file."""

import os
import re
import secrets
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import httpx
import pytest
import yaml

from plans.agents import BUILT_IN
from tests.support.needs import need
from tests.support.servers import Program, Server, free_port
from tests.support.services import Postgres, Redis
from tests.support.variables import variables
from tests.support.waiting import wait_for

ROOT = Path(__file__).parents[2]
COMPOSE = ROOT / "docker-compose.yml"
FIXED_BY_COMPOSE = {"TENDRIL_CHROMIUM", "TENDRIL_DRAIN_SECONDS"}
PASSWORDS = [
    "POSTGRES_PASSWORD",
    "REDIS_PASSWORD",
    "TENDRIL_SECRET_KEY",
    "TENDRIL_ADMIN_TOKEN",
    "TENDRIL_ADMIN_PASSWORD",
]


@pytest.mark.parametrize("repo", [None, "../my shop", "it's $HOME; `id`"])
def test_make_run_hands_any_path_over_as_it_is(tmp_path, repo):
    for name in ("Makefile", "requirements.txt", "pyproject.toml"):
        shutil.copy2(ROOT / name, tmp_path)
    stand_in = tmp_path / ".venv/bin/tendril"
    stand_in.parent.mkdir(parents=True)
    stand_in.write_text("#!/bin/sh\nprintf '%s\\n' \"$@\"\n")
    stand_in.chmod(0o755)
    for stamp in (".created", ".installed"):
        (tmp_path / ".venv" / stamp).touch()
    command = [need(shutil.which("make"), "make"), "run", *([f"REPO={repo}"] if repo else [])]
    printed = subprocess.check_output(command, cwd=tmp_path, env={"PATH": os.environ["PATH"]}, text=True)
    assert printed.splitlines() == ["up", repo or "--demo"]


@pytest.mark.slow
def test_the_wheel_serves_its_templates_and_static_files_from_any_folder(tmp_path, launch, new_home):
    build = [sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={tmp_path}"]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    installed = tmp_path / "site-packages"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(installed)
    for source, target in [("templates", "tendril/templates"), ("tendril/console", "tendril/console")]:
        files = [path for path in (ROOT / source).rglob("*") if path.is_file() and path.suffix != ".pyc"]
        assert [path for path in files if not (installed / target / path.relative_to(ROOT / source)).exists()] == []

    (installed / "tendril/templates/404.html").write_text("From the wheel")
    server = launch(Server(["up"], home=new_home(), env={"PYTHONPATH": installed}))
    assert server.client.get("/no-such-page", headers={"Accept": "text/html"}).text == "From the wheel"
    assets = re.findall(r'"(/static/[^"]+)"', server.client.get("/admin/login/").text)
    assert {server.client.get(asset).status_code for asset in assets} == {200}


@pytest.fixture
def compose_config(tmp_path):
    """Runs `docker-compose config` on a .env file that sets these names."""
    program = need(shutil.which("docker-compose"), "docker-compose")

    def config(names):
        (tmp_path / ".env").write_text("".join(f"{name}=chosen\n" for name in names))
        command = [program, "--env-file", tmp_path / ".env", "--file", COMPOSE, "config"]
        return subprocess.run(command, env={"PATH": os.environ["PATH"]}, capture_output=True, text=True)

    return config


@pytest.mark.slow
def test_docker_compose_accepts_the_file_only_with_every_password(compose_config):
    accepted = compose_config(PASSWORDS)
    assert accepted.returncode == 0, accepted.stderr
    services = yaml.safe_load(accepted.stdout)["services"]
    [(name, port)] = [(name, port) for name, service in services.items() for port in service.get("ports", [])]
    assert (name, "127.0.0.1" in str(port)) == ("web", True)
    for name in PASSWORDS:
        refused = compose_config(set(PASSWORDS) - {name})
        assert refused.returncode != 0 and "set it in .env" in refused.stderr


def test_settings_and_agents_keys_pass_from_the_env_file(compose_config):
    settings = variables() - FIXED_BY_COMPOSE
    keys = {name for agent in BUILT_IN.values() for name in agent.credentials}
    services = yaml.safe_load(compose_config({*PASSWORDS, *settings, *keys}).stdout)["services"]
    web, worker = (
        {name for name, value in services[service]["environment"].items() if "chosen" in str(value)}
        for service in ("web", "worker")
    )
    assert (settings - web - worker, keys - worker) == (set(), set())
    assert (keys & web, {"TENDRIL_ADMIN_TOKEN", "TENDRIL_ADMIN_PASSWORD"} & worker) == (set(), set())


@pytest.mark.slow
def test_each_services_own_command_environment_and_health_check_work(launch, new_home, cleanup):
    """Plain processes stand in for containers, so only host names, ports and folders are changed."""
    port, chosen = free_port(), {name: secrets.token_hex(32) for name in PASSWORDS}
    database = Postgres(password=chosen["POSTGRES_PASSWORD"])
    broker = Redis(password=chosen["REDIS_PASSWORD"])
    text = re.sub(r"\$\{(\w+):[-?]([^}]*)\}", lambda m: chosen.get(m[1], m[2]), COMPOSE.read_text()).replace("$$", "$")
    for inside, here in {
        "@postgres:": "@127.0.0.1:",
        "@redis:": "@127.0.0.1:",
        "0.0.0.0": "127.0.0.1",
        "\\nport 6379": "\\nbind 127.0.0.1\\nport 6379",
    }.items():
        text = text.replace(inside, here)
    ports = {"5010": port, "5432": database.port, "6379": broker.port}
    text = re.sub(r"\b(5010|5432|6379)\b", lambda match: str(ports[match[0]]), text)
    services = yaml.safe_load(text)["services"]

    def healthy(name, env):
        kind, *command = services[name]["healthcheck"]["test"]
        return subprocess.run(command, shell=kind == "CMD-SHELL", env=env, capture_output=True).returncode == 0

    database.command = [database.bin / "postgres", *services["postgres"]["command"][1:]]
    broker.command, broker.env = services["redis"]["command"], os.environ | services["redis"]["environment"]
    cleanup.enter_context(database).new_database(services["postgres"]["environment"]["POSTGRES_USER"])
    cleanup.enter_context(broker)
    assert healthy("postgres", os.environ | {"PATH": f"{database.bin}:{os.environ['PATH']}"})
    assert healthy("redis", broker.env)

    unset = {"TENDRIL_ADMIN_TOKEN": None, "TENDRIL_ADMIN_PASSWORD": None}
    for name in ("web", "worker"):
        program, *args = services[name]["command"]
        assert program == "tendril"
        started = launch(Program(args, home=new_home(), env=unset | services[name]["environment"]))
        wait_for(lambda name=name, started=started: healthy(name, started.env))
    headers = {"Authorization": f"Bearer {chosen['TENDRIL_ADMIN_TOKEN']}"}
    metrics = httpx.get(f"http://127.0.0.1:{port}/metrics", headers=headers, trust_env=False)
    assert "tendril_workers 1.0" in metrics.text
