"""Forms that gather an action's arguments. The rules stay with the action."""

from collections.abc import Callable, Iterable
from typing import Any

from django import forms
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from tendril.core import versions
from tendril.core.ids import new_id


def stamp(version: str) -> SafeString:
    """The hidden fields of every form: the version that it shows, and a name for this one copy of it."""
    hidden = '<input type="hidden" name="{}" value="{}">'
    return format_html_join("", hidden, [("seen", version), ("once", new_id())])


class ActionForm(forms.Form):
    from_address: tuple[str, ...] = ()  # fields that a link may fill in
    shown: Callable[[Any], versions.Shown] | None = None  # for a form that itself shows the row

    def __init__(self, *args: Any, row: Any = None, version: str = "", **options: Any) -> None:
        super().__init__(*args, **options)
        self.row, self.label_suffix = row, ""
        self.seen: str = self.data.get("seen", "") if self.is_bound else version
        self.news: list[tuple[str, object]] = []
        self.prepare()

    def prepare(self) -> None:
        """Set initial values and choices from `self.row`."""

    def arguments(self) -> dict[str, Any]:
        return self.cleaned_data

    def stamp(self) -> SafeString:
        return stamp(self.seen)

    def overtaken(self, changed: versions.Shown) -> list[str]:
        """Which of the things that have changed since the form was drawn make it void."""
        return list(changed)

    def catch_up(self, shown: versions.Shown) -> None:
        """After a refusal, show what has changed. Sending the form again is then a decision on that."""
        for name, value in versions.changed(self.seen, shown).items():
            if not name.startswith("_"):
                self.news.append((str(self[name].label) if name in self.fields else name, value))
        self.seen = versions.of(shown)


class EditForm(ActionForm):
    """Saves only the fields that the person changed, and is refused if somebody else has changed one of those."""

    @classmethod
    def shown(cls, row: Any) -> versions.Shown:
        return {name: getattr(row, name) for name in cls.base_fields}

    def prepare(self) -> None:
        super().prepare()
        for name, field in self.fields.items():
            field.show_hidden_initial = True
            self.initial[name] = getattr(self.row, name)

    def arguments(self) -> dict[str, Any]:
        return {name: self.cleaned_data[name] for name in self.changed_data}

    def overtaken(self, changed: versions.Shown) -> list[str]:
        saved = self.arguments()
        return [name for name, value in changed.items() if name in saved and saved[name] != value]


class Prose(forms.CharField):
    """Several lines of text, with the line ends that the API would have stored: browsers send CRLF."""

    def __init__(self, *, rows: int = 3, placeholder: str = "", **options: Any) -> None:
        super().__init__(widget=forms.Textarea({"rows": rows, "placeholder": placeholder}), **options)

    def to_python(self, value: Any) -> Any:
        return super().to_python(value.replace("\r\n", "\n") if value else value)


class Lines(Prose):
    """A list, with one entry on each line."""

    def __init__(self, *, rows: int = 2, **options: Any) -> None:
        super().__init__(rows=rows, required=False, **options)

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(value) if isinstance(value, list) else value

    def to_python(self, value: Any) -> Any:
        return [line.strip() for line in (super().to_python(value) or "").split("\n") if line.strip()]

    def run_validators(self, value: Any) -> None:
        super().run_validators("\n".join(value))  # they check text, and would overlook a NUL in a list

    def has_changed(self, initial: Any, data: Any) -> bool:
        return (initial or []) != self.to_python(data)


class Suggesting(forms.TextInput):
    """Offers the usual values, and takes any other."""

    def __init__(self, suggestions: Iterable[str]) -> None:
        super().__init__({"autocomplete": "off"})
        self.suggestions = suggestions

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        box = super().render(name, value, {**(attrs or {}), "list": f"{name}-values"}, renderer)
        options = format_html_join("", '<option value="{}">', ((text,) for text in self.suggestions))
        return format_html('{}<datalist id="{}-values">{}</datalist>', box, name, options)


def optional(**options: Any) -> forms.CharField:
    """One line of text, which is null when left empty."""
    return forms.CharField(required=False, empty_value=None, **options)
