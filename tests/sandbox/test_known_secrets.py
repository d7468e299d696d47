"""Callers learn which values were masked, so that they can keep them out of commits too."""

from tendril.core.processes import known_secrets

GIVEN = {"index-password-1", "npm-token-2222", "login-token-333"}


def test_a_command_and_its_caller_know_the_same_secrets(sh, own_home, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", "https://me:index-password-1@index.example/simple")
    (own_home / ".npmrc").write_text("//npm.example/:_authToken=npm-token-2222\n")
    (own_home / ".codex").mkdir()
    (own_home / ".codex/auth.json").write_text('{"token": "login-token-333"}')
    known = set(known_secrets([".codex"]))
    assert known >= GIVEN
    assert "login-token-333" not in known_secrets()

    refresh = """echo '{"token": "refreshed-4444"}' | tee ~/.codex/auth.json"""
    outcome = sh(refresh, home_links=[".codex"], secrets=["told-secret-55"])
    assert set(outcome.secrets) == known | {"refreshed-4444", "told-secret-55"}
    assert "refreshed-4444" not in repr(outcome)
