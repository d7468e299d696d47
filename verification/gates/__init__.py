"""Choosing gates, running a gate's command, and reading and storing its results."""
