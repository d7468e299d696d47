"""The real `tendril` command, except that its worker never sweeps: only a wake-up starts a job."""

from tendril.cli.main import main
from tendril.core.jobs import sweeps

sweeps.sweep_until = lambda stopped: None
main()
