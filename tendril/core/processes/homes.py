"""A command's private HOME: the user's toolchains and package settings, Tendril's caches, and a git identity."""

import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path

from django.conf import settings
from filelock import FileLock

from tendril.core.masking import secrets_in
from tendril.core.processes.command import Command
from tendril.core.processes.guarded import GuardedFolder
from tendril.core.processes.user_files import locate

# Linked, and so read-only: version managers look for these in HOME.
TOOLCHAINS = """
    .pyenv .python-version .nvm .nvmrc .volta .fnm .nodenv .rustup .asdf .asdfrc .tool-versions .rbenv .goenv .sdkman
    .bun/bin .deno/bin .cargo/bin .cargo/env go/bin sdk .nix-profile .local/bin .config/mise .local/share/mise
    .local/share/fnm .local/share/uv/python .cache/ms-playwright
""".split()  # noqa: SIM905
PACKAGE_SETTINGS = """
    .config/pip/pip.conf .pip/pip.conf .config/uv/uv.toml .condarc .npmrc .yarnrc .yarnrc.yml .config/pnpm/rc
    .cargo/config.toml .cargo/config .config/go/env
""".split()  # noqa: SIM905
# Only downloads are shared. The settings beside them, such as .cargo/config.toml, stay private to one HOME.
CACHED_FOLDERS = (".cache", ".cargo/registry", ".cargo/git", ".m2/repository", ".local/share/pnpm/store")
CACHE_LOCKS = (".cargo/.package-cache", ".cargo/.package-cache-mutate")

GIT_SETTINGS = r"^(user\.(name|email)|init\.defaultbranch|filter\.lfs\..*|http\.(proxy|sslcainfo|sslcapath))$"
DEFAULT_GIT_SETTINGS = {"user.name": "Tendril", "user.email": "tendril@localhost"}


def prepare(command: Command) -> None:
    for folder in (command.home, command.tmp, command.cache_folder):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    home = GuardedFolder(command.home)
    with FileLock(command.scratch / "home.lock"):  # gates start side by side
        if not (command.home / ".gitconfig").exists():
            _link_caches(home, command.cache_folder)
            _link_toolchains(home, command.cache_folder)
            _copy_package_settings(home)
            home.write(".gitconfig", _git_settings().encode(errors="surrogateescape"))
    # A tool finds a path that the config grants, such as ~/.aws, through HOME.
    user_home = Path.home()
    for path in (*command.access.readable, *command.access.writable):
        if user_home in path.parents and not path.is_relative_to(settings.TENDRIL_HOME):
            home.link(str(path.relative_to(user_home)), path)


def secrets() -> list[str]:
    """Return the index passwords and tokens that come with the package settings."""
    return [secret for name in PACKAGE_SETTINGS for secret in secrets_in(locate(name), named_only=True)]


def _link_caches(home: GuardedFolder, cache: Path) -> None:
    for name in (*CACHED_FOLDERS, *CACHE_LOCKS):
        shared = cache / name.replace("/", "-").lstrip(".")
        if name in CACHED_FOLDERS:
            with suppress(FileExistsError):
                shared.mkdir()
        home.link(name, shared)


def _link_toolchains(home: GuardedFolder, cache: Path) -> None:
    for name in TOOLCHAINS:
        if os.access(real := locate(name), os.F_OK):
            if name.startswith(".cache/"):
                GuardedFolder(cache).link(name.lstrip("."), real)
            else:
                home.link(name, real)
    # What `pip install --user` put there stays importable, and the command can still install more of its own.
    for packages in Path.home().glob(".local/lib/python*/site-packages"):
        line = f"import site; site.addsitedir({str(packages)!a})\n"
        home.write(f"{packages.relative_to(Path.home())}/user-packages.pth", line.encode())


def _copy_package_settings(home: GuardedFolder) -> None:
    for name in PACKAGE_SETTINGS:
        with suppress(OSError):
            content = locate(name).read_bytes()
            home.write(name, _without_publishing_logins(content) if name == ".npmrc" else content)


def _without_publishing_logins(npmrc: bytes) -> bytes:
    """Keep the logins of the registries that the file installs from. Any other is there to publish with."""
    hosts = set(re.findall(rb"""registry\s*=\s*["']?https?://([^/\s"']+)""", npmrc))
    lines = npmrc.removeprefix(b"\xef\xbb\xbf").splitlines(keepends=True)
    return b"".join(line for line in lines if not (host := re.match(rb"\s*//([^/]+)", line)) or host[1] in hosts)


def _git_settings() -> str:
    """Return the user's identity, without the credential helpers, hooks and signing keys around it."""
    listing = subprocess.run(
        ["git", "config", "--includes", "--null", "--get-regexp", GIT_SETTINGS],
        cwd="/",
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=60,
    ).stdout
    found = dict(entry.partition("\n")[::2] for entry in os.fsdecode(listing).split("\0") if entry)
    text = ""
    for key, value in (DEFAULT_GIT_SETTINGS | found).items():
        section, _, name = key.rpartition(".")
        quoted = value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
        text += f'[{section}]\n\t{name} = "{quoted}"\n'
    return text
