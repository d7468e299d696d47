"""`[schedules]`: a task that is queued at each due time."""
