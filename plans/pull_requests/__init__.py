"""Landing by pull request: `opening` pushes a plan and opens its PR, and `following` acts on what becomes of it."""
