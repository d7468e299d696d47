"""Where the user who runs Tendril keeps things."""

import os
import pwd
import stat
from contextlib import suppress
from pathlib import Path

# Variables that move a folder away from its usual place in HOME.
MOVED_BY = {
    ".config": "XDG_CONFIG_HOME",
    ".cache": "XDG_CACHE_HOME",
    ".local/share": "XDG_DATA_HOME",
    ".local/state": "XDG_STATE_HOME",
    ".cargo": "CARGO_HOME",
    ".claude": "CLAUDE_CONFIG_DIR",
    ".codex": "CODEX_HOME",
    ".copilot": "COPILOT_HOME",
    ".npmrc": "NPM_CONFIG_USERCONFIG",
}

CREDENTIAL_STORES = """
    .ssh .gnupg .netrc .git-credentials .config/git/credentials .cache/git/credential .password-store
    .local/share/keyrings .local/share/kwalletd .config/op .config/sops .vault-token .pgpass .my.cnf
    .config/gh .config/hub .config/glab-cli .config/tea .config/github-copilot
    .aws .azure .config/gcloud .boto .s3cfg .oci .kube .docker .config/containers/auth.json .config/doctl .fly
    .config/rclone .terraformrc .terraform.d/credentials.tfrc.json .pulumi/credentials.json .config/.wrangler
    .npmrc .pypirc .cargo/credentials .cargo/credentials.toml .gem/credentials .config/pypoetry/auth.toml
    .m2/settings.xml .gradle/gradle.properties .cache/huggingface/token .cache/huggingface/stored_tokens
    .claude .claude.json .claude.json.backup .codex .copilot .gemini .config/opencode .local/share/opencode
    .mozilla .config/google-chrome .config/chromium .config/BraveSoftware .config/microsoft-edge
    .env .envrc .bashrc .bash_profile .profile .zshrc .zshenv .zprofile .config/fish
    .bash_history .zsh_history .local/share/fish .python_history .psql_history
    Library/Cookies .local/share/tendril
""".split()  # noqa: SIM905
CREDENTIAL_VARIABLES = (
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AZURE_CONFIG_DIR",
    "CLOUDSDK_CONFIG",
    "DOCKER_CONFIG",
    "GH_CONFIG_DIR",
    "GNUPGHOME",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "KUBECONFIG",
    "SSH_AUTH_SOCK",
)
# Mounted secrets, and the sockets of services that run any command for whoever connects.
SYSTEM_STORES = """
    /run/secrets /run/docker.sock /run/podman /run/containerd /run/systemd/private /run/dbus /run/user/{uid}
    /tmp/tmux-{uid}
""".split()  # noqa: SIM905


def locate(name: str) -> Path:
    """Return the real place of what is usually at `name` in HOME."""
    for usual, variable in MOVED_BY.items():
        if (name == usual or name.startswith(usual + "/")) and (moved := os.environ.get(variable)):
            return Path(moved + name.removeprefix(usual))
    if name == ".claude.json" and (moved := os.environ.get("CLAUDE_CONFIG_DIR")):
        return Path(moved, name)
    return Path.home() / name


def private_homes_of_others() -> list[Path]:
    """Those that root cannot enter without a capability."""
    found = []
    for home in {user.pw_dir for user in pwd.getpwall()}:
        with suppress(OSError):
            facts = Path(home).stat()
            if facts.st_uid and not facts.st_mode & (stat.S_IXOTH if facts.st_gid else stat.S_IXGRP):
                found.append(Path(home))
    return found


def credential_stores() -> list[Path]:
    homes = {str(Path.home())}
    with suppress(KeyError):  # a container's user may have no entry
        homes.add(pwd.getpwuid(os.getuid()).pw_dir)
    places = {f"{home}/{name}" for home in homes for name in CREDENTIAL_STORES}
    places.update(place.format(uid=os.getuid()) for place in SYSTEM_STORES)
    for usual, variable in MOVED_BY.items():
        if variable in os.environ:
            places.update(str(locate(name)) for name in CREDENTIAL_STORES if name.startswith(usual))
    for variable in CREDENTIAL_VARIABLES:
        places.update(os.environ.get(variable, "").split(os.pathsep))
    return [Path(place) for place in places if os.access(place, os.F_OK)]
