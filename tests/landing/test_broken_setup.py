"""Set-up that fails with a change, and not on the base, is the change's to mend. The agent is scripted."""

import pytest

from plans.models import Pause
from tests.support.landing import script

SETUP = (
    """setup = "! grep nonesuch requirements.txt || { echo 'No matching distribution'; exit 1; }; touch installed\""""
)
FILES = {"requirements.txt": "six\n", ".gitignore": "installed\n"}
BREAKS = "echo nonesuch >> requirements.txt; touch feature"
MENDS = 'grep -q "No matching distributio[n]" "$PROMPT" && test -e installed && echo six > requirements.txt'


def test_the_failure_goes_back_to_the_agent(make_shop):
    shop = make_shop(SETUP, files=FILES)
    plan = shop.completed(f"if [ $TENDRIL_ATTEMPT = 1 ]; then {BREAKS}; else {MENDS}; fi")
    assert (plan["attempts"], shop.repo.show(plan["commit"], "requirements.txt")) == (2, "six")


@pytest.mark.slow
def test_a_later_run_reaches_the_agent_and_the_repository_is_never_paused(make_shop):
    shop = make_shop(f"attempts = 1\n{SETUP}", files=FILES)
    steps = script(f"if [ -e feature ]; then {MENDS}; else {BREAKS}; fi")
    plans = [shop.run(description=steps) for _ in range(3)]
    assert [plan["failure"]["code"] for plan in plans] == ["SETUP_FAILED"] * 3
    assert "passes on main, but not with this change" in plans[0]["failure"]["detail"]
    assert not Pause.objects.exists()

    plan = shop.then(plans[0], "run")
    assert plan["state"] == "Completed", plan["logs"]
    assert shop.repo.git("diff", "--name-only", "main", plan["commit"]) == "feature"


def test_set_up_that_fails_on_the_base_too_is_the_repositorys(make_shop):
    shop = make_shop(f"attempts = 1\n{SETUP}", files=FILES)
    plan = shop.run(description=script(BREAKS))
    shop.repo.commit({"requirements.txt": "nonesuch\nsix\n"})
    plan = shop.then(plan, "run")
    assert (plan["failure"]["code"], plan["attempts"]) == ("SETUP_FAILED", 0)
    assert Pause.objects.get().failures == 1
