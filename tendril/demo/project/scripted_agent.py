"""A scripted stand-in for a coding agent. It calls no model: it picks a canned change by the plan's title."""

import json
import os
import re
import sys
import time
from pathlib import Path

IMPORTS = {
    "receipt": "from shop.discount import discount\nfrom shop.price import price\nfrom shop.tax import tax\n\n\n",
    "due": "from shop.cart import total\nfrom shop.fee import fee\n\n\n",
}
# Title: a function of `cents`, its body, and what it should give for 1999.
FEATURES = {
    "Add percentage discounts": ("discount", "round(cents * 0.85)", 1699),
    "Add sales tax": ("tax", "round(cents * 1.2)", 2399),
    "Add shipping costs": ("shipping", "0 if cents >= 5000 else 499", 499),
    "Format prices": ("price", 'f"${cents / 100:.2f}"', "$19.99"),
    "Add gift wrapping": ("wrapped", "cents + 300", 2299),
    "Print a receipt": ("receipt", 'f"Total: {price(tax(discount(cents)))}"', "Total: $20.39"),
    "Add refunds": ("refund", "-cents", -1999),
    "Add a fee for small orders": ("fee", "150 if 0 < cents < 2500 else 0", 150),
    "Show the amount due": ("due", "total([cents]) + fee(cents)", 2149),
    "Add a loyalty scheme": ("points", "cents // 100", 19),
}
TEST = """import unittest

from shop.{name} import {name}


class Test(unittest.TestCase):
    def test_{name}(self):
        self.assertEqual({name}(1999), {expected!r})
"""


def write(name: str, text: str) -> None:
    print(f"Writing {name}", file=sys.stderr)
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)
    time.sleep(0.7)


def add_feature(name: str, body: str, expected: object) -> None:
    if name == "discount" and os.environ["TENDRIL_ATTEMPT"] == "1":
        body = "cents // 100 * 85"  # wrong on purpose, to show a repair
    write(f"shop/{name}.py", f"{IMPORTS.get(name, '')}def {name}(cents):\n    return {body}\n")
    write(f"tests/test_{name}.py", TEST.format(name=name, expected=expected))
    print(f"Added `{name}()` in `shop/{name}.py`, with a test.")


def allow_empty_cart() -> None:
    cart, test = Path("shop/cart.py").read_text(), Path("tests/test_cart.py").read_text()
    write("shop/cart.py", re.sub(r"    if not prices:\n.*\n", "", cart))
    write("tests/test_cart.py", test.replace("assertRaises(ValueError, total, [])", "assertEqual(total([]), 0)"))
    print("An empty cart now comes to 0 instead of raising an error. I changed the test that expected the error.")


def document(title: str, prompt: str) -> dict[str, object]:
    if '"depends_on"' in prompt:
        first, second = {"key": "1", "title": f"{title}: groundwork"}, {"key": "2", "title": f"{title}: finish"}
        return {"tasks": [first, {**second, "depends_on": ["1"]}]}
    steps, criteria = ["Add a module under `shop/`", "Test it"], ["The tests pass"]
    return {"title": title, "summary": "A canned outline.", "steps": steps, "acceptance_criteria": criteria}


def main() -> None:
    prompt = sys.stdin.read()
    title = next(line.removeprefix("# ") for line in prompt.splitlines() if line.startswith("# "))
    print("Scripted demo agent: no model is called.", file=sys.stderr)
    if "follows this JSON Schema" in prompt:
        print(json.dumps(document(title, prompt)))
    elif "## Comments from reviewers" not in prompt and title in FEATURES:
        add_feature(*FEATURES[title])
    elif "## Comments from reviewers" not in prompt and title == "Allow an empty cart":
        allow_empty_cart()
    else:
        comments = prompt.partition("## Comments from reviewers")[2]
        write(f"notes/{os.environ['TENDRIL_PLAN_ID']}.md", f"# {title}\n\nNo canned change fits this.{comments}\n")


if __name__ == "__main__":
    main()
