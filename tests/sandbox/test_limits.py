"""Every limit here is a small one that the test sets, and every offender is bounded by itself too."""

import shlex
import sys
from itertools import count
from pathlib import Path
from secrets import token_hex

import psutil
import pytest

from tendril.core.processes import Access, Ending
from tendril.core.processes.limits import Limit, Limits
from tendril.core.processes.watching import disk_use, watch
from tendril.core.processes.watching.shared_memory import SharedMemory
from worktrees import disk

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="they read /proc")
STAY = "; sleep 20"


def python(code):
    return f"{shlex.quote(str(Path(sys.executable).resolve()))} -S -c {shlex.quote(code)}"


def hog(megabytes, then="time.sleep(20)"):
    return python(f"import os, time; kept = b'x' * ({megabytes} << 20)\n{then}")


def fill(path, megabytes=6):
    return f"head -c {megabytes}M /dev/urandom > {path}"


@pytest.fixture
def shared_file():
    path = Path("/dev/shm", f"tendril-test-{token_hex(6)}")
    yield path
    disk.remove(path)


def test_memory_is_summed_over_descendants_and_the_work_stays(sh, workdir):
    lines = []
    script = f"trap '' TERM; echo done > work; (setsid {hog(40)} & echo $! > pid); {hog(40)}"
    outcome = sh(script, limits=Limits.of(memory="60M"), on_line=lambda _, line: lines.append(line))
    assert (outcome.ending, outcome.excess.code, outcome.ok) == (Ending.OVER_LIMIT, Limit.MEMORY, False)
    assert "used more than 60M of memory. If it needs more, raise `memory` under [sandbox]" in lines[-1]
    assert outcome.output.endswith(lines[-1] + "\n")
    assert (workdir / "work").read_text() == "done\n"
    assert not psutil.pid_exists(int((workdir / "pid").read_text()))


@pytest.mark.slow
def test_shared_pages_count_once_and_reserved_ones_not_at_all(sh):
    script = hog(40, "import mmap; reserved = mmap.mmap(-1, 1 << 29); os.fork(); os.fork(); time.sleep(1.2)")
    assert sh(script, limits=Limits.of(memory="80M")).ok


def test_a_file_in_shared_memory_counts_as_memory_and_goes_with_the_run(each_fence, sh, shared_file):
    outcome = sh(f"exec 3> {shared_file}; head -c 30M /dev/zero >&3{STAY}", limits=Limits.of(memory="20M"))
    assert outcome.excess.code is Limit.MEMORY
    assert not shared_file.exists()


@pytest.mark.parametrize(("name", "too_early"), [("", 0), ("/folder/file", 0), ("", 1)])
def test_so_does_one_that_is_closed_between_two_looks(
    each_fence, sh, workdir, shared_file, monkeypatch, name, too_early
):
    note, seen, reports = SharedMemory._note_its_files, workdir / "seen", count(1)

    def note_and_tell(memory):
        if next(reports) > too_early:  # a report that comes before the file is in its maker's hands finds nothing
            note(memory)
        if memory._own:
            seen.touch()

    monkeypatch.setattr(SharedMemory, "_note_its_files", note_and_tell)
    monkeypatch.setattr(watch, "SHORTEST_REST", 600)
    folders = f"mkdir -p {shared_file}/folder; " if name else ""
    # In a namespace the folder is its own, and nobody need see the file.
    is_done = f"test -e seen -o $(stat -c %d /dev/shm) != {shared_file.parent.stat().st_dev}"
    assert sh(f"{folders}(echo data; until {is_done}; do sleep 0.05; done) > {shared_file}{name}").ok
    assert not shared_file.exists()


def test_what_others_put_in_shared_memory_meanwhile_stays(each_fence, sh, shared_file):
    assert sh("echo go; sleep 0.6", on_line=lambda *_: shared_file.write_text("mine")).ok
    assert shared_file.read_text() == "mine"


def test_too_many_processes(sh):
    outcome = sh("for n in $(seq 30); do sleep 20 & done; wait", limits=Limits.of(processes=10))
    assert outcome.excess.code is Limit.PROCESSES
    assert "more than 10 processes" in outcome.output


def test_the_kernel_guards_between_looks(sh):
    score, most = sh("cat /proc/self/oom_score_adj; grep 'Max processes' /proc/self/limits").output.splitlines()
    assert int(score) == 500
    assert int(most.split()[2]) < 2 * Limits.of().threads


@pytest.mark.parametrize(
    "script",
    [
        fill("big"),
        fill("$TMPDIR/big"),
        fill("$HOME/big"),
        fill("$PIP_CACHE_DIR"),
        f"mkdir -p a/b; {fill('a/one', 3)}; {fill('a/b/two', 3)}; touch -d 2001-01-01 a/one",
        "exec 3> big; rm big; head -c 6M /dev/urandom >&3",
    ],
    ids=["checkout", "tmp", "home", "cache", "backdated", "deleted"],
)
def test_too_much_disk(sh, script):
    outcome = sh(script + STAY, limits=Limits.of(disk="5M"))
    assert outcome.excess.code is Limit.DISK
    assert "more than 5M of disk" in outcome.output


@pytest.mark.slow
def test_only_what_it_adds_and_keeps_counts_as_disk(sh, workdir, tmp_path):
    (granted := tmp_path / "granted").mkdir()
    assert sh(f"{fill('earlier')}; sleep 0.1").ok
    script = f"echo go; for n in 1 2 3; do {fill('$TMPDIR/part', 2)}; rm $TMPDIR/part; done; truncate -s 1G sparse"
    assert sh(f"{script}; sleep 1", limits=Limits.of(disk="5M")).ok

    def as_another_command(*_):
        (granted / "theirs").write_bytes(b"x" * 6_000_000)

    options = {"access": Access(writable=(granted,)), "on_line": as_another_command}
    assert sh("echo go; sleep 1", limits=Limits.of(disk="5M"), **options).ok


def test_the_last_of_the_disk_is_kept_from_a_command_that_filled_it(sh, monkeypatch):
    monkeypatch.setattr(watch, "LAST_OF_THE_DISK", 5 << 20)
    monkeypatch.setattr(disk_use.DiskUse, "free", lambda _: 1 << 20)
    assert sh("echo small > file; sleep 0.4").ok
    assert "a disk that is now nearly full" in sh(fill("big") + STAY).output


@pytest.mark.slow
@pytest.mark.parametrize(
    "script",
    [
        python("import time\nend = time.time() + 2.5\nwhile time.time() < end: pass"),
        "for n in $(seq 25); do echo one more step is done; sleep 0.1; done > log",
        "held_back=$(for n in $(seq 25); do echo one more step is done; sleep 0.1; done)",
    ],
    ids=["computing", "logging", "piping"],
)
def test_quiet_work_is_not_idle(sh, script):
    assert sh(f"({script}) & wait", idle_timeout=1).ok


@pytest.mark.slow
def test_it_is_idle_only_once_it_has_nothing_to_wait_for(sh, workdir):
    script = "sleep 1.2; touch awaited; sleep 20"
    outcome = sh(script, idle_timeout=0.3, is_waiting=lambda: not (workdir / "awaited").exists())
    assert (outcome.ending, (workdir / "awaited").exists()) == (Ending.IDLE, True)


@pytest.mark.slow
def test_a_runtime_that_only_ticks_is_idle(each_fence, sh):
    ticking = "import os, time\nwake = os.eventfd(0)\nfor _ in range(400): os.eventfd_write(wake, 1); time.sleep(0.05)"
    assert sh(python(ticking), idle_timeout=1).ending is Ending.IDLE
