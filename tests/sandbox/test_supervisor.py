import os
import signal
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from tendril.core.processes import Ending
from tests.support.waiting import wait_for

# Leaves a child in its own group and, through a parent that exits, an orphan in a session of its own.
FAMILY = """
sleep 600 & echo $! > pids.new
sh -c 'setsid sleep 600 & echo $! >> pids.new'
echo $$ >> pids.new; mv pids.new pids; echo ready
"""
WORKER = """
import pathlib, sys
from tendril.core.processes import Command, run
folder = pathlib.Path(sys.argv[1])
print(run(Command(["sh", "-c", sys.argv[2]], folder, folder.parent / "scratch", timeout=float(sys.argv[3]))).ending)
"""
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux hands orphans to the launcher")


def survivors(workdir):
    pids = [int(pid) for pid in (workdir / "pids").read_text().split()]
    assert len(pids) == 3
    return [pid for pid in pids if psutil.pid_exists(pid)]


@pytest.fixture
def start_worker(workdir, home, own_home):
    workers = []

    def start(script, timeout):
        workers.append(
            subprocess.Popen(
                [sys.executable, "-c", WORKER, workdir, script, str(timeout)],
                env=os.environ | {"TENDRIL_HOME": str(home), "DJANGO_SETTINGS_MODULE": "tendril.settings"},
                cwd=Path(__file__).parents[2],
                stdout=subprocess.PIPE,
                text=True,
                start_new_session=True,
            )
        )
        wait_for((workdir / "pids").exists)
        return workers[-1]

    yield start
    for worker in workers:
        with worker:
            worker.kill()


def test_reports_exit_code_output_and_lines(sh):
    lines = []
    outcome = sh(r"printf 'one\r\n\ntwo'; echo oops >&2; exit 3", on_line=lambda *line: lines.append(line))
    assert (outcome.ending, outcome.exit_code, outcome.ok) == (Ending.EXITED, 3, False)
    assert sorted(outcome.output.split()) == ["one", "oops", "two"]
    assert [line for stream, line in lines if stream == "stdout"] == ["one", "", "two"]
    assert ("stderr", "oops") in lines


def test_a_signal_shows_as_in_a_shell(sh):
    assert sh("kill -9 $$").exit_code == 137


def test_a_missing_program_is_told_from_one_that_exits_127(sh):
    outcome = sh(["no-such-program"])
    assert outcome.ending is Ending.NOT_FOUND
    assert "no-such-program" in outcome.output
    assert sh("exit 127").ending is Ending.EXITED


def test_a_large_prompt_passes_while_output_flows(sh):
    lines = []
    assert sh("cat", stdin="héllo wörld, again and again\n" * 50_000, on_line=lambda _, line: lines.append(line)).ok
    assert lines == ["héllo wörld, again and again"] * 50_000


def test_an_unread_prompt_blocks_nothing(sh):
    assert sh("echo done", stdin="x" * 5_000_000).output == "done\n"


def test_nothing_can_prompt(sh):
    assert sh("read answer || echo no stdin; (: < /dev/tty) 2>/dev/null || echo no terminal").output == (
        "no stdin\nno terminal\n"
    )


def test_a_closed_pipe_ends_a_writer_quietly(sh):
    assert sh("yes | head -1").output == "y\n"


@pytest.mark.parametrize("source", ["cat /dev/zero", "yes", "yes \"$(printf '\\377\\376 binary')\""])
def test_a_flood_keeps_memory_flat_and_the_end_whole(sh, source):
    last = {}
    tracemalloc.start()
    try:
        script = f"echo first; {source} | head -c 100000000; printf '\\nlast\\n'"
        outcome = sh(script, on_line=last.__setitem__)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 40_000_000
    assert outcome.output.startswith("first\n")
    assert outcome.output.endswith("\nlast\n")
    assert "left out" in outcome.output
    assert "\0" not in outcome.output
    assert len(outcome.output) < 1_100_000
    assert last["stdout"] == "last"


@linux_only
@pytest.mark.parametrize("mode", ["on", "off"])
def test_descendants_end_with_the_command(sh, workdir, settings, mode):
    settings.TENDRIL_SANDBOX = mode
    assert sh(FAMILY).ok  # although they hold its pipes open
    assert survivors(workdir) == []


@linux_only
def test_stop_ends_the_family_and_lets_it_say_goodbye(sh, workdir):
    outcome = sh("trap 'echo goodbye; exit' TERM" + FAMILY + "wait", should_stop=(workdir / "pids").exists)
    assert outcome.ending is Ending.STOPPED
    assert "goodbye" in outcome.output
    assert survivors(workdir) == []


@linux_only
def test_what_ignores_term_is_killed(sh, workdir):
    outcome = sh("trap '' TERM" + FAMILY + "wait", should_stop=(workdir / "pids").exists)
    assert (outcome.ending, outcome.exit_code) == (Ending.STOPPED, 137)
    assert survivors(workdir) == []


@linux_only
def test_a_listener_that_raises_ends_the_family(sh, workdir):
    with pytest.raises(ZeroDivisionError):
        sh(FAMILY + "wait", on_line=lambda *_: 1 / 0)
    assert survivors(workdir) == []


def test_deadline_holds_for_a_chatty_command(sh):
    assert sh("while :; do echo busy; sleep 0.05; done", timeout=0.3, idle_timeout=60).ending is Ending.TIMED_OUT


def test_silence_hits_the_idle_limit(sh):
    assert sh("sleep 600", idle_timeout=0.2).ending is Ending.IDLE


def test_a_command_that_freezes_its_parent_still_ends(sh, settings):
    settings.TENDRIL_SANDBOX = "off"
    assert sh("kill -STOP $PPID; sleep 600", timeout=0.3).ending is Ending.TIMED_OUT


@linux_only
def test_a_killed_worker_leaves_nothing_running_and_no_link_in_tmp(start_worker, workdir):
    worker = start_worker(f'echo "$TMPDIR" > tmpdir; {FAMILY}wait', timeout=600)
    alias = Path((workdir / "tmpdir").read_text().strip())
    assert alias.is_symlink()

    os.killpg(worker.pid, signal.SIGKILL)

    wait_for(lambda: survivors(workdir) == [] and not alias.is_symlink())


@linux_only
def test_a_frozen_worker_does_not_extend_the_deadline(start_worker, workdir):
    worker = start_worker(FAMILY + "wait", timeout=4)
    worker.send_signal(signal.SIGSTOP)
    wait_for(lambda: survivors(workdir) == [])
    worker.send_signal(signal.SIGCONT)
    assert worker.communicate()[0] == "timed_out\n"


def test_commands_share_one_scratch_side_by_side(sh):
    with ThreadPoolExecutor(6) as pool:
        outputs = list(pool.map(lambda n: sh("git config user.name; cat", stdin=str(n)).output, range(6)))
    assert outputs == [f"Tendril\n{n}" for n in range(6)]


def test_no_descriptor_leaks_into_the_command_or_the_worker(sh):
    sh("true")
    before = psutil.Process().num_fds()
    assert sh(["ls", "/dev/fd/"]).output.split() == ["0", "1", "2", "3"]  # 3 is the listing itself
    assert psutil.Process().num_fds() <= before


def test_more_input_can_follow_the_prompt(sh):
    heard, later = [], ["two\n" * 50_000, "", "three\n", None]
    outcome = sh(
        "cat; echo end",
        stdin="one\n",
        more_stdin=lambda: later.pop(0) if heard else "",
        on_line=lambda _, line: heard.append(line),
    )
    assert outcome.ok
    assert heard == ["one", *["two"] * 50_000, "three", "end"]


def test_more_input_that_nobody_reads_blocks_nothing(sh):
    assert sh("exec <&-; sleep 0.3; echo done", more_stdin=lambda: "more\n").output == "done\n"
