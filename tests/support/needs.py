"""Programs that a user's machine may lack, but CI must have."""

import os

import pytest


def need(found, what):
    """Return `found`; without it, skip for a user and fail in CI."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
    return found
