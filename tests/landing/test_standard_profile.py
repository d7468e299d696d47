"""`standard` is every configured gate, unless the repository redefines it. The agent is scripted."""

import pytest

from tendril.core.errors import Unavailable
from tests.support.verdicts import PAGE, PAGE_GATE
from verification import verify
from worktrees import config

NEW_HEADING = "echo '<h1>Shpo</h1>' > index.html"


@pytest.mark.slow
def test_a_tasks_changed_page_waits_for_a_person_and_lands_once_accepted(make_shop, scripted_browser):
    shop = make_shop('land = "merge"', more=PAGE_GATE, files=PAGE)
    shop.add("T-1", NEW_HEADING)
    shop.settle()
    assert (shop.task("T-1")["status"], "Shpo" in shop.repo.show("main", "index.html")) == ("blocked", False)
    shop.post(shop.plan_of("T-1"), "accept")
    shop.settle()
    assert shop.task("T-1")["status"] == "merged"


@pytest.mark.slow
def test_a_difference_that_the_plans_own_profile_left_out_goes_to_a_person(make_shop, scripted_browser):
    shop = make_shop('land = "merge"', more=PAGE_GATE, files=PAGE)
    plan = shop.completed(NEW_HEADING, profile="none")
    shop.settle()
    plan = shop.get(plan)
    assert ("accept" in plan["actions"], plan["profile"], plan["attempts"]) == (True, "standard", 1)


def test_a_redefined_standard_lands_without_chromium(make_shop, settings):
    settings.TENDRIL_CHROMIUM = "no-such-browser"
    shop = make_shop('land = "merge"', more=f"{PAGE_GATE}[profiles]\nstandard = ['tests']", files=PAGE)
    shop.add("T-1", NEW_HEADING)
    shop.settle()
    assert shop.task("T-1")["status"] == "merged"


def test_chromium_is_required_beforehand_only_where_it_is_sure_to_be_needed(settings):
    settings.TENDRIL_CHROMIUM = "no-such-browser"
    verify.require_runnable(config.parse(f"{PAGE_GATE}paths = ['web/']".encode()))
    with pytest.raises(Unavailable, match="needs Chromium"):
        verify.require_runnable(config.parse(PAGE_GATE.encode()))
