"""Small limits, and a scripted agent."""

import pytest

pytestmark = pytest.mark.slow
MANY = "for n in $(seq 20); do sleep 20 & done; wait"
FEW = "[sandbox]\nprocesses = 10"


def test_an_agent_over_a_limit_is_stopped_and_its_work_goes_on(make_factory):
    agent = "if [ -e half ]; then echo 42 > answer; else touch half; head -c 6M /dev/urandom > $HOME/big; sleep 20; fi"
    factory = make_factory(agent, more='[sandbox]\ndisk = "5M"')
    plan = factory.run()
    assert plan["failure"]["code"] == "LIMIT_EXCEEDED"
    assert "took more than 5M of disk. If it needs more, raise `disk`" in plan["failure"]["detail"]
    assert "half" in factory.repo.files(plan["branch"])
    assert factory.then(plan, "run")["state"] == "Completed"


def test_a_gate_over_a_limit_fails_and_says_so(make_factory):
    plan = make_factory(gate=f"grep -qx 0 answer || {{ {MANY}; }}", top="attempts = 1", more=FEW).run()
    assert plan["failure"]["code"] == "GATES_FAILED"
    assert "was stopped because it ran more than 10 processes" in str(plan["verification"])


def test_so_does_set_up(make_factory):
    failure = make_factory(top=f'setup = "{MANY}"', more=FEW).run()["failure"]
    assert failure["code"] == "SETUP_FAILED"
    assert failure["detail"].startswith("The set-up command was stopped because it ran more than 10 processes.")
