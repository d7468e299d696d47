"""Turning the files that an agent or a person left into commits, and saying what stays out."""
