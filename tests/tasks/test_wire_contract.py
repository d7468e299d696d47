"""The outside check of the wire contract, against a real server."""

import subprocess
import sys
from pathlib import Path

CHECK = Path(__file__).with_name("task_store_check.py")


def test_every_case_passes(start_server):
    server = start_server()
    check = subprocess.run([sys.executable, CHECK, server.url, server.token], capture_output=True, text=True)
    assert check.returncode == 0, check.stdout + check.stderr + server.output()
