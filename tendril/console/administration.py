"""Tokens, OAuth clients, workers and the audit trail in the console."""

from typing import Any

import oauth2_provider.admin  # noqa: F401  # so that there is something to unregister
from django import forms
from django.apps import apps
from django.contrib import admin
from django.db.models import Exists, OuterRef, QuerySet
from django.http import HttpRequest

from tendril.console import task_filters  # noqa: F401  # it registers the task list
from tendril.core.admin.actions import Action, Secret
from tendril.core.admin.display import badge, code, column, two_lines, when
from tendril.core.admin.forms import ActionForm, EditForm, Lines, optional
from tendril.core.admin.model_admin import ActionAdmin
from tendril.core.auth import oauth_clients, scopes, tokens
from tendril.core.models import Event, OAuthClient, Token, Worker

# The library's own pages would make clients and tokens with no scope check and no audit trail.
admin.site.unregister(list(filter(admin.site.is_registered, apps.get_app_config("oauth2_provider").get_models())))


def scopes_field(**options: Any) -> forms.MultipleChoiceField:
    choices = [(name, f"{name}: {meaning}") for name, meaning in scopes.DESCRIPTIONS.items()]
    return forms.MultipleChoiceField(choices=choices, widget=forms.CheckboxSelectMultiple, **options)


class TokenFields(ActionForm):
    label = optional(max_length=255, help_text="What it is for.")
    agent_id = optional(max_length=255, label="Agent", help_text="The name under which it claims tasks.")
    repos = Lines(
        help_text="One owner/name on each line. The agent may take these repositories' unassigned tasks, "
        "and its scopes hold only for them. With none, its scopes hold for every repository."
    )
    team = forms.BooleanField(required=False, label="Team: it also reaches other agents' tasks in these repositories")
    clears_hitl = forms.BooleanField(required=False, label="With team: it may clear HITL, and so answer for a person")
    scopes = scopes_field(required=False, help_text="For the plans API. An agent needs none to work on tasks.")

    def clean(self) -> None:
        fields = self.cleaned_data
        if not fields.get("agent_id") and (fields.get("repos") or fields["team"]):
            self.add_error("agent_id", "Repositories and team are for an agent's token, so name the agent.")
        if fields["clears_hitl"] and not fields["team"]:
            self.add_error("clears_hitl", "Only a team token can clear HITL.")


class EditTokenForm(TokenFields, EditForm):
    def arguments(self) -> dict[str, Any]:
        changes = super().arguments()
        return changes | ({"repos": None} if changes.get("repos") == [] else {})


class TokenForm(TokenFields):
    is_admin = forms.BooleanField(required=False, label="An admin token, which can do everything")

    def clean(self) -> None:
        super().clean()
        fields = self.cleaned_data
        if fields["is_admin"] == bool(fields.get("agent_id") or fields.get("scopes")):
            raise forms.ValidationError("Either name an agent or choose scopes, or else ask for an admin token.")

    def arguments(self) -> dict[str, Any]:
        return {name: value for name, value in self.cleaned_data.items() if value and name != "is_admin"}


def mint(_: None, actor: str, **fields: Any) -> Secret:
    return Secret({"Token": tokens.mint(actor=actor, **fields)[1]})


def powers(token: Token) -> str:
    if token.is_admin:
        return "everything"
    wider = [words for words, has in (("team", token.team), ("clears HITL", token.clears_hitl)) if has]
    return ", ".join([*(token.repos or ()), *wider, *(token.scopes or ())]) or "its own tasks"


@admin.register(Token)
class TokenAdmin(ActionAdmin):
    subject_type = "token"
    when_empty = "Mint a token for each outside agent, so that it can claim tasks."
    ordering = ("-created_at",)
    search_fields = ("label", "agent_id")
    facts = (
        column("State", lambda token: badge("revoked" if token.revoked_at else "active")),
        column("Agent", lambda token: token.agent_id),
        column("Reaches", powers),
        when("Minted", "created_at"),
    )
    list_display = (column("Token", lambda token: two_lines(token, token.pk)), *facts)
    add = Action("Mint a token", mint, "The token is minted", TokenForm)
    page_actions = {
        "edit": Action(
            "Edit",
            lambda token, actor, **changes: tokens.edit(token.pk, actor=actor, **changes),
            "saved.",
            EditTokenForm,
            when=lambda token: not token.revoked_at and not token.is_admin,
            button="Save",
        ),
        "revoke": Action(
            "Revoke",
            lambda token, actor: tokens.revoke(token.pk, actor=actor),
            "revoked.",
            when=lambda token: not token.revoked_at,
            explain="It stops working at once, in every process. This cannot be undone.",
            bulk=True,
        ),
    }


class ClientForm(ActionForm):
    name = forms.CharField(max_length=255, help_text="People see it when they are asked to consent.")
    scopes = scopes_field()
    redirect_uris = Lines(label="Redirect URIs", help_text="One on each line. A machine's client has none.")
    public = forms.BooleanField(required=False, label="A public client, which cannot keep a secret")


class ScopesForm(EditForm):
    scopes = scopes_field()

    def arguments(self) -> dict[str, Any]:
        return self.cleaned_data


def register_client(_: None, actor: str, **fields: Any) -> Secret:
    client, secret = oauth_clients.create(actor=actor, **fields)
    return Secret({"Client ID": client.application.client_id} | ({"Client secret": secret} if secret else {}))


@admin.register(OAuthClient)
class OAuthClientAdmin(ActionAdmin):
    when_empty = "Register a client to let another program use the plans API, for a person or by itself."
    list_select_related = ("application",)
    ordering = ("-id",)
    facts = (
        column("Client ID", lambda client: code(client.application.client_id)),
        column("Grant", lambda client: client.application.get_authorization_grant_type_display()),
        column("Scopes", lambda client: ", ".join(client.scopes)),
        column("Redirects to", lambda client: client.application.redirect_uris),
    )
    list_display = (column("Client", str), *facts)
    add = Action("Register a client", register_client, "The client is registered", ClientForm)
    page_actions = {
        "scopes": Action(
            "Change scopes",
            lambda client, actor, scopes: oauth_clients.set_scopes(client, scopes, actor=actor),
            "scopes changed.",
            ScopesForm,
        ),
        "delete": Action(
            "Remove",
            lambda client, actor: oauth_clients.remove(client, actor=actor),
            "removed.",
            needs="delete",
            explain="Every token of this client stops working.",
        ),
    }

    def history(self, row: Any) -> QuerySet[Event]:
        return Event.objects.filter(subject_type="client", subject_id=row.application.client_id)


def worker_state(worker: Any) -> str:
    return badge("lost" if not worker.is_alive else "draining" if worker.draining else "alive")


@admin.register(Worker)
class WorkerAdmin(ActionAdmin):
    when_empty = "No worker has reported, so nothing can run. Start one with “tendril up” or “tendril worker”."
    ordering = ("name",)
    facts = (
        column("State", worker_state),
        "host",
        column("Agent slots", lambda worker: str(worker.slots), "slots"),
        "gate_slots",
        when("Started", "started_at"),
        when("Seen", "seen_at"),
    )
    list_display = ("name", *facts)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Worker]:
        alive = Worker.objects.alive().filter(pk=OuterRef("pk"))
        return super().get_queryset(request).annotate(is_alive=Exists(alive))
