from oauth2_provider.models import clear_expired

from tendril.core import space, sweeps

sweeps.every(1)(space.tend_reserve)


@sweeps.every(3600)
def forget_expired_oauth_tokens() -> None:
    clear_expired()
