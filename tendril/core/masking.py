"""What counts as a secret, and keeping those out of logs, prompts and reports. They are cut out of commits too."""

import base64
import io
import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import quote, unquote

from django.conf import settings
from dotenv.parser import parse_stream

MASK = "[masked]"
BROKEN_CHARACTER = "\N{REPLACEMENT CHARACTER}"
SHORTEST_SECRET = 6
SHORTEST_GUESS = 12
LARGEST_FILE = 1024 * 1024
MOST_GUESSES = 200  # per file: every secret costs a pass over the output, and a data file is full of ids

GENERATED_SECRETS = ("secret-key", "admin-token", "admin-password")
OWN_VARIABLES = ("TENDRIL_", "TASK_STORE_", "SHIPWRIGHT_")

# Under a certain name any value is a secret. Under one that only may be, as CACHE_KEY, plain words are not.
CERTAIN_NAME = re.compile(
    r"""( password | passwd | passphrase | (?<!by)pass | _pwd | secret | token | salt | key_base
        | (api|secret|access|private|signing|encryption|master)[-_]?key )[-_]?\d*$""",
    re.I | re.VERBOSE,
)
SECRET_NAME = re.compile(r"secret|token|passw|pass$|_pwd|(?<!env_)key$|credential|auth$|salt|webhook|dsn$", re.I)
PLAIN_WORDS = re.compile(r"\d{1,11}|[-_./@,:]*(([A-Za-z]{1,19}\d?|\d{1,8})([-_./@,:]++|$))+")
WORD = re.compile(r"[A-Z][a-z]{3,}|[a-z]{4,}")
URL_PASSWORD = re.compile(r"://(?:[^\s/:@]*:([^\s/]+)|([^\s/:@]{16,}))@")
PEM_LINE = re.compile(r"^[A-Za-z0-9+/=]{16,}$", re.M)
SETTING = re.compile(r"""^[ \t]*["']?(\S{1,200}?)["']?[ \t]*(?:=|:[ \t])[ \t]*["']?([^\s"']+)["']?,?[ \t]*$""", re.M)
# Masking these would garble logs and agents' events, and protect nothing.
PLACEHOLDERS = frozenset(
    {"changeme", "default", "development", "disabled", "enabled", "example", "localhost", "password", "postgres"}
    | {"production", "required", "secret", "tendril", "testing", "123456"}
    | {"assistant", "command", "content", "message", "output", "result", "session", "success", "system"}
)


class Masker:
    """Replaces the given secrets, and Tendril's own, also where they are JSON-escaped, URL-encoded or in base64."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        forms = forms_of((*secrets, *own_secrets()))
        self._forms = sorted(forms, key=len, reverse=True)  # a secret may contain another

    def __call__(self, text: str) -> str:
        for form in self._forms:
            text = text.replace(form, MASK)
        return text

    def before_cut(self, text: str) -> str:
        """Mask text whose end was cut off, perhaps in the middle of a secret."""
        text = self(text).rstrip(BROKEN_CHARACTER)
        parts = (size for form in self._forms for size in range(len(form)) if text.endswith(form[:size]))
        return text[: len(text) - max(parts, default=0)]

    def after_cut(self, text: str) -> str:
        text = self(text).lstrip(BROKEN_CHARACTER)
        parts = (size for form in self._forms for size in range(1, len(form)) if text.startswith(form[-size:]))
        return text[max(parts, default=0) :]


def mask(text: str, secrets: Iterable[str] = ()) -> str:
    return Masker(secrets)(text)


def forms_of(secrets: Iterable[str]) -> dict[str, str]:
    """The ways in which these may be written, each with its plain text."""
    # Output is masked line by line, so each line of a key is a secret of its own.
    lines = (line.strip() for secret in secrets for line in secret.split("\n"))
    return {form: line for line in lines if _worth_masking(line) for form in _forms(line)}


def own_secrets() -> list[str]:
    found = secrets_among((name, os.environ[name]) for name in os.environ if name.startswith(OWN_VARIABLES))
    found += [settings.SECRET_KEY, *settings.TENDRIL_NOTIFY.replace(",", " ").split()]
    found += [settings.TENDRIL_GITHUB_TOKEN, settings.TENDRIL_GITLAB_TOKEN, settings.TENDRIL_GITEA_TOKEN]
    for name in GENERATED_SECRETS:
        found.append(_text_of(settings.TENDRIL_HOME / name))
    return found


def is_own_secret(variable: str) -> bool:
    is_connection = variable.endswith(("_DATABASE_URL", "_REDIS_URL", "_NOTIFY"))
    is_named = bool(CERTAIN_NAME.search(variable) or SECRET_NAME.search(variable))
    return variable.startswith(OWN_VARIABLES) and (is_connection or is_named)


def secrets_among(variables: Iterable[tuple[str, str]]) -> list[str]:
    """Return the values that their names call secret, and the passwords inside URLs."""
    found = []
    for name, value in variables:
        if CERTAIN_NAME.search(name) or (SECRET_NAME.search(name) and not _is_plain(value)):
            found.append(value)
        for password, token in URL_PASSWORD.findall(value):
            found += [password or token, unquote(password or token)]
    return [value for value in found if _worth_masking(value)]


def secrets_in(path: Path, *, named_only: bool = False) -> list[str]:
    """Return what looks secret in a dotenv, JSON, PEM, INI or YAML file, or in a file that is one bare token.

    With `named_only`, a value's looks alone are not enough.
    """
    text = _text_of(path)
    pairs = list(_settings_in(text, path.stem)) if text else []
    found = secrets_among(pairs)
    if not named_only:
        found += [value for _, value in pairs if len(value) >= SHORTEST_GUESS and _looks_random(value)][:MOST_GUESSES]
    if "PRIVATE KEY" in text:
        found += PEM_LINE.findall(text)
    return list(dict.fromkeys(found))


def _text_of(path: Path) -> str:
    try:
        if not path.is_file():
            return ""
        with path.open("rb") as file:
            content = file.read(LARGEST_FILE)
    except OSError:
        return ""
    encoding = "utf-16" if content.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
    text = content.decode(encoding, "replace").replace("\r\n", "\n")
    return "" if "\0" in text else text


def _settings_in(text: str, file_name: str) -> Iterator[tuple[str, str]]:
    try:
        document = json.loads(text)
        yield from list(_strings_in(document, ""))
        return
    except (ValueError, RecursionError):
        pass
    yield from ((pair.key, pair.value) for pair in parse_stream(io.StringIO(text)) if pair.key and pair.value)
    yield from SETTING.findall(text)
    if len(words := text.split()) == 1 and "=" not in words[0].rstrip("="):
        yield file_name, words[0]


def _strings_in(value: object, name: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _strings_in(item, key)
    elif isinstance(value, list):
        for item in value:
            yield from _strings_in(item, name)


def _is_plain(value: str) -> bool:
    return bool(PLAIN_WORDS.fullmatch(value)) and not _looks_random(value)


def _looks_random(value: str) -> bool:
    """Whether, words aside, eight letters and digits of mixed kinds stand together. `S3Boto3Storage` has three."""
    for part in re.findall(r"[A-Za-z0-9]{8,}", URL_PASSWORD.sub("://", value)):
        is_long_token = len(part) >= 20 and part.islower()  # in one case, chance makes many words
        rest = part if is_long_token else WORD.sub("", part)
        kinds = sum(any(map(kind, rest)) for kind in (str.isdigit, str.islower, str.isupper))
        if len(rest) >= 8 and kinds > 1:
            return True
    return False


def _worth_masking(value: str) -> bool:
    return len(value) >= SHORTEST_SECRET and value.lower() not in PLACEHOLDERS


def _forms(line: str) -> Iterator[str]:
    if line.startswith("-----"):
        return
    yield from (line, quote(line, safe="", errors="replace"))
    yield from (json.dumps(line, ensure_ascii=only_ascii)[1:-1] for only_ascii in (True, False))
    # In base64 it may start at any byte of three. The letters that it shares with its neighbours are left off.
    for offset in range(3):
        data = bytes(offset) + line.encode(errors="replace")
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            yield encode(data).decode()[(offset * 4 + 2) // 3 : len(data) * 4 // 3]
