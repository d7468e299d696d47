import subprocess
import sys

import psutil
import pytest

from tendril.core.processes.watching import parentage
from tests.support.waiting import wait_for

ADOPTS_ORPHANS = "import ctypes, os; ctypes.CDLL(None).prctl(36, 1, 0, 0, 0); os.system(input()); input()"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux hands orphans to an ancestor")
def test_a_process_is_found_when_it_is_new_and_still_when_its_parent_has_gone():
    with subprocess.Popen([sys.executable, "-c", ADOPTS_ORPHANS], stdin=subprocess.PIPE, text=True) as process:
        top = psutil.Process(process.pid)
        assert parentage.descendants(top) == []
        print("sleep 60 & wait", file=process.stdin, flush=True)
        wait_for(lambda: len(parentage.descendants(top)) == 2)
        shell, sleeper = map(psutil.Process, parentage.descendants(top))

        shell.kill()
        wait_for(lambda: not shell.is_running())

        assert parentage.descendants(top) == [sleeper.pid]
        sleeper.kill()
        print(file=process.stdin)
