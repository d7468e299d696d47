"""The people who may sign in. Nobody is deleted, so a name in the audit trail always means one person."""

from django import forms
from django.contrib.auth.models import Group, User
from django.contrib.auth.password_validation import validate_password
from django.db import IntegrityError, transaction
from django.db.models import QuerySet
from django.http import HttpRequest

from tendril.console.roles import ROLES
from tendril.core import events
from tendril.core.admin.actions import Action
from tendril.core.admin.display import badge, column, when
from tendril.core.admin.forms import ActionForm
from tendril.core.admin.model_admin import ActionAdmin
from tendril.core.errors import Invalid
from tendril.core.models import Event

ROLE_HELP = (
    "A viewer reads. An operator also works with plans and tasks, and merges. "
    "An administrator also manages people, tokens, OAuth clients and repositories."
)


class RoleForm(ActionForm):
    role = forms.ChoiceField(choices=[(role, role) for role in ROLES], help_text=ROLE_HELP)

    def prepare(self) -> None:
        self.initial["role"] = role_of(self.row) if self.row else "viewer"


class PasswordForm(ActionForm):
    password = forms.CharField(
        strip=False,
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        validators=[validate_password],
        help_text="At least 10 characters. They can change it once they have signed in.",
    )


class PersonForm(RoleForm, PasswordForm):
    username = forms.CharField(max_length=150, validators=[User.username_validator])
    field_order = ["username", "role"]


def role_of(person: User) -> str:
    return "administrator" if person.is_superuser else ", ".join(group.name for group in person.groups.all())


def add(_: None, actor: str, username: str, password: str, role: str) -> User:
    taken = Invalid("NAME_TAKEN", f"The name {username} is taken.")
    if User.normalize_username(username).lower() == events.SYSTEM:
        raise taken
    try:
        with transaction.atomic():
            person = User.objects.create_user(username, password=password, is_staff=True)
            person.groups.add(Group.objects.get(name=role))
            events.record("user", person.username, "added", actor, role=role)
    except IntegrityError:
        raise taken from None
    return person


@transaction.atomic
def set_role(person: User, actor: str, role: str) -> None:
    _not_oneself(person, actor)
    person.groups.set([Group.objects.get(name=role)])
    events.record("user", person.username, "role_changed", actor, role=role)


@transaction.atomic
def set_password(person: User, actor: str, password: str) -> None:
    person.set_password(password)
    person.save(update_fields=["password"])
    events.record("user", person.username, "password_changed", actor)


@transaction.atomic
def switch(person: User, actor: str) -> None:
    _not_oneself(person, actor)
    person.is_active = not person.is_active
    person.save(update_fields=["is_active"])
    events.record("user", person.username, "enabled" if person.is_active else "disabled", actor)


def _not_oneself(person: User, actor: str) -> None:
    if person.username == actor:
        raise Invalid("OWN_ACCOUNT", "That could lock you out.", "Ask another administrator.")


def _is_managed_here(person: User) -> bool:
    """`admin` is the way back in, and takes its password from TENDRIL_ADMIN_PASSWORD."""
    return not person.is_superuser


class PeopleAdmin(ActionAdmin):
    heading = "People"
    ordering = ("username",)
    search_fields = ("username",)
    facts = (
        column("Role", role_of),
        column("State", lambda person: badge("active" if person.is_active else "disabled")),
        when("Last signed in", "last_login"),
    )
    list_display = ("username", *facts)
    add = Action("Add a person", add, "They can sign in now.", PersonForm)
    page_actions = {
        "role": Action("Change role", set_role, "role changed.", RoleForm, when=_is_managed_here),
        "password": Action("Set password", set_password, "password set.", PasswordForm, when=_is_managed_here),
        "disable": Action("Disable", switch, "disabled.", when=lambda user: _is_managed_here(user) and user.is_active),
        "enable": Action("Enable", switch, "enabled.", when=lambda user: not user.is_active),
    }

    def get_queryset(self, request: HttpRequest) -> QuerySet[User]:
        return super().get_queryset(request).prefetch_related("groups")

    def history(self, row: User) -> QuerySet[Event]:  # type: ignore[override]
        return Event.objects.filter(subject_type="user", subject_id=row.username)
