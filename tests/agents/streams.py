"""What the real CLIs printed when they ran against the mock model."""

import json
from pathlib import Path

CAPTURES = Path(__file__).with_name("captures")


def capture(name, case):
    return [json.loads(line) for line in (CAPTURES / f"{name}-{case}.jsonl").read_text().splitlines()]


def reworded(events, old, new):
    return json.loads(json.dumps(events).replace(old, new))
