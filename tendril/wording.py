"""Words that the server and the terminal both use. It imports no Django, so that the terminal starts quickly."""

from tendril.plain import counted

DIGEST_HEADINGS = {"waiting": "Waiting", "failed": "Failed", "pull_requests": "Open pull requests", "landed": "Landed"}


def open_comments(count: int) -> str:
    return f"It has {counted(count, 'open comment')} that the agent has not worked on."


def crash(error: Exception) -> str:
    return f"Tendril itself failed: {error!r}. The worker's log has the trace."
