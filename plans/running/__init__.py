"""What a worker does with a run. `execute.py` is the way in."""
