"""The variables that Tendril's settings are read from."""

import re
from pathlib import Path

from tendril import environment


def variables():
    found = set(re.findall(r'"((?:TENDRIL|TASK_STORE|SHIPWRIGHT)_\w+)"', Path(environment.__file__).read_text()))
    assert len(found) > 20
    return found
