"""The checks that a project runs before each commit, as a lint gate over all of its files."""

import re
import shlex
from dataclasses import dataclass

from tendril.core.network.hosts import WEB_PORTS, Endpoint, in_urls
from worktrees.config import Config, Gate
from worktrees.detection.projects import Folder, installed

PRE_COMMIT = ".pre-commit-config.yaml"
HUSKY = ".husky/pre-commit"
# A checkout has nothing staged. Every file differs from the empty tree.
EVERY_FILE = '--diff="$(git hash-object -t tree /dev/null) HEAD"'
LINT_STAGED = re.compile(r"(?<![\w/:.-])lint-staged(?![\w/:.-])")
STAGED = re.compile(r"staged|--cached")
NO_CHECK = re.compile(r"\s*(#.*|(\.|source) .*husky\.sh.*)?")


@dataclass(frozen=True)
class Offer:
    name: str
    gate: Gate
    hosts: tuple[str, ...] = ()  # that it downloads from

    def is_among(self, gates: dict[str, Gate]) -> bool:
        return self.name in gates or any(gate.run == self.gate.run for gate in gates.values())

    def added_to(self, config: Config) -> Config:
        sandbox = config.sandbox.model_copy(update={"hosts": (*config.sandbox.hosts, *self.hosts)})
        return config.model_copy(update={"gates": config.gates | {self.name: self.gate}, "sandbox": sandbox})


def offer(top: Folder) -> Offer | None:
    return _pre_commit(top) or _husky(top)


def declared(top: Folder) -> list[str]:
    """The files of the commit that set up git hooks."""
    files = [PRE_COMMIT, "lefthook.yml", ".lefthook.yml", "lefthook.yaml", ".overcommit.yml"]
    files += sorted(name for name in top.all_files if re.fullmatch(r"\.(husky|githooks)/[a-z-]{2,}", name))
    package = top.manifest("package.json")
    in_package = [f"package.json's {key}" for key in ("husky", "simple-git-hooks") if key in package]
    return [*filter(top.has, files), *in_package]


def _pre_commit(top: Folder) -> Offer | None:
    if not top.has(PRE_COMMIT):
        return None
    if installed("pre-commit"):
        program = "pre-commit"
    elif installed("uvx"):
        program = "uvx pre-commit"
    else:
        place = '"$TMPDIR/pre-commit"'
        program = f"python3 -m venv {place} && {place}/bin/pip install -q pre-commit && {place}/bin/pre-commit"
    sources = re.findall(r"^[\s-]*repo:(.*)", top.text(PRE_COMMIT), re.MULTILINE)
    servers = map(Endpoint.parse, in_urls("\n".join(sources)))
    hosts = dict.fromkeys(server.host if server.port in WEB_PORTS else str(server) for server in servers)
    gate = Gate(run=f"{program} run --all-files --show-diff-on-failure", suite="lint")
    return Offer("pre-commit", gate, tuple(hosts))


def _husky(top: Folder) -> Offer | None:
    package = top.manifest("package.json")
    hook = top.text(HUSKY) or package.table("husky", "hooks").text("pre-commit")
    script = "\n".join(line for line in hook.splitlines() if not NO_CHECK.fullmatch(line))
    called = [package.table("scripts").text(word) for word in script.split()]
    # Any other look at the staged files would find none, and so could never fail.
    if not script or STAGED.search(" ".join([LINT_STAGED.sub("", script), *called])):
        return None
    script = LINT_STAGED.sub(f"lint-staged {EVERY_FILE}", script)
    # A hook that mends a file passes, but what lands would not be mended.
    run = f'PATH="$PWD/node_modules/.bin:$PATH" sh -ec {shlex.quote(script)} && git diff --exit-code HEAD'
    return Offer("husky", Gate(run=run, suite="lint"))
