"""How often an unchanged page passes the visual gate at the first try, and how long that takes.

Usage: python -m benchmarks.visual_steadiness [RUNS]
"""

import os
import statistics
import sys
import tempfile
from io import BytesIO
from pathlib import Path

import django
from django.core.management import call_command
from PIL import Image

from tests.support.repos import make_repo

CONFIG = """
[gates.home]
suite = "visual"
serve = "python3 -m http.server --bind 127.0.0.1 $PORT"
"""
PAGE = """<!doctype html><meta name="viewport" content="width=device-width">
<style>
@keyframes spin { to { rotate: 1turn } }
h1 { animation: spin 1s infinite; width: 5em }
li { border-radius: 9px; box-shadow: 0 2px 9px gray; background: linear-gradient(gold, teal); margin: 1em }
</style>
<h1>Shop</h1><input autofocus><progress></progress><img src="spinner.gif"><ul></ul>
<svg><circle cx="60" cy="60"><animate attributeName="r" values="9;50" dur="1s" repeatCount="indefinite"/></svg>
<script>
fetch("items.txt").then(reply => reply.text()).then(text => document.querySelector("ul").innerHTML = text)
</script>"""


def measure(folder: Path, runs: int) -> None:
    from verification.verify import verify
    from worktrees import clones, repositories

    files = {".tendril.toml": CONFIG, "index.html": PAGE, "items.txt": "<li>Tea and biscuits" * 40}
    first, *rest = (Image.new("L", (40, 40), shade) for shade in range(0, 250, 10))
    first.save(gif := BytesIO(), "GIF", save_all=True, append_images=rest, duration=20, loop=0)
    repo = make_repo(folder / "site", files | {"spinner.gif": gif.getvalue()})
    clone = clones.open_clone(repositories.register(str(repo.path), "benchmark"))
    base = clone.base()
    repo.git("switch", "--detach")
    commit = repo.commit({"README.md": "The page is as it was.\n"})
    reports = [verify(clone, commit, base, suite="visual", reuse=False) for _ in range(runs)]
    print(*{report.feedback() for report in reports}, end="")
    steady = sum(report.success and not report.gates.get().flaky for report in reports)
    print(f"{steady} of {runs} passed at the first try; median {statistics.median(r.seconds for r in reports):.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(TENDRIL_HOME=f"{scratch}/home", DJANGO_SETTINGS_MODULE="tendril.settings")
        django.setup()
        call_command("migrate", verbosity=0)
        measure(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 50)
