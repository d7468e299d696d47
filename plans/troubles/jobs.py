from plans.troubles import signing_key
from tendril.core.jobs.lanes import Lane


def _try_keys() -> bool:
    signing_key.try_again()
    return False


# Not a sweep, since gpg may wait a long time for its passphrase.
Lane("troubles.signing", slots=1, work_one=_try_keys, waiting=lambda: signing_key.reported().count(), every=30)
