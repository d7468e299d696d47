"""One dollar budget for every agent, and a token budget where dollars mean nothing. The usage is made up."""

import pytest

from plans import budgets, prices
from plans.agents import Agent, Usage
from plans.models import Run
from worktrees.config import Budget

MILLION = 1_000_000
SONNET = "claude-sonnet-4-5"  # for a million tokens: $3 in, $15 out, $0.30 read from the cache and $3.75 written to it


@pytest.mark.parametrize("model", [SONNET, f"anthropic/{SONNET}", f"global.anthropic.{SONNET}-20250929-v1:0"])
def test_many_calls_are_not_priced_as_one_long_context(model):
    assert prices.estimate(Usage(MILLION, MILLION, MILLION, MILLION, model=model)) == pytest.approx(22.05)


@pytest.mark.parametrize("model", ["gpt-5-codex", "gemini-2.5-pro"])
def test_other_makers_models_have_prices(model):
    assert prices.estimate(Usage(MILLION, MILLION, model=model)) > 1


@pytest.mark.parametrize("model", [None, "", "/", "ollama/mine", "a/b/c", "\0"])
def test_an_unknown_price_is_not_zero(model):
    assert prices.estimate(Usage(100, 20, model=model)) is None


@pytest.mark.parametrize(
    ("usage", "on_subscription", "budget", "stopped_by", "is_estimate"),
    [
        (Usage(output_tokens=MILLION, model=SONNET), False, "", "$10 (budget.usd)", True),
        (Usage(output_tokens=MILLION, model=SONNET, cost_usd=2), False, "", None, False),
        (Usage(30 * MILLION, model="gpt-5-nano"), False, "", None, True),
        (Usage(30 * MILLION, model="gpt-5-nano"), False, "tokens = 25_000_000", "(budget.tokens)", True),
        (Usage(30 * MILLION, model="unpriced"), False, "", "20,000,000 tokens", False),
        (Usage(cache_read_tokens=190 * MILLION, model="unpriced"), False, "", None, False),
        (Usage(cache_read_tokens=210 * MILLION, model="unpriced"), False, "", "(budget.tokens)", False),
        (Usage(MILLION, cost_usd=500), True, "", None, True),
        (Usage(MILLION, cost_usd=500), True, "usd = 20", "$20 (budget.usd)", True),
        (Usage(30 * MILLION, cost_usd=500), True, "", "(budget.tokens)", True),
    ],
)
def test_which_budget_bounds_a_turn(
    make_factory, provider, monkeypatch, usage, on_subscription, budget, stopped_by, is_estimate
):
    monkeypatch.setattr(Agent, "on_subscription", lambda agent: on_subscription)
    provider.will_report("scripted", usage=usage)

    plan = make_factory(more=f"[budget]\n{budget}").run()

    assert stopped_by in plan["failure"]["detail"] if stopped_by else plan["state"] == "Completed"
    assert plan["cost_is_estimate"] is is_estimate
    assert (provider.turns[0].usd_left is None) is (on_subscription and not budget)


@pytest.mark.parametrize(("budget", "state"), [("", "Completed"), ("usd_per_day = 100", "Running")])
def test_a_subscription_counts_towards_the_day_only_if_that_is_set(make_factory, provider, monkeypatch, budget, state):
    monkeypatch.setattr(Agent, "on_subscription", lambda agent: True)
    provider.will_report("scripted", usage=Usage(MILLION, cost_usd=500))
    factory = make_factory(more=f"[budget]\n{budget}")
    factory.run()

    assert factory.run()["state"] == state


@pytest.mark.parametrize(("output_tokens", "seconds_left"), [(None, 3600), (5, 3000)])
def test_time_spent_only_on_refusals_is_free(make_factory, output_tokens, seconds_left):
    make_factory().start()
    run = Run.objects.get()
    refused = {"agent": "codex", "ending": "rate_limited", "seconds": 600, "output_tokens": output_tokens}
    run.turns.create(repository=run.plan.repository, attempt=1, **refused)

    assert budgets.Allowance(run, Budget()).seconds == seconds_left
