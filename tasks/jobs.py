from django.conf import settings

from tasks import reaper
from tendril.core.jobs import sweeps


@sweeps.every(min(settings.TENDRIL_CLAIM_TTL_SECONDS / 4, 15))
def reap_stale_claims() -> None:
    reaper.reap()
