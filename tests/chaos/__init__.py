"""Tasks go through a real deployment while its processes are killed and frozen. See docs/trials.md."""
