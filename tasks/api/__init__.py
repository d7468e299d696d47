"""The task store over HTTP. Each view parses, calls one action and presents."""
