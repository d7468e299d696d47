"""Whether a forge will let Tendril do what a repository's config asks for. `doctor` and the workers both ask."""

from typing import Any

from plans.forges import facts
from plans.forges.errors import Refused
from plans.forges.interface import Forge
from tendril.core.errors import Invalid


def intake_label(config: dict[str, Any]) -> str:
    """Of a config as its repository's row has it. Blank without intake."""
    return (config.get("intake") or {}).get("label", "")


def is_needed_by(config: dict[str, Any]) -> bool:
    return bool(intake_label(config)) or config.get("land") == "pr"


def require_sight(forge: Forge, base: str) -> None:
    if not forge.tip(base):
        raise Refused(forge.site, 404, f"{forge.site.title} shows Tendril no branch {base} of {forge.name}.")


def require_writing(forge: Forge) -> None:
    """Asked before any issue is read, since a stranger's public repository may have the same name."""
    if not forge.may_write(login := forge.me()):
        detail = f"The account {login} may not write to {forge.name} on {forge.site.title}."
        raise Invalid("NO_WRITE_ACCESS", detail, f"Give it write access. {forge.UNSEEN_WRITERS}".strip())


def require_label(forge: Forge, label: str) -> None:
    if not facts.is_among(label, forge.labels()):
        hint = "Create it there, or correct `label` under [intake] in .tendril.toml."
        raise Invalid("UNKNOWN_LABEL", f'{forge.name} has no label "{label}" on {forge.site.title}.', hint)


def require_all(forge: Forge, base: str, label: str) -> None:
    """`label` is blank without intake."""
    require_sight(forge, base)
    if label:
        require_writing(forge)
        require_label(forge, label)
