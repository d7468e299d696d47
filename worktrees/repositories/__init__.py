"""Registered repositories: each one's clone on this host, its base and its config."""
