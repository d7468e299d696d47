"""The console's forms for plans."""

from collections.abc import Iterable
from typing import Any

from django import forms
from pydantic import ValidationError

from plans import editing
from plans.agents import BUILT_IN
from plans.drafting.documents import MAX_TASKS, ProposedTask
from plans.models import Plan
from plans.stack_review import Seen
from tendril.core.admin.forms import ActionForm, EditForm, Lines, Prose, Suggesting
from tendril.core.versions import Shown
from worktrees.models import Repository

KEY_RULE = "A key is up to 40 letters, digits, dots, dashes and underscores, and begins with a letter or a digit."


def agent_field(**options: Any) -> forms.CharField:
    return forms.CharField(max_length=100, widget=Suggesting(list(BUILT_IN)), **options)


def base_field() -> forms.CharField:
    return forms.CharField(max_length=255, required=False, help_text="The branch to land on. Empty is the usual one.")


def repository_field() -> forms.Field:
    return forms.ModelChoiceField(Repository.objects.all(), empty_label=None)


class PlanFields(ActionForm):
    title = forms.CharField(max_length=editing.MAX_TITLE)
    description = Prose(
        rows=12,
        max_length=editing.MAX_DESCRIPTION,
        required=False,
        strip=False,
        help_text="The agent's prompt, in Markdown. A title is enough for an agent to write the rest out.",
    )
    agent = agent_field(required=False, help_text="Empty leaves it to the repository's config.")
    model = forms.CharField(max_length=200, required=False, help_text="Passed on only to an agent that knows it.")
    base = base_field()


class NewPlanForm(PlanFields):
    repository = repository_field()
    field_order = ["title", "description", "repository", "base"]


class EditPlanForm(PlanFields, EditForm):
    pass


class SubmitForm(ActionForm):
    repository = repository_field()
    from_branch = forms.CharField(max_length=255, label="Branch", help_text="Tendril only reads it.")
    title = forms.CharField(max_length=editing.MAX_TITLE, required=False, help_text="Empty takes the branch's name.")
    description = Prose(max_length=editing.MAX_DESCRIPTION, required=False)
    base = base_field()


class RevertForm(ActionForm):
    reason = Prose(max_length=editing.MAX_COMMENT, required=False, help_text="It goes into the commit's message.")


class StackConsentForm(forms.Form):
    seen = forms.CharField(widget=forms.HiddenInput)
    up_to = forms.CharField(widget=forms.HiddenInput, required=False)

    @staticmethod
    def as_text(seen: Iterable[Seen]) -> str:
        return " ".join(":".join(one) for one in seen)

    def clean_seen(self) -> list[Seen]:
        marks = [mark.split(":") for mark in self.cleaned_data["seen"].split()]
        if any(len(mark) != len(Seen._fields) for mark in marks):
            raise forms.ValidationError("Each plan needs its id, commit and warnings.")
        return [Seen(*mark) for mark in marks]


class RejectForm(ActionForm):
    reason = Prose(max_length=editing.MAX_COMMENT, placeholder="What is wrong with it?")

    def prepare(self) -> None:
        self.fields["reason"].widget.attrs["autofocus"] = True  # when its box opens


class ProfileForm(ActionForm):
    profile = forms.ChoiceField(help_text="Which gates judge the work. The merge queue runs “standard” in any case.")

    def prepare(self) -> None:
        names = dict.fromkeys(["standard", "strict", "none", *self.row.repository.config.get("profiles", ())])
        self.fields["profile"].choices = [(name, name) for name in names]  # type: ignore[attr-defined]
        self.initial["profile"] = self.row.profile


class AnswerForm(ActionForm):
    text = Prose(rows=2, label="Answer", max_length=editing.MAX_COMMENT, placeholder="Your answer")


class CommentForm(ActionForm):
    text = Prose(rows=2, label="Comment", max_length=editing.MAX_COMMENT, placeholder="What should the agent change?")
    path = forms.CharField(widget=forms.HiddenInput, max_length=4096, required=False, strip=False)
    line = forms.IntegerField(widget=forms.HiddenInput, min_value=1, max_value=2**31 - 1, required=False)

    @staticmethod
    def shown(plan: Plan) -> Shown:
        return {"commit": plan.commit}

    def overtaken(self, changed: Shown) -> list[str]:
        """A comment on the whole plan holds for any commit. The lines of a diff do not."""
        return list(changed) if self.cleaned_data["line"] else []

    def catch_up(self, shown: Shown) -> None:
        """Its line is gone, so it becomes a comment on the whole plan that says where it was."""
        super().catch_up(shown)
        place = f"{self.cleaned_data['path']}:{self.cleaned_data['line']}"
        self.data = {"text": f"On {place} of an earlier commit: {self.cleaned_data['text']}"}


class EditCommentForm(EditForm):
    text = Prose(rows=6, label="Comment", max_length=editing.MAX_COMMENT)


class PauseForm(ActionForm):
    from_address = ("agent",)
    agent = agent_field(required=False, help_text="Empty pauses the whole factory.")
    reason = forms.CharField(max_length=500, required=False, help_text="Shown wherever work waits for it.")


class ProposedTaskForm(ActionForm):
    key = forms.CharField(help_text="A short name")
    title = forms.CharField()
    depends_on = Lines(rows=3, help_text="Keys, one on each line")
    description = Prose(required=False)
    acceptance_criteria = Lines(rows=3, help_text="One on each line")

    def task(self) -> dict[str, Any]:
        return {name: self.cleaned_data[name] for name in self.base_fields}

    def clean(self) -> None:
        """The rules are the proposal's own. Here each fault is put beside its field, in plain words."""
        if self.errors:
            return
        try:
            ProposedTask.model_validate(self.task())
        except ValidationError as error:
            for fault in error.errors():
                name = str(fault["loc"][0])
                is_a_key = name in ("key", "depends_on") and fault["type"] == "string_pattern_mismatch"
                limit = fault.get("ctx", {}).get("max_length")
                self.add_error(name, KEY_RULE if is_a_key else f"This is too long: the limit is {limit:,}.")


class BaseProposalForms(forms.BaseFormSet):
    def tasks(self) -> list[dict[str, Any]]:
        return [form.task() for form in self if form.cleaned_data and not form.cleaned_data.get("DELETE")]


ProposalForms: Any = forms.formset_factory(
    ProposedTaskForm, BaseProposalForms, can_delete=True, can_delete_extra=False, max_num=MAX_TASKS, validate_max=True
)
