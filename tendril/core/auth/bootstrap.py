"""What a freshly migrated database needs before anyone can sign in."""

import hmac

from django.conf import settings
from django.contrib.auth.models import User
from django.utils.crypto import salted_hmac

from tendril.core import home
from tendril.core.auth.tokens import digest
from tendril.core.models import Token


def prepare() -> None:
    """Make the seed token and the user `admin`. Safe, and quick, at every start."""
    if seed := settings.TASK_STORE_SEED_ADMIN_TOKEN.strip():
        Token.objects.get_or_create(hash=digest(seed), defaults={"label": "seed"})  # once revoked, it stays so
    _prepare_admin(home.secret("TENDRIL_ADMIN_PASSWORD"))


def _prepare_admin(password: str) -> None:
    admin, _ = User.objects.get_or_create(username="admin", defaults={"is_staff": True, "is_superuser": True})

    def receipt() -> bytes:
        return salted_hmac(__name__, f"{admin.password}\n{password}", algorithm="sha256").hexdigest().encode()

    # Checking a password is slow on purpose, so a receipt remembers that this hash matches this password.
    receipt_file = settings.TENDRIL_HOME / "admin-password-receipt"
    if receipt_file.exists() and hmac.compare_digest(receipt_file.read_bytes(), receipt()):
        return
    if not (admin.password and admin.check_password(password)):  # a needless new hash would end every session
        admin.set_password(password)
        admin.save(update_fields=["password"])
    receipt_file.touch(mode=0o600)
    receipt_file.write_bytes(receipt())
