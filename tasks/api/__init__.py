"""The task store over HTTP. Each view parses, calls one verb and presents."""
