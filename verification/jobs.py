from tendril.core import sweeps
from verification import detection, retention
from worktrees import clones

clones.detector = detection.complete
sweeps.every(3600)(retention.prune)
