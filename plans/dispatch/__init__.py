"""From the task queue to plans: starting ready tasks, and keeping each in step with its plan."""
