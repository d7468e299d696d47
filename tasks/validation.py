"""The kinds of value that the task store takes, and how a wrong one is refused."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, TypeVar

import orjson
from django.db import models
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from tendril.core.errors import Invalid
from worktrees.git import names

MAX_ID_LENGTH = 255
MAX_NAME_LENGTH = 500
MAX_METADATA_DEPTH = 32
MAX_KEYS = 1_000
MAX_INTEGER = 2**31 - 1
MAX_EXACT_INTEGER = 2**53 - 1  # what a JavaScript client can still read
RESERVED_IDS = ("bulk", "distinct", "claim-next", ".", "..")

_NO_NUL = r"^[^\x00]*$"
_NO_SLASH = r"^[^\x00/]*$"
_REPO = r"^[^\x00/]*[^\x00/\s][^\x00/]*/[^\x00/]*[^\x00/\s][^\x00/]*$"
_PATTERN_MEANINGS = {
    _NO_NUL: "text cannot hold a NUL character",
    _NO_SLASH: "an id cannot hold / or a NUL character",
    _REPO: "expected org/repo, such as acme/shop",
}
_MEANINGS = {
    "missing": "this is required",
    "extra_forbidden": "there is no such key",
    "string_too_short": "this cannot be empty",
    "string_too_long": "at most {max_length:,} characters are allowed",
    "too_long": "at most {max_length:,} entries are allowed",
}


class InvalidFields(Invalid):
    """`problems` has the place and the meaning of each, so that a form can put it beside its field."""

    def __init__(self, problems: list[tuple[list[str], str]]) -> None:
        super().__init__("INVALID_FIELD", " ".join(f"{'.'.join(place)}: {meaning}." for place, meaning in problems))
        self.problems = problems


def read_time(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise ValueError("expected a time such as 2026-08-22T07:14:34Z") from None


def _readable_time(text: str) -> str:
    read_time(text)
    return text


def _unreserved(task_id: str) -> str:
    if task_id in RESERVED_IDS:
        raise ValueError(f"an id cannot be any of {' '.join(RESERVED_IDS)}")
    return task_id


def _branch_name(text: str) -> str:
    if not names.is_branch_name(text) or text.startswith("refs/"):
        raise ValueError("expected the name of a branch, such as release/1.x")
    return text


def _storable(value: Any) -> Any:
    level = [value]
    for _ in range(MAX_METADATA_DEPTH + 1):
        if any(isinstance(item, str) and "\0" in item for item in level):
            raise ValueError(_PATTERN_MEANINGS[_NO_NUL])
        level = [child for item in level for child in _children(item)]
        if not level:
            break
    else:
        raise ValueError(f"it is nested more than {MAX_METADATA_DEPTH} deep")
    try:
        orjson.dumps(value)
    except TypeError as error:
        raise ValueError(str(error)) from None
    return value


def _children(item: Any) -> Iterable[Any]:
    if isinstance(item, dict):
        return (*item, *item.values())
    return item if isinstance(item, list) else ()


Text = Annotated[str, Field(pattern=_NO_NUL)]
Words = Annotated[str, Field(pattern=_NO_NUL, min_length=1)]
Name = Annotated[str, Field(pattern=_NO_NUL, max_length=MAX_NAME_LENGTH)]
Agent = Annotated[str, Field(pattern=_NO_NUL, min_length=1, max_length=MAX_NAME_LENGTH)]
Repo = Annotated[str, Field(pattern=_REPO, max_length=MAX_NAME_LENGTH)]
Reference = Annotated[str, Field(pattern=_NO_NUL, min_length=1, max_length=MAX_ID_LENGTH)]
Id = Annotated[str, Field(pattern=_NO_SLASH, min_length=1, max_length=MAX_ID_LENGTH), AfterValidator(_unreserved)]
Branch = Annotated[str, AfterValidator(_branch_name)]
Time = Annotated[Text, AfterValidator(_readable_time)]
Integer = Annotated[int, Field(ge=-MAX_INTEGER - 1, le=MAX_INTEGER)]
Count = Annotated[int, Field(ge=0, le=MAX_INTEGER)]
BigInteger = Annotated[int, Field(ge=-MAX_EXACT_INTEGER, le=MAX_EXACT_INTEGER)]
Number = Annotated[float, Field(allow_inf_nan=False)]
Metadata = Annotated[Any, AfterValidator(_storable)]

_COLUMN_TYPES: dict[str, Any] = {
    "TextField": Text,
    "CharField": Text,
    "IntegerField": Integer,
    "BigIntegerField": BigInteger,
    "FloatField": Number,
    "BooleanField": bool,
    "JSONField": Metadata,
    "DateTimeField": Time,
    "BigAutoField": Text,
}


def one_of(values: Iterable[Any]) -> Any:
    return Literal[tuple(map(str, values))]


def column_type(field: "models.Field[Any, Any]", narrowed: Mapping[str, Any]) -> Any:
    """What a column takes: the type that `narrowed` names for it, or else any value that it can hold."""
    stored = field.target_field if isinstance(field, models.ForeignKey) else field
    kind = one_of(dict(field.choices)) if field.choices else _COLUMN_TYPES[stored.get_internal_type()]
    kind = narrowed.get(field.attname, kind)
    return kind | None if field.null else kind


class Body(BaseModel):
    """A request's body. Keys that it does not declare are dropped."""

    model_config = ConfigDict(alias_generator=to_camel, strict=True, defer_build=True)

    def sent(self) -> dict[str, Any]:
        """The values that were given, by their model field's name."""
        return {name: self.__dict__[name] for name in self.model_fields_set}


class ClosedBody(Body):
    """A body in which an undeclared key is a mistake."""

    model_config = ConfigDict(extra="forbid")


Parsed = TypeVar("Parsed", bound=Body)


def parse(shape: type[Parsed], data: object) -> Parsed:
    if not isinstance(data, dict):
        raise Invalid("INVALID_BODY", "Expected a JSON object.")
    if len(data) > MAX_KEYS:  # pydantic would build an error for each unknown one
        raise Invalid("INVALID_BODY", f"Expected at most {MAX_KEYS:,} keys, and this object has {len(data):,}.")
    try:
        return shape.model_validate(data)
    except ValidationError as error:
        raise InvalidFields([_explain(problem) for problem in error.errors(include_input=False)[:10]]) from None


def _explain(problem: Mapping[str, Any]) -> tuple[list[str], str]:
    context = problem.get("ctx", {})
    meaning = _MEANINGS.get(problem["type"], "").format(**context) or _PATTERN_MEANINGS.get(context.get("pattern"))
    return [str(part)[:100] for part in problem["loc"]], meaning or problem["msg"].removeprefix("Value error, ")
