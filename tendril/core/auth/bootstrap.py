"""What a freshly migrated database needs before anyone can sign in."""

import hmac

from django.conf import settings
from django.contrib.auth.hashers import check_password
from django.contrib.auth.models import User
from django.utils.crypto import salted_hmac

from tendril.core import home
from tendril.core.auth.tokens import digest
from tendril.core.models import ConfiguredPassword, Token

RECEIPT = "admin-password-receipt"


def prepare() -> None:
    """Make the seed token and the user `admin`. Safe, and quick, at every start."""
    if seed := settings.TASK_STORE_SEED_ADMIN_TOKEN.strip():
        Token.objects.get_or_create(hash=digest(seed), defaults={"label": "seed"})  # once revoked, it stays so
    _prepare_admin(home.secret("TENDRIL_ADMIN_PASSWORD"))


def admin_has_own_password() -> bool:
    """Whether `admin` has changed the configured password."""
    hashed = User.objects.get(username="admin").password
    if ConfiguredPassword.objects.filter(hash=hashed).exists():
        return False
    return not check_password(home.secret("TENDRIL_ADMIN_PASSWORD"), hashed)


def _prepare_admin(password: str) -> None:
    """The configured password is given once. One chosen in the console then lasts until another is configured."""
    admin, is_new = User.objects.get_or_create(username="admin", defaults={"is_staff": True, "is_superuser": True})
    given = ConfiguredPassword.objects.first()
    if given and not is_new and _matches(password, given.hash):
        return
    if not (admin.password and _matches(password, admin.password)):  # a needless new hash would end every session
        admin.set_password(password)
        admin.save(update_fields=["password"])
        _keep_receipt(password, admin.password)
    ConfiguredPassword.objects.update_or_create(pk=1, defaults={"hash": admin.password})


def _matches(password: str, hashed: str) -> bool:
    """Checking a password is slow on purpose, so a receipt remembers that this hash matches this password."""
    file = settings.TENDRIL_HOME / RECEIPT
    if file.exists() and hmac.compare_digest(file.read_bytes(), _receipt(password, hashed)):
        return True
    if not check_password(password, hashed):
        return False
    _keep_receipt(password, hashed)
    return True


def _keep_receipt(password: str, hashed: str) -> None:
    file = settings.TENDRIL_HOME / RECEIPT
    file.touch(mode=0o600)
    file.write_bytes(_receipt(password, hashed))


def _receipt(password: str, hashed: str) -> bytes:
    return salted_hmac(__name__, f"{hashed}\n{password}", algorithm="sha256").hexdigest().encode()
