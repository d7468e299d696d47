"""Issues become tasks: `polling` finds those that need a look, and `visiting` keeps one in step with its task."""
