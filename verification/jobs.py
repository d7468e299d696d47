from tendril.core.jobs import sweeps
from verification import retention

sweeps.every(3600)(retention.prune)
