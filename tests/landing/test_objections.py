"""Junk, and work that a commit leaves out, go back to the agent once, and then to a person. The agent is scripted."""

import pytest

IGNORED = "mkdir -p web/lib; echo 'export {}' > web/lib/api.js"
FILES = {".gitignore": "lib/\n", "web/app.js": ""}


def settled(shop, *lines):
    shop.add("a", *lines)
    shop.settle()
    return shop.plan_of("a")


@pytest.mark.parametrize(
    ("mistake", "path", "repair", "lands"),
    [
        ("ln -s /etc/hostname outside", "outside", "rm outside", set()),
        (IGNORED, "web/lib", "git add -f web/lib/api.js", {"web/lib/api.js"}),
    ],
)
def test_the_agent_hears_of_it_and_its_repair_lands(make_shop, mistake, path, repair, lands):
    shop = make_shop('land = "merge"', files=FILES)
    before = set(shop.repo.files())
    plan = settled(shop, f'if grep -q "^- {path}" "$PROMPT"; then {repair}; else touch feature; {mistake}; fi')
    assert (plan["landing"], plan["attempts"]) == ("merged", 2)
    assert set(shop.repo.files()) - before == {"feature", *lands}


@pytest.mark.parametrize("attempts", [1, 3])
@pytest.mark.parametrize(("mistake", "path"), [("ln -sf /etc/hostname outside", "outside"), (IGNORED, "web/lib")])
def test_what_stays_waits_for_a_person_who_is_told_why(make_shop, mistake, path, attempts):
    shop = make_shop(f'land = "merge"\nattempts = {attempts}', files=FILES)
    plan = settled(shop, f"touch feature; {mistake}")
    assert (plan["state"], plan["landing"], plan["attempts"]) == ("Completed", None, min(attempts, 2))
    assert path in plan["landing_detail"]
    assert shop.merge(plan)[0]["landing"] == "merged"


def test_a_change_that_is_all_ignored_says_so(make_shop):
    plan = settled(make_shop("attempts = 1", files=FILES), IGNORED)
    assert plan["failure"]["code"] == "NO_CHANGES"
    assert "web/lib" in plan["failure"]["detail"]
