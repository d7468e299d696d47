"""Sending a command's tools to Tendril's proxy, in place of the user's own."""

import re
import socket
from collections.abc import Mapping

from tendril.core.network.proxy import UserProxy

NAMES = re.compile(r"(HTTPS?|ALL|NO|FTP|PIP|CARGO_HTTP|YARN_\w+)_PROXY|NPM_CONFIG_\w*PROXY", re.IGNORECASE)
# The command's own servers, and names for which tests count on a look-up to fail.
DIRECT = "localhost,.localhost,127.0.0.1,127.0.0.0/8,::1,0.0.0.0,.invalid"
# These win over a tool's settings file, where people who have a proxy often name it too.
OF_TOOLS = ("npm_config_proxy", "npm_config_https_proxy", "PIP_PROXY", "CARGO_HTTP_PROXY", "YARN_HTTPS_PROXY")


def pointing_at(port: int, env: Mapping[str, str]) -> dict[str, str]:
    url = f"http://127.0.0.1:{port}"
    usual = {"http_proxy": url, "https_proxy": url, "no_proxy": f"{DIRECT},{socket.gethostname()}"}
    ours = usual | {name.upper(): value for name, value in usual.items()}
    java = [f"-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={port}" for scheme in ("http", "https")]
    ours["JAVA_TOOL_OPTIONS"] = " ".join([env.get("JAVA_TOOL_OPTIONS", ""), *java])
    if not UserProxy.named_in(env):
        return {**env, **ours}
    ours |= dict.fromkeys(OF_TOOLS, url)
    if "GIT_CONFIG_COUNT" not in env:
        ours |= {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "http.proxy", "GIT_CONFIG_VALUE_0": url}
    return {name: value for name, value in env.items() if not NAMES.fullmatch(name)} | ours
