from collections.abc import Iterator

from worktrees.config import Gate
from worktrees.detection.projects import Folder, Project


def projects(top: Folder) -> Iterator[Project]:
    for folder in top.with_any("go.mod"):
        # Without -o, Go writes a lone program in cmd/ to a file named cmd, where the folder is in its way.
        gates = {"build": Gate(run="go build -o /dev/null ./...", suite="build")}
        gates["vet"] = Gate(run="go vet ./...", suite="lint")
        # -v names each test, and -count=1 keeps Go's own cache from answering.
        gates["tests"] = Gate(run="go test -v -count=1 ./...")
        if not any(name.endswith("_test.go") for name in folder.files()):
            del gates["tests"]
        setup = "" if folder.has("vendor/modules.txt") else "go mod download"
        workspace = top if top.has("go.work") else None
        yield Project("go", folder, setup, gates, folder.text("go.mod"), workspace)
