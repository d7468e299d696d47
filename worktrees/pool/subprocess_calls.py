"""Calling a function in a Python process of its own.

A thread that looks at 100,000 files needs the GIL after each one. It slows every run of its worker, and beside a busy
thread it waits 5 ms for each file.
"""

import pickle
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import ParamSpec, TypeVar, cast

Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")

PROGRAM = """
import pickle, sys
sys.path.append(sys.argv[1])
function, args, kwargs = pickle.load(sys.stdin.buffer)
try:
    answer = function(*args, **kwargs)
except Exception as error:
    answer = error
pickle.dump(answer, sys.stdout.buffer)
"""


def call(function: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
    """`function` can import no installed package. It should only read, since it may outlive a killed worker."""
    python = [sys.executable, "-I", "-S", "-X", f"utf8={sys.flags.utf8_mode}"]  # or it could decode names otherwise
    done = subprocess.run(
        [*python, "-c", PROGRAM, Path(__file__).parents[2]],
        input=pickle.dumps((function, args, kwargs)),
        capture_output=True,
        cwd="/",
        start_new_session=True,  # Ctrl-C lets a worker finish what it has begun
        check=False,
    )
    if done.returncode:
        raise ChildProcessError(f"Python exited with {done.returncode}. {done.stderr.decode(errors='replace')}")
    answer = pickle.loads(done.stdout)
    if isinstance(answer, Exception):
        raise answer
    return cast(Result, answer)
