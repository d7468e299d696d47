"""Takes tasks through each deployment while killing and freezing its processes. The agent is a shell script."""

import argparse
import shutil
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from tests.chaos import trial
from tests.chaos.deployments import DEPLOYMENTS


def positive(text):
    if int(text) < 1:
        raise ValueError
    return int(text)


def main():
    parser = argparse.ArgumentParser("python -m tests.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--tasks", type=positive, default=200)
    parser.add_argument("--faults", type=positive, default=100, help="for each deployment")
    parser.add_argument("--deployment", choices=DEPLOYMENTS, help="default: one after the other")
    parser.add_argument("--keep", action="store_true", help="keep the logs and repositories of a clean run too")
    options = parser.parse_args()
    return max([run(name, options) for name in DEPLOYMENTS if options.deployment in (None, name)])


def run(name, options):
    say = partial(print, flush=True)
    folder, started = Path(tempfile.mkdtemp(prefix=f"tendril-chaos-{name}-")).resolve(), time.monotonic()
    say(f"The {name} deployment, seed {options.seed}, in {folder}")
    result = trial.run(name, folder, seed=options.seed, tasks=options.tasks, faults=options.faults, say=say)
    say(
        f"{name}: {result.landed} of {options.tasks} tasks landed through {result.faults.total()} faults in",
        f"{time.monotonic() - started:.0f} s; {result.stacked} were seen in stacks;",
        f"{result.writes} acknowledged writes; {len(result.findings)} findings",
    )
    for finding in result.findings:
        say(f"  {finding}")
    if not result.findings and not options.keep:
        shutil.rmtree(folder)
    return int(bool(result.findings))


if __name__ == "__main__":
    sys.exit(main())
