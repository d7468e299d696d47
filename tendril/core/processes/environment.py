"""The environment of an untrusted command: what tools need from the worker's, and nothing else."""

import os
import re
from pathlib import Path

from tendril.core.masking import is_own_secret
from tendril.core.processes.command import Command
from tendril.core.processes.homes import CACHE_VARIABLES, PROGRAM_FOLDERS, SEEDED_CACHES, TOOLCHAINS
from tendril.core.processes.user_files import locate

ALLOWED = re.compile(
    r"""
    USER | LOGNAME | SHELL | TZ | LANG | LANGUAGE | LC_\w+ | LOCALE_ARCHIVE | GIT_(AUTHOR|COMMITTER)_(NAME|EMAIL)
    # Proxies and certificate authorities
    | (HTTPS?|ALL|NO|FTP)_PROXY | \w*SSL_CERT_(FILE|DIR) | \w+_CA_(BUNDLE|CERTS) | GIT_SSL_CA(INFO|PATH)
    # Package indexes
    | PIP_(\w*INDEX\w* | FIND_LINKS | TRUSTED_HOST | CERT | PROXY | \w*TIMEOUT | RETRIES | CONFIG_FILE | CONSTRAINT
          | DISABLE_PIP_VERSION_CHECK | \w+_BINARY)
    | UV_(\w*INDEX\w* | FIND_LINKS | NATIVE_TLS | SYSTEM_CERTS | INSECURE_HOST | HTTP_\w+ | CONFIG_FILE | OFFLINE
         | PYTHON_(INSTALL_DIR|INSTALL_MIRROR|DOWNLOADS|PREFERENCE))
    | NPM_CONFIG_(\S*REGISTRY | \w*PROXY | CA | CAFILE | STRICT_SSL | FETCH_\w+ | \w*OFFLINE | AUDIT | FUND)
    | YARN_(\w*REGISTRY\w* | \w+_PROXY | HTTPS_CA_FILE_PATH) | COREPACK_(NPM_REGISTRY|INTEGRITY_KEYS|ENABLE_\w+)
    | CARGO_(HTTP_\w+ | NET_\w+ | REGISTRIES_\w+_(INDEX|PROTOCOL))
    | GO(PROXY|NOPROXY|PRIVATE|SUMDB|NOSUMDB|INSECURE|FLAGS|TOOLCHAIN|ROOT) | CGO_\w+
    # Toolchains
    | (PYENV|RBENV|NODENV|GOENV|DOTNET)_ROOT | (RBENV|NODENV)_VERSION | NVM_DIR | FNM_DIR | SDKMAN_DIR | VOLTA_HOME
    | ASDF_\w*(DIR|VERSION) | MISE_(DATA|CONFIG)_DIR | RUSTUP_(HOME|TOOLCHAIN|DIST_SERVER|AUTO_INSTALL)
    | (JAVA|ANDROID|MAVEN)_HOME | PLAYWRIGHT_BROWSERS_PATH | SDKROOT | DEVELOPER_DIR | NIX_(CC|CFLAGS_COMPILE|LDFLAGS)
    | CC | CXX | (C|CXX|CPP|LD)FLAGS | CPATH | (LD_)?LIBRARY_PATH | PKG_CONFIG_PATH
    """,
    re.VERBOSE | re.IGNORECASE,
)

# Not for gates: a test suite that is green on a CI service may depend on any of these being unset.
FOR_AGENTS = {
    "PAGER": "cat",
    "EDITOR": "true",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "PIP_NO_INPUT": "1",
    "COREPACK_ENABLE_DOWNLOAD_PROMPT": "0",
    "DEBIAN_FRONTEND": "noninteractive",
    "PYTHONUNBUFFERED": "1",  # a script that is at work must not look idle
}


def for_command(command: Command, tmp: Path) -> dict[str, str]:
    return {
        "LANG": "C.UTF-8",
        **inherited(),
        "CI": "true",  # test runners run once instead of watching
        **(FOR_AGENTS if command.cache == "agent" else {}),
        "PATH": os.pathsep.join([search_path(), *(str(command.home / name) for name in PROGRAM_FOLDERS)]),
        "PWD": str(command.cwd / command.subfolder),
        "HOME": str(command.home),
        "TMPDIR": str(tmp),
        "XDG_RUNTIME_DIR": str(tmp),  # without it, pnpm 12 keeps its locks in /tmp itself
        "JAVA_TOOL_OPTIONS": f'"-Djava.io.tmpdir={tmp}" "-Duser.home={command.home}"',  # Java reads neither variable
        "DOTNET_CLI_TELEMETRY_OPTOUT": "1",  # its reports would show as refused connections
        "TAR_OPTIONS": "--no-same-owner",  # root's tar would chown, which takes a capability
        **{variable: str(command.cache_of(tool)) for variable, tool in CACHE_VARIABLES.items()},
        "UV_LINK_MODE": "copy",  # with hard links, an edit in .venv would edit the cache
        "pnpm_config_package_import_method": "clone-or-copy",  # likewise; up to version 10 it reads a file in HOME
        # An environment belongs to its checkout, which is reset between runs, not to HOME or a cache.
        "POETRY_VIRTUALENVS_IN_PROJECT": "true",
        "PIPENV_VENV_IN_PROJECT": "1",
        **{name: str(value) for name, value in command.env.items() if not is_own_secret(name)},
    }


def for_launcher() -> dict[str, str]:
    """It is not confined, so the command's environment (LD_PRELOAD, say) must not be its own."""
    return {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ}


def inherited() -> dict[str, str]:
    return {name: os.environ[name] for name in os.environ if ALLOWED.fullmatch(name)}


def toolchains() -> list[str]:
    """Return where a command is told to find programs, libraries and certificates."""
    named = os.pathsep.join([search_path(), *inherited().values()]).split(os.pathsep)
    linked = (str(locate(name)) for name in (*TOOLCHAINS, *PROGRAM_FOLDERS, *SEEDED_CACHES))
    return [*(path for path in named if path.startswith("/")), *linked]


def search_path() -> str:
    """Return the worker's PATH without virtual environments: neither Tendril's nor the user's belongs to a checkout."""
    folders = dict.fromkeys(folder for folder in os.get_exec_path() if folder.startswith("/"))
    return os.pathsep.join(folder for folder in folders if not os.access(Path(folder).parent / "pyvenv.cfg", os.F_OK))
