from datetime import timedelta

import pytest

from plans.troubles import reports
from tendril.console import inbox
from tendril.core.errors import Invalid, Unavailable
from worktrees.models import Repository

DOWN, WRONG = Unavailable("DOWN", "It does not answer."), Invalid("BAD_TOKEN", "It refuses the token.", "Renew it.")
WAIT = timedelta(minutes=5)


@pytest.fixture
def repository(db):
    return Repository.objects.create(name="shop", source="/shop")


def test_trouble_is_one_item_until_it_is_cleared(repository, django_assert_num_queries):
    reports.report(repository, "forge", "The forge", DOWN)
    (first,) = inbox.items()
    reports.report(repository, "forge", "The forge", WRONG)
    (second,) = inbox.items()
    assert (second.key, second.reason, second.repo) == (first.key, "It refuses the token. Renew it.", "shop")
    with django_assert_num_queries(2):
        reports.report(repository, "forge", "The forge", WRONG)
        reports.clear(repository, "intake")
    reports.clear(repository, "forge")
    assert inbox.Inbox().count() == 0


def test_what_may_pass_is_told_only_if_it_lasts_or_turns_out_worse(repository, api):
    for _ in range(2):
        reports.report(repository, "forge", "The forge", DOWN, WAIT)
    assert (inbox.Inbox().count(), api.get("/api/v1/troubles").json()) == (0, [])
    reports.report(repository, "forge", "The forge", WRONG)
    reports.report(repository, "forge", "The forge", DOWN, WAIT)
    assert [trouble["code"] for trouble in api.get("/api/v1/troubles").json()] == ["DOWN"]


def test_a_secret_is_masked(repository, monkeypatch):
    monkeypatch.setenv("TENDRIL_GITHUB_TOKEN", secret := "made-up-token-0123456789")
    reports.report(repository, "forge", "The forge", Invalid("BAD_TOKEN", f"It refuses {secret}.\0"))
    assert secret not in next(inbox.items()).reason
