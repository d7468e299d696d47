"""Tendril as tools for a coding agent, over the REST API."""
