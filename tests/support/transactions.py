from contextlib import contextmanager

from django.db import transaction


@contextmanager
def undone_afterwards():
    with transaction.atomic():
        yield
        transaction.set_rollback(True)
