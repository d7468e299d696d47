"""The test suite tidies up after a run that could not."""

import os
import subprocess
import sys

from tests.support import scratch


def test_the_folder_of_a_killed_run_is_removed_and_that_of_a_live_one_stays(tmp_path):
    parent = tmp_path / "tmp"
    live = parent / f"{scratch.PREFIX}{os.getpid()}-live"
    live.mkdir(parents=True)
    killed = "import os; from tests.support import scratch; scratch.folder(); os._exit(0)"
    root = __file__.rsplit("/", 2)[0]
    subprocess.run([sys.executable, "-c", killed], cwd=root, env=os.environ | {"TMPDIR": str(parent)}, check=True)
    assert len(list(parent.iterdir())) == 2

    scratch.remove_abandoned(parent)

    assert list(parent.iterdir()) == [live]
