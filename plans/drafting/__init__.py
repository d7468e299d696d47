"""What an agent hands back from a read-only run: a plan written out, or a proposal of tasks."""
