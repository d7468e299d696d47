"""What the network fence costs, beside the same sandbox with `hosts = ["*"]`."""

import io
import json
import os
import random
import subprocess
import sys
import tarfile
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from unittest.mock import patch

import django

from benchmarks.figures import Figure, duration, sooner, timed, within
from benchmarks.stage import Stage

PACKAGES, FILES = 200, 10
STARTS, INSTALLS = 100, 7


def fence(stage: Stage) -> Iterator[Figure]:
    os.environ.update(TENDRIL_HOME=str(stage.folder / "home"), DJANGO_SETTINGS_MODULE="tendril.settings")
    django.setup()
    from tendril.core.processes import Command, fence, run

    project = stage.folder / "project"
    port = _serve_index(stage, project)

    def command(script: str) -> Callable[[str], None]:
        def go(host: str) -> None:
            outcome = run(Command(["sh", "-c", script], project, stage.folder / "scratch", hosts=[host]))
            assert outcome.ok, outcome.output

        return go

    def fenced_and_open(go: Callable[[str], None], times: int) -> tuple[float, float]:
        go("*")
        pairs = [(timed(go, f"localhost:{port}"), timed(go, "*")) for _ in range(times)]
        return median(fenced for fenced, _ in pairs), median(opened for _, opened in pairs)

    install = 'npm ci --no-audit --no-fund --no-update-notifier --cache "$(mktemp -d)"'
    for kind in (fence.Kind.NAMESPACE, fence.Kind.SECCOMP):
        if reason := fence.why_not(kind):
            yield Figure(f"The {kind} fence", f"cannot be used here: {reason}")
            continue
        with patch.object(fence, "kind", return_value=kind):
            fenced, opened = fenced_and_open(command("true"), STARTS)
            yield within(f"Time that the {kind} fence adds to a command", max(fenced - opened, 1e-4), 0.01, duration)
            fenced, opened = fenced_and_open(command(install), INSTALLS)
            yield sooner(f"`npm ci` of {PACKAGES} packages in the {kind} fence", fenced, "open", opened, 1 / 1.1)


def _serve_index(stage: Stage, project: Path) -> int:
    """Made-up packages on loopback, and a project whose lock file names them all."""
    index = stage.folder / "index"
    for folder in (index, project):
        folder.mkdir()
    serve = [sys.executable, "-u", "-m", "http.server", "0", "--bind", "127.0.0.1", "--protocol", "HTTP/1.1"]
    server = stage.enter_context(subprocess.Popen(serve, cwd=index, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL))
    stage.callback(server.terminate)
    assert server.stdout
    port = int(server.stdout.readline().split()[5])

    names = [f"made-up-{number}" for number in range(PACKAGES)]
    manifest = {"name": "shop", "dependencies": dict.fromkeys(names, "1.0.0")}
    locked = {"": manifest}
    for name in names:
        _pack(name, index / f"{name}.tgz")
        locked[f"node_modules/{name}"] = {"version": "1.0.0", "resolved": f"http://127.0.0.1:{port}/{name}.tgz"}
    (project / "package.json").write_text(json.dumps(manifest))
    (project / "package-lock.json").write_text(json.dumps({"lockfileVersion": 3, "packages": locked}))
    return port


def _pack(name: str, path: Path) -> None:
    noise = random.Random(name)
    files = {f"part{number}.js": noise.randbytes(4000).hex() for number in range(FILES)}
    files["package.json"] = json.dumps({"name": name, "version": "1.0.0"})
    with tarfile.open(path, "w:gz") as archive:
        for file, text in files.items():
            entry = tarfile.TarInfo(f"package/{file}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
