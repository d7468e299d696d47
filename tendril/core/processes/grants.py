"""The hosts that a command may reach without a line of config."""

import os
import re
from contextlib import suppress

from tendril.core.network.hosts import Grant, in_urls
from tendril.core.processes import environment
from tendril.core.processes.command import Command
from tendril.core.processes.homes import PACKAGE_SETTINGS
from tendril.core.processes.user_files import locate

REGISTRIES = """
    pypi.org files.pythonhosted.org pypi.python.org conda.anaconda.org repo.anaconda.com
    registry.npmjs.org registry.yarnpkg.com repo.yarnpkg.com jsr.io npm.jsr.io nodejs.org
    crates.io index.crates.io static.crates.io static.rust-lang.org
    proxy.golang.org sum.golang.org
    repo.maven.apache.org repo1.maven.org plugins.gradle.org plugins-artifacts.gradle.org services.gradle.org
    rubygems.org index.rubygems.org api.nuget.org repo.packagist.org repo.hex.pm builds.hex.pm pub.dev
""".split()  # noqa: SIM905
# Beside those that are copied into the private HOME.
SYSTEM_SETTINGS = "/etc/pip.conf /etc/xdg/pip/pip.conf /etc/uv/uv.toml /etc/npmrc /usr/local/etc/npmrc".split()  # noqa: SIM905
SETTINGS_VARIABLES = ("PIP_CONFIG_FILE", "UV_CONFIG_FILE")
# A grant of a proxy would be a grant of all that it reaches.
PROXY_VARIABLE = re.compile(r"(?!GO(NO)?PROXY$).*PROXY", re.IGNORECASE)
NOT_AN_INDEX = re.compile(r"""\s*([#;]|["']?(?!GOPROXY)[\w.-]*proxy["']?[\s=:]|https?:\s)""", re.IGNORECASE)


def automatic(command: Command) -> list[Grant]:
    """Each is exact: one host and one port."""
    grants = [_from_variable(name, value) for name, value in (environment.inherited() | dict(command.env)).items()]
    files = [*map(str, map(locate, PACKAGE_SETTINGS)), *SYSTEM_SETTINGS]
    files += [os.environ[name] for name in SETTINGS_VARIABLES if name in os.environ]
    grants += map(_from_settings, files)
    return [grant for grant in grants if grant.hosts]


def _from_variable(name: str, value: object) -> Grant:
    return Grant(() if PROXY_VARIABLE.fullmatch(name) else _hosts_in(str(value)), f"named in {name}")


def _from_settings(path: str) -> Grant:
    lines = []
    with suppress(OSError), open(path, encoding="utf-8-sig", errors="replace") as file:  # noqa: PTH123
        lines = [re.split(r"\s#", line)[0] for line in file if not NOT_AN_INDEX.match(line)]
    return Grant(_hosts_in("\n".join(lines)), f"named in {path}")


def _hosts_in(text: str) -> tuple[str, ...]:
    return tuple(host for host in in_urls(text) if host.removesuffix(":443") not in REGISTRIES)
