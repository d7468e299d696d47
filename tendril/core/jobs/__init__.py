"""Background work: lanes and sweeps, and the Celery messages that wake them."""
