import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
@pytest.mark.parametrize("on_disk", ["home and repository", "repository"])
def test_a_full_disk_fails_the_run_clearly_and_corrupts_nothing(tmp_path, on_disk):
    disk = tmp_path.resolve() / "disk"
    disk.mkdir()
    mount = 'mount -t tmpfs -o size=160m tmpfs "$0" && exec "$@"'
    with_small_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, disk]
    if not shutil.which("unshare"):
        pytest.skip("needs unshare, for a private mount namespace")
    if (probe := subprocess.run([*with_small_disk, "true"], capture_output=True, text=True)).returncode:
        pytest.skip(f"may not mount a tmpfs in a private mount namespace: {probe.stderr.strip()}")
    scenario = [sys.executable, "-m", "tests.chaos.full_disk", disk, tmp_path, on_disk]
    assert subprocess.run([*with_small_disk, *scenario], cwd=ROOT).returncode == 0
