from collections.abc import Iterator

from worktrees.config import Gate
from worktrees.detection.projects import Folder, Project


def projects(top: Folder) -> Iterator[Project]:
    folders = top.with_any("Cargo.toml")
    workspaces = [folder for folder in folders if "workspace" in folder.manifest("Cargo.toml")]
    for folder in folders:
        if folder in workspaces or not any(workspace.holds(folder) for workspace in workspaces):
            gates = {
                "build": Gate(run="cargo build --workspace", suite="build"),
                "tests": Gate(run="cargo test --workspace --no-fail-fast"),
            }
            setup = "cargo fetch" if folder.has("Cargo.lock") else ""
            yield Project("rust", folder, setup, gates, folder.text("Cargo.toml"))
