"""A command's private HOME: the user's toolchains and package settings, Tendril's caches, and a git identity."""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from secrets import token_hex

from django.conf import settings
from filelock import FileLock

from tendril.core import git_config
from tendril.core.masking import secrets_in
from tendril.core.processes.command import Command
from tendril.core.processes.guarded import GuardedFolder
from tendril.core.processes.user_files import locate

# Linked, and so read-only: version managers look for these in HOME.
TOOLCHAINS = """
    .pyenv .python-version .nvm .nvmrc .volta .fnm .nodenv .rustup .asdf .asdfrc .tool-versions .rbenv .goenv .sdkman
    .cargo/env sdk .nix-profile .config/mise .local/share/mise .local/share/fnm
""".split()  # noqa: SIM905
# Linked program by program, so that the command can install more beside them.
PROGRAM_FOLDERS = (".local/bin", ".cargo/bin", "go/bin", ".bun/bin", ".deno/bin")
PACKAGE_SETTINGS = """
    .config/pip/pip.conf .pip/pip.conf .config/uv/uv.toml .condarc .npmrc .yarnrc .yarnrc.yml .config/pnpm/rc
    .cargo/config.toml .cargo/config .config/go/env
""".split()  # noqa: SIM905
ADDED_SETTINGS = {
    # With hard links, an edit in node_modules would edit the store. As a variable, this would make npm warn each time.
    ".config/pnpm/rc": b"\npackage-import-method=clone-or-copy\n",
    ".yarnrc": b'\n--cache-folder ".cache/yarn"\n',  # for root, Yarn 1 would use /usr/local/share
}
NUGET_MIGRATED = ".local/share/NuGet/Migrations/1"  # without this file, `dotnet` needs a lock in /tmp itself
# Only downloads are shared. The settings beside them, such as .cargo/config.toml, stay private to one HOME.
CACHES = """
    .cargo/registry .cargo/git .m2/repository .local/share/pnpm .cache/yarn .yarn/berry .bun/install .cache/node
    .cache/node-gyp .cache/pypoetry .cache/pre-commit .cache/copilot .cache/opencode
    .m2/wrapper .gradle/wrapper .gradle/caches/modules-2 .nuget/packages
""".split()  # noqa: SIM905
# Gradle asks for this one's lock over the network, which no two sandboxes share. So each checkout has its own part.
UNSHARED_CACHES = (".gradle/caches/modules-2",)
# These win over a cache that the user's own settings name.
CACHE_VARIABLES = {
    "PIP_CACHE_DIR": "pip",
    "UV_CACHE_DIR": "uv",
    "npm_config_cache": "npm",
    "GOMODCACHE": "go-mod",
    "GOCACHE": "go-build",
}
CACHE_LOCKS = (".cargo/.package-cache", ".cargo/.package-cache-mutate")
# Caches of interpreters and browsers. They start with links to those that the user has.
SEEDED_CACHES = (".local/share/uv/python", ".cache/ms-playwright", ".cache/puppeteer", ".cache/Cypress")

LONGEST_TMPDIR = 55  # a socket's path has about 104 bytes, and Chromium dies if its own does not fit

GIT_SETTINGS = r"^(user\.(name|email)|init\.defaultbranch|filter\.lfs\..*|http\.(proxy|sslcainfo|sslcapath))$"


def prepare(command: Command) -> None:
    for folder in (command.home, command.tmp, command.cache_folder):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    home = GuardedFolder(command.home)
    with FileLock(command.scratch / "home.lock"):  # gates start side by side
        if not os.path.lexists(command.home / ".gitconfig"):
            _link_caches(command)
            _link_toolchains(home)
            _copy_package_settings(home)
            home.write(NUGET_MIGRATED, b"")
            home.write(".gitconfig", _git_settings().encode(errors="surrogateescape"))
    for name in CACHES:
        if cache_name(name) in command.cache_editions:  # a HOME that was kept for a plan may link to a pruned one
            _link_cache(command, name)
    # A tool finds a path that the config grants, such as ~/.aws, through HOME.
    user_home = Path.home()
    for path in (*command.access.readable, *command.access.writable):
        if user_home in path.parents and not path.is_relative_to(settings.TENDRIL_HOME):
            home.link(str(path.relative_to(user_home)), path)


@contextmanager
def temporary_folder(command: Command) -> Iterator[Path]:
    """Give a short name for the command's temporary folder."""
    alias = Path("/tmp", f"tendril-{token_hex(6)}")
    if len(bytes(command.tmp)) <= LONGEST_TMPDIR or not os.access(alias.parent, os.W_OK):
        yield command.tmp
        return
    alias.symlink_to(command.tmp)
    try:
        yield alias
    finally:
        alias.unlink(missing_ok=True)


def secrets() -> list[str]:
    """Return the index passwords and tokens that come with the package settings."""
    return [secret for name in PACKAGE_SETTINGS for secret in secrets_in(locate(name), named_only=True)]


def cache_name(name_in_home: str) -> str:
    return name_in_home.replace("/", "-").lstrip(".")


def _link_cache(command: Command, name: str) -> str:
    """Make `name` in the private HOME lead to a folder of Tendril's caches, and return that folder's name."""
    shared = command.cache_of(cache_name(name))
    if name in UNSHARED_CACHES:
        shared /= sha256(bytes(command.scratch)).hexdigest()[:16]
        GuardedFolder(command.cache_folder).write(f"{shared.relative_to(command.cache_folder)}/.keep", b"")
    elif name not in CACHE_LOCKS:
        with suppress(FileExistsError):
            shared.mkdir()
    GuardedFolder(command.home).link(name, shared)
    return shared.name


def _link_caches(command: Command) -> None:
    for name in (*CACHES, *CACHE_LOCKS):
        _link_cache(command, name)
    for name in SEEDED_CACHES:
        GuardedFolder(command.cache_folder).link_each(_link_cache(command, name), locate(name))


def _link_toolchains(home: GuardedFolder) -> None:
    for name in TOOLCHAINS:
        if os.access(real := locate(name), os.F_OK):
            home.link(name, real)
    for name in PROGRAM_FOLDERS:
        home.link_each(name, locate(name))
    # What `pip install --user` put there stays importable, and the command can still install more of its own.
    for packages in Path.home().glob(".local/lib/python*/site-packages"):
        line = f"import site; site.addsitedir({str(packages)!a})\n"
        home.write(f"{packages.relative_to(Path.home())}/user-packages.pth", line.encode())


def _copy_package_settings(home: GuardedFolder) -> None:
    for name in PACKAGE_SETTINGS:
        content = b""
        with suppress(OSError):
            content = locate(name).read_bytes()
        if content := content + ADDED_SETTINGS.get(name, b""):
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
    return git_config.text_of(git_config.FALLBACK_IDENTITY | found)
