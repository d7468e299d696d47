"""Time Tendril beside plain git, a serial script or its own smaller self. docs/benchmarks.md has each method."""

import argparse
import multiprocessing
import os
import platform
import shutil
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory, mkdtemp
from urllib.parse import urlsplit

from benchmarks import replay
from benchmarks.figures import HEADING
from benchmarks.stage import Stage

USUAL = {
    "start": "footprint:second_start",
    "small": "latency:small_repository",
    "large": "latency:large_repository",
    "setup": "latency:with_setup",
    "dependent": "latency:dependent",
    "worktrees": "latency:worktree_list",
    "stalls": "stalls:stalls",
    "peer": "task_store:beside_the_peer",
    "tasks": "task_store:ten_times_larger",
    "growth": "growth:growth",
    "batch": "landing:batch",
    "queue": "landing:queue",
    "rough": "landing:rough_queue",
    "stack": "landing:stack",
    "red": "awkward:red_batch",
    "conflicts": "awkward:one_file",
    "slots": "awkward:gate_slots",
    "install": "bulk:large_install",
    "loud": "bulk:loud_output",
    "tall": "tall_stack:tall_stack",
    "repositories": "many_repositories:many_repositories",
    "idle": "many_repositories:idle",
    "suite": "large_suite:large_suite",
}
ON_REQUEST = {
    "workers": "scaling:workers",
    "crowd": "scaling:crowd",
    "terminal": "terminal:terminal",
    "console": "console:console",
    "visual": "visual:steadiness",
    "fence": "fence:fence",
}
BENCHMARKS = USUAL | ON_REQUEST
PATIENCE_SECONDS = 600


def read_options() -> argparse.Namespace:
    epilog = "`replay PATH` replays a repository's last commits instead; see `replay --help`."
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__, epilog=epilog)
    parser.add_argument("names", nargs="*", help=f"by default {', '.join(USUAL)}; also {', '.join(ON_REQUEST)}")
    parser.add_argument("--shared", action="store_true", help="on a PostgreSQL and a Redis server of its own")
    parser.add_argument("--peer", nargs=2, metavar=("URL", "TOKEN"), help="another task store: running, and empty")
    parser.add_argument(
        "--postgres", default="", metavar="URL", help="like --shared, in a scratch database on this PostgreSQL server"
    )
    options = parser.parse_args()
    options.shared |= bool(options.postgres)
    if unknown := set(options.names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {unknown.pop()}; choose from {', '.join(BENCHMARKS)}")
    for what, url in {"the peer": options.peer and options.peer[0], "PostgreSQL": options.postgres}.items():
        if url and urlsplit(url).hostname not in ("127.0.0.1", "localhost"):
            parser.error(f"{what} must be on loopback")
    if "peer" in options.names and not options.peer:
        parser.error("name the peer with --peer URL TOKEN")
    options.names = options.names or [name for name in USUAL if name != "peer" or options.peer]
    return options


def report(name: str, folder: Path, options: argparse.Namespace) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that its servers are stopped
    for variable in [variable for variable in os.environ if variable.startswith("TENDRIL_")]:
        del os.environ[variable]  # never an instance that is in use
    with Stage(Path(mkdtemp(prefix=name, dir=folder)), options.shared, options.peer, options.postgres) as stage:
        for figure in resolve_name(f"benchmarks.{BENCHMARKS[name]}")(stage):
            print(figure, flush=True)


def succeeds(name: str, folder: Path, options: argparse.Namespace) -> bool:
    """Each has a process of its own, so that neither its failure nor its Django set-up reaches the next."""
    print(f"\n{name} (load {os.getloadavg()[0]:.1f})\n\n{HEADING}", flush=True)
    started = time.monotonic()
    process = multiprocessing.get_context("fork").Process(target=report, args=[name, folder, options])
    process.start()
    process.join(PATIENCE_SECONDS)
    process.terminate()
    process.join()
    print(f"\n{name} {'FAILED after' if process.exitcode else 'took'} {time.monotonic() - started:.0f} s", flush=True)
    return not process.exitcode


def main() -> None:
    if sys.argv[1:2] == ["replay"]:
        replay.main(sys.argv[2:])
        return
    options = read_options()
    database = "PostgreSQL and Redis" if options.shared else "SQLite"
    print(f"{os.cpu_count()} cores, {platform.system()}, Python {platform.python_version()}, {database}")
    # Nothing is removed before the end: a file system can be slow for a while after that many deletions.
    with TemporaryDirectory(prefix="tendril-bench-") as scratch:
        folder = Path(scratch).resolve()
        failed = [name for name in options.names if not succeeds(name, folder, options)]
        print("\nRemoving the scratch files.", flush=True)
        with ThreadPoolExecutor(16) as pool:
            pool.map(shutil.rmtree, list(folder.glob("*/*/")))
    if failed:
        sys.exit(f"Could not measure: {', '.join(failed)}")


if __name__ == "__main__":
    main()
