import pytest

from tests.support.waiting import wait_for

TABLES = """
schedules.weekly = { cron = "0 3 * * 1", timezone = "Europe/Paris", title = "Please write fig" }
schedules.broken = { cron = "every day", title = "Never" }
"""


@pytest.mark.slow
def test_list_run_and_doctor(new_user):
    user = new_user(TABLES)
    listing = user.run("schedules")
    assert "0 3 * * 1 Europe/Paris" in listing.stdout
    assert "broken: The cron line 'every day' does not have five fields." in listing.stderr
    (finding,) = [finding for finding in user.json("doctor", status=1) if finding["check"] == "schedule"]
    assert (finding["status"], "[schedules.broken]" in finding["detail"]) == ("fail", True)

    task = user.json("schedules", "run", "weekly")["last_task"]
    wait_for(lambda: user.server.client.get(f"/tasks/{task}").json()["status"] == "blocked")  # for its review
    assert f"{task}, is still open" in user.run("schedules", "run", "weekly", status=1).stderr
    assert "Name one of: broken, weekly." in user.run("schedules", "run", "daily", status=1).stderr
