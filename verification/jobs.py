from tendril.core.jobs import sweeps
from verification import retention, shared_rounds

sweeps.every(3600)(retention.prune)
sweeps.every(sweeps.HOUSEKEEPING_SECONDS)(shared_rounds.prune)
