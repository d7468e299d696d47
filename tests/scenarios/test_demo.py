import pytest

from tests.support.waiting import wait_for


@pytest.mark.slow
def test_the_demo_shows_a_repair_a_stop_for_a_person_and_landings(start_server):
    client = start_server(args=["--demo"]).client

    def statuses():
        return [task["status"] for task in client.get("/tasks").json()["tasks"]]

    wait_for(lambda: statuses() == ["merged"] * 6 + ["pending"] * 2, seconds=200)
    plans = {plan["slug"]: plan for plan in client.get("/api/v1/plans").json()}
    assert plans["add-percentage-discounts"]["attempts"] == 2
    assert plans["allow-an-empty-cart"]["protected_changes"] == ["tests/test_cart.py"]
    assert "no model is called" in client.get("/api/v1/plans/add-sales-tax").json()["logs"]

    client.post("/tasks/SHOP-7/clear-hitl", json={"answer": "30 days"}).raise_for_status()
    wait_for(lambda: statuses() == ["merged"] * 8, seconds=200)
