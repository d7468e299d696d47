"""Times the checkout pool and the worktree list beside plain git, in one process and with the sandbox on.

python benchmarks/pool_bench.py [--files 20000] [--rounds 9]
"""

import argparse
import os
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

timings: dict[str, list[float]] = defaultdict(list)


@contextmanager
def timed(name: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    timings[name].append(time.perf_counter() - started)


def git(folder: Path | str, *args: str | Path) -> None:
    identity = ("-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com", "-c", "gc.auto=0")
    subprocess.run(["git", *identity, *args], cwd=folder, check=True, capture_output=True)


def make_repository(path: Path, files: int) -> Path:
    for number in range(files):
        file = path / f"package{number // 1000}" / f"part{number // 25}" / f"module{number}.txt"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"line of module {number}\n" * 40)
    for command in (("init", "-b", "main"), ("add", "."), ("commit", "-m", "Start"), ("gc",)):
        git(path, *command)
    return path


def time_the_pool(folder: Path, files: int, rounds: int) -> None:
    from worktrees import checkouts, clones, pool, repositories, upkeep

    path = make_repository(folder / "large", files)
    repository = repositories.register(path, "benchmark")
    upkeep.tend(clones.open_clone(repository))
    for number in range(rounds):
        (path / "package0/part0/module0.txt").write_text(str(number))
        git(path, "commit", "-am", "Move the base")
        with timed("git worktree add"):
            git(path, "worktree", "add", "--detach", folder / f"plain{number}")
        branch = f"tendril/{number}"
        started = time.perf_counter()
        with timed("work, commit and verify"):
            clone = clones.open_clone(repository)
            base = clone.base()
            with checkouts.borrow(clone, base.commit, base.config, branch=branch, prefer=branch) as checkout:
                timings["base and borrow"].append(time.perf_counter() - started)
                assert checkout.run("echo 42 > answer").ok
                with timed("commit_work"):
                    tip = checkout.commit_work("Answer")
                clone.publish(branch, tip, None)
                with timed("gates"), checkouts.borrow(clone, tip, base.config, purpose="gates") as gates:
                    assert gates.run("grep 42 answer").ok
        with timed("cleaning, in the background"):
            pool.settle()


def time_the_list(folder: Path, rounds: int) -> None:
    from worktrees import inspection, lifecycle, repositories

    repository = repositories.register(make_repository(folder / "small", 2000), "benchmark")
    paths = [lifecycle.create(repository, f"branch{number}", actor="benchmark").path for number in range(100)]
    for number in range(rounds):
        Path(paths[number], "edit").touch()
        with timed("a loop of git status"):
            for path in paths:
                git(path, "status", "--porcelain")
        with timed("listing 100 worktrees"):
            assert sum(not worktree.is_clean for worktree in inspection.survey()) == number + 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=20_000)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--only", choices=("pool", "list"))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(TENDRIL_HOME=f"{folder}/home", DJANGO_SETTINGS_MODULE="tendril.settings")
        import django
        from django.core.management import call_command

        django.setup()
        call_command("migrate", verbosity=0)
        if options.only != "list":
            time_the_pool(Path(folder), options.files, options.rounds)
        if options.only != "pool":
            time_the_list(Path(folder), options.rounds)
    for name, seconds in timings.items():
        print(f"{name:30} median {median(seconds) * 1000:7.0f} ms   least {min(seconds) * 1000:7.0f} ms")


if __name__ == "__main__":
    main()
