import time


def wait_for(condition, seconds=60):
    """Return the first true value of `condition()`, or fail."""
    started = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - started
        assert waited < seconds, f"still {value!r} after {seconds} s"
        time.sleep(min(0.05 + waited / 20, 0.25))  # asking takes CPU from what is awaited
    return value
