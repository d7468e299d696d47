import pytest

from tests.landing.test_signing import configure, ssh_key  # noqa: F401


@pytest.mark.slow
@pytest.mark.usefixtures("ssh_key")
def test_a_pull_requests_commit_is_signed(make_team):
    team = make_team()
    configure(commit_gpgsign="true")
    team.submit()
    assert team.origin.git("log", "--format=%G?", "--all", "--not", "main") == "G"
