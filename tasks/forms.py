"""The console's forms for tasks. What they gather is checked by the same functions as the API's bodies."""

from django import forms
from django.utils.text import capfirst

from tasks import bodies, wire
from tasks.models import PRIORITIES, TENDRIL
from tasks.validation import InvalidFields, parse
from tendril.core.admin.forms import ActionForm, EditForm, Lines, Prose, Suggesting, optional
from worktrees.models import Repository


class TaskFields(ActionForm):
    title = forms.CharField()
    description = Prose(rows=8, required=False, empty_value=None, help_text="The agent's prompt, in Markdown.")
    acceptance_criteria = Lines(rows=3, help_text="One on each line.")
    dependencies = Lines(label="Depends on", help_text="The ids of tasks that must finish first, one on each line.")
    assignee = optional(help_text=f"“{TENDRIL}”, an outside agent, or empty for any agent of the repository.")
    repo = optional(label="Repository")
    priority = optional(widget=Suggesting([names[0] for names in PRIORITIES]))
    agent_hint = optional(label="Coding agent", help_text="Empty leaves it to the repository's config.")
    base = optional(help_text="The branch that it starts from and lands on. Empty is the repository's base.")
    branch = optional(help_text="The branch of its pull request, and not where it lands. Tasks on one take turns.")
    session = optional(help_text="A name that groups related tasks.")
    allow_protected = Lines(
        label="Protected paths that it may change",
        help_text="Patterns as in .gitignore, one on each line. Changes to these need no further look.",
    )
    hitl = forms.BooleanField(required=False, label="Wait for a person before any agent starts (HITL)")

    def prepare(self) -> None:
        super().prepare()
        self.repositories = list(Repository.objects.values_list("name", flat=True))
        self.fields["repo"].widget = Suggesting(self.repositories)

    def clean(self) -> None:
        given = {name: value for name, value in self.cleaned_data.items() if value}
        try:
            parse(bodies.TaskChanges, wire.body(**given))
        except InvalidFields as error:
            for (key, *entry), meaning in error.problems:
                line = f"Line {int(entry[0]) + 1}: " if entry else ""
                self.add_error(wire.task.fields[key].name, capfirst(f"{line}{meaning}."))


class NewTaskForm(TaskFields):
    id = optional(label="Id", help_text="Such as SHOP-12. Empty makes one up.")
    field_order = [*list(TaskFields.base_fields)[:-1], "id"]

    def prepare(self) -> None:
        super().prepare()
        self.initial = {"assignee": TENDRIL, "repo": self.repositories[0] if len(self.repositories) == 1 else ""}


class EditTaskForm(TaskFields, EditForm):
    pass


class AnswerForm(ActionForm):
    answer = Prose(rows=2, required=False, placeholder="Your answer, which the agent receives")
