"""How often an unchanged page, full of animation, passes the visual gate at the first try."""

from collections.abc import Iterator
from io import BytesIO
from statistics import median

from PIL import Image

from benchmarks.figures import Figure, duration
from benchmarks.stage import Stage, join

RUNS = 50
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


def steadiness(stage: Stage) -> Iterator[Figure]:
    first, *rest = (Image.new("L", (40, 40), shade) for shade in range(0, 250, 10))
    first.save(gif := BytesIO(), "GIF", save_all=True, append_images=rest, duration=20, loop=0)
    repo = stage.repository(CONFIG)
    repo.commit({"index.html": PAGE, "items.txt": "<li>Tea and biscuits" * 40, "spinner.gif": gif.getvalue()})
    join(stage.serve(repo))
    from verification.verify import verify
    from worktrees.repositories import clones, registry

    clone = clones.open_clone(registry.choose(None))
    base = clone.base()
    repo.git("switch", "--detach")
    commit = repo.commit({"README.md": "The page is as it was.\n"})
    reports = [verify(clone, commit, base, suite="visual", reuse=False) for _ in range(RUNS)]
    steady = sum(report.success and not report.gates.get().flaky for report in reports)
    yield Figure("An unchanged page passes at the first try", f"{steady} of {RUNS}")
    yield Figure("One visual gate", duration(median(report.seconds for report in reports)))
