"""From the task queue to the base branch: dispatch, and the merge queue. The rest of `plans` never imports this."""
