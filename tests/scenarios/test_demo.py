import pytest

from tests.support.waiting import wait_for


@pytest.mark.slow
def test_the_demo_shows_a_repair_a_stack_a_stop_for_a_person_and_landings(start_server):
    client = start_server(args=["--demo"]).client

    def statuses():
        return [task["status"] for task in client.get("/tasks").json()["tasks"]]

    wait_for(lambda: statuses() == ["merged"] * 6 + ["pending"] * 2 + ["blocked"] * 3, seconds=200)
    plans = {plan["slug"]: plan for plan in client.get("/api/v1/plans").json()}
    assert plans["add-percentage-discounts"]["attempts"] == 2
    assert plans["allow-an-empty-cart"]["protected_changes"] == ["tests/test_cart.py"]
    assert "no model is called" in client.get("/api/v1/plans/add-sales-tax").json()["logs"]

    stack = client.get("/api/v1/plans/show-the-amount-due/stack").json()
    assert [plan["waiting"]["code"] for plan in stack] == ["PROTECTED", "PARENT", "PARENT"]

    client.post("/api/v1/plans/allow-an-empty-cart/merge").raise_for_status()
    client.post("/tasks/SHOP-7/clear-hitl", json={"answer": "30 days"}).raise_for_status()
    wait_for(lambda: statuses() == ["merged"] * 11, seconds=200)
