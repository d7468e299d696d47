"""Ending a person's sessions and OAuth tokens.

It hangs on the saving of the account, so the console, Django's own views and commands, and start-up all do it.
"""

from collections.abc import Collection
from typing import Any

from django.contrib.auth import SESSION_KEY
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.db import transaction
from django.db.models.signals import post_save, pre_save
from django.dispatch import receiver
from django.utils import timezone
from oauth2_provider.models import AccessToken, Grant, RefreshToken

WATCHED = {"password", "is_active"}


def lock(person: User) -> User | None:
    """Return the account as it is now. Until the transaction ends, nobody else issues or ends its tokens."""
    return User.objects.select_for_update(no_key=True).filter(pk=person.pk).first()


@receiver(pre_save, sender=User)
def _note_changes(instance: User, update_fields: Collection[str] | None, **_: Any) -> None:
    saved = WATCHED if update_fields is None else WATCHED.intersection(update_fields)
    stored = User.objects.filter(pk=instance.pk).first() if saved and instance.pk else None
    changed = {field for field in saved if stored and getattr(stored, field) != getattr(instance, field)}
    vars(instance)["_changed_access"] = changed


@receiver(post_save, sender=User)
def _end_access(instance: User, **_: Any) -> None:
    changed = vars(instance).pop("_changed_access", ())
    if changed:  # whoever knew the old password may have consented to a client
        _end_oauth(instance)
    # On enabling too: the account may have been disabled by a bulk update, or by a release that ended nothing.
    # A new password needs none of this, since Django ties each session to the hash.
    if "is_active" in changed:
        _end_sessions(instance)


@transaction.atomic
def _end_oauth(person: User) -> None:
    lock(person)
    for granted in (Grant, RefreshToken, AccessToken):
        granted.objects.filter(user=person).delete()


def _end_sessions(person: User) -> None:
    live = Session.objects.filter(expire_date__gt=timezone.now())
    theirs = [session.pk for session in live if session.get_decoded().get(SESSION_KEY) == str(person.pk)]
    Session.objects.filter(pk__in=theirs).delete()
