import base64
import json
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tendril.core.masking import Masker, mask, secrets_in
from tendril.core.processes import output

SECRET = 's3cr3t/"välue"+42'
KEY_LINES = ["MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7", "VJTUt9Us8cKjMzEfYyjiWA4R4/M2bS1GB4t7NXp98C3S=="]
PEM = "\n".join(["-----BEGIN PRIVATE KEY-----", *KEY_LINES, "-----END PRIVATE KEY-----\n"])
DOTENV = """
# local settings
DEBUG=true
PORT=3000
NODE_ENV=development
HOST=db.internal.example:5432
SITE=https://shop.example/cart
UPLOADS=/var/lib/shop/uploads
TZ=Europe/Amsterdam
TOKEN_LIFETIME=3600000
SORT_KEY=created
POSTGRES_PASSWORD=postgres
DB_NAME=shop_development
FROM_EMAIL=noreply@example.com
MODEL=claude-sonnet-4-5-20250929
ACCEPT=application/json,text/html
CACHE_KEY=products_list
TOKEN_URL=https://auth.example/oauth2/token
STORAGE=storages.backends.s3boto3.S3Boto3Storage
SCHEME=OAuth2PasswordBearer

export STRIPE_KEY="sk_test_abc 123"  # quoted
DB_PASSWORD='swordfish'
DATABASE_URL=postgres://shop:p%40ssw0rd@localhost/shop
PARTNER=9f8e7d6c5b4a39281706f5e4
HOSTING=550e8400-e29b-41d4-a716-446655440000
SECRET_KEY=only-plain-words
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_dotenv_secrets_are_told_from_its_settings(tmp_path, encoding, newline):
    (tmp_path / ".env").write_text(DOTENV, encoding, newline=newline)
    assert set(secrets_in(tmp_path / ".env")) == {
        "sk_test_abc 123",
        "swordfish",
        "p%40ssw0rd",
        "p@ssw0rd",
        "9f8e7d6c5b4a39281706f5e4",
        "550e8400-e29b-41d4-a716-446655440000",
        "only-plain-words",
    }


@pytest.mark.parametrize(
    ("content", "secrets"),
    [
        (PEM, KEY_LINES),
        (json.dumps({"type": "account", "keys": [{"private_key": PEM}]}), KEY_LINES),
        (f'SIGNING_KEY="{PEM}"', KEY_LINES),
        ("production:\n  adapter: postgresql\n  password: hunter22\n", ["hunter22"]),
        ("[default]\naws_secret_access_key = wJalr/K7MDENG\n", ["wJalr/K7MDENG"]),
        ("0123456789abcdef0123456789abcdef\n", ["0123456789abcdef0123456789abcdef"]),
    ],
)
def test_other_formats(tmp_path, content, secrets):
    (tmp_path / "file").write_text(content)
    masked = mask(content, secrets_in(tmp_path / "file"))
    assert [secret for secret in secrets if secret in masked] == []
    assert masked.count("[masked]") == len(secrets)


def test_files_without_secrets(tmp_path):
    (tmp_path / "binary").write_bytes(bytes(range(256)))
    (tmp_path / "deep").write_text("[ " * 100_000)
    assert [secrets_in(tmp_path / name) for name in ("binary", "deep", "missing", ".")] == [[]] * 4


def test_trivial_values_are_never_masked():
    assert mask("true on 3000 in production", ["true", "3000", "", "production"]) == "true on 3000 in production"


def test_escaped_forms_are_masked():
    assert mask(
        f"{SECRET} {json.dumps(SECRET)} {json.dumps(SECRET, ensure_ascii=False)} {quote(SECRET, safe='')}", [SECRET]
    ) == ('[masked] "[masked]" "[masked]" [masked]')


@given(st.binary(max_size=7), st.binary(max_size=7), st.sampled_from([base64.b64encode, base64.urlsafe_b64encode]))
def test_base64_is_masked_wherever_the_secret_starts(before, after, encode):
    assert "[masked]" in mask(encode(before + SECRET.encode() + after).decode(), [SECRET])


def test_tendrils_own_secrets_are_always_masked(home, settings, monkeypatch):
    (home / "admin-token").write_text("generated-token\n")
    monkeypatch.setenv("TENDRIL_DATABASE_URL", "postgres://tendril:db-password@db/tendril")
    settings.TENDRIL_GITHUB_TOKEN = "forge-token"
    assert mask(f"generated-token db-password forge-token {settings.SECRET_KEY}").split() == ["[masked]"] * 4


def test_a_command_cannot_show_a_secret_by_accident(sh):
    lines = []
    script = 'printf given-; echo between >&2; sleep 0.1; echo secret; echo "$API_TOKEN" "$MODE" >&2'
    env = {"API_TOKEN": "passed-token", "MODE": "ordinary-value"}
    outcome = sh(script, secrets=["given-secret"], env=env, on_line=lambda _, line: lines.append(line))
    assert sorted(lines) == sorted(outcome.output.splitlines()) == ["[masked]", "[masked] ordinary-value", "between"]


@given(st.lists(st.sampled_from(["QWERTYUI", "\n", ".", "." * 30]), max_size=60), st.integers(1, 50))
def test_no_part_of_a_secret_shows_wherever_output_is_split_or_cut(pieces, read_size):
    data, lines = "".join(pieces).encode(), []
    with pytest.MonkeyPatch.context() as patch:
        for name, size in {"KEPT_START": 90, "KEPT_END": 100, "LONGEST_LINE": 150}.items():
            patch.setattr(output, name, size)
        masker = Masker(["QWERTYUI"])
        transcript = output.Transcript(masker)
        stream = output.Stream(transcript, output.Listener("stdout", lambda _, line: lines.append(line), masker))
        other = output.Stream(transcript, None)
        for start in range(0, len(data), read_size):
            stream.add(data[start : start + read_size])
            other.add(b"-\n")
        stream.close()
    assert not set("QWERTYUI") & set(transcript.text() + "".join(lines))
