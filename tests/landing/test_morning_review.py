"""Reviewing a night's stack in the console, on real repositories. The agent is scripted."""

import html
import re

import pytest

from plans.models import Plan
from tendril.console import inbox
from tendril.core.admin.display import url_for
from tests.support.landing import trailers


def night(shop, **lines):
    """A chain of tasks, each with its line for the agent."""
    for before, (name, line) in zip(("", *lines), lines.items(), strict=False):
        shop.add(name, line or f"touch {name}; echo Made {name}.", dependencies=[before] if before else [])
    shop.settle()
    return [Plan.objects.get(task=name) for name in lines]


class StackPage:
    def __init__(self, person, plan):
        self.person, self.url = person, url_for(Plan, "stack", plan.pk)
        self.text = html.unescape(person.get(self.url).text)
        self.seen = re.search(r'id="merge".*name="seen" value="([^"]+)"', self.text)[1]

    def merge(self, **fields):
        return html.unescape(self.person.post(self.url, {"seen": self.seen, **fields}, follow=True).text)


def landed(shop):
    shop.settle()
    return trailers(shop.repo, "Tendril-Task")


def kinds():
    return [item.kind for item in inbox.items()]


@pytest.mark.slow
def test_a_stack_is_one_item_and_lands_in_part_and_then_whole(shop, operator):
    a, b, c = night(shop, a="", b="echo '# a note' >> .tendril.toml", c="")
    assert (kinds(), inbox.Inbox().count()) == (["stack"], 1)
    assert a.size == {"files": 1, "added": 0, "removed": 0, "is_cut": False}
    assert all(text in operator.get("/admin/").text for text in ("Stack of 3", "local/shop", "Made a.", "+1"))

    page = StackPage(operator, c)
    assert re.search(r'id="first".*?Do b.*?\.tendril\.toml.*?id="plan-1"', page.text, re.DOTALL)
    page.merge(up_to=b.pk)
    assert (landed(shop), kinds()) == (["a", "b"], ["review"])
    assert "nothing left to merge" in page.merge(up_to=b.pk)
    assert landed(shop) == ["a", "b"]
    page.merge()  # it showed the last plan too, and that has not changed
    assert landed(shop) == ["a", "b", "c"]


@pytest.mark.slow
def test_merge_leaves_out_a_plan_that_asks_and_its_question_can_be_answered(shop, operator):
    asks = 'if grep -q "The answer: bl[u]e" "$PROMPT"; then touch b; else echo "TENDRIL-QUESTION: Which colour?"; fi'
    a, b = night(shop, a="", b=asks)
    page, answer = StackPage(operator, a), url_for(Plan, "action", b.pk, "answer")
    assert kinds() == ["stack"] and answer in page.text and answer in operator.get("/admin/").text
    operator.do(b, "answer", text="blue")
    shop.settle()
    assert "Left out: do-b. It was not ready when the page was loaded." in page.merge()
    assert landed(shop) == ["a"]


@pytest.mark.slow
@pytest.mark.parametrize(("choice", "status", "left"), [("redo", "blocked", ["stack"]), ("drop", "cancelled", [])])
def test_the_work_on_a_rejected_plan_is_offered_once(shop, operator, choice, status, left):
    a, _, _ = night(shop, a="", b="", c="")
    assert "No good" in operator.do(a, "reject", reason="No good", seen="stale")  # refused, and the text is kept
    assert kinds() == ["stack"]
    operator.do(a, "reject", reason="No good")
    assert kinds() == ["given_up"]  # even before a worker has stopped them
    shop.settle()
    assert (kinds(), inbox.Inbox().count()) == (["given_up"], 1)
    seen = re.search(rf'do/{choice}/".*?name="seen" value="([^"]+)"', operator.get("/admin/").text, re.DOTALL)[1]
    operator.do(a, choice, seen=seen)
    shop.settle()
    assert (kinds(), shop.task("c")["status"]) == (left, status)
