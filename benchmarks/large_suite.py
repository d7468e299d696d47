"""Judging changes against a small suite and a large one. A script plays the runner, so the time is Tendril's own."""

from collections.abc import Iterator

from benchmarks.figures import Figure, timed
from benchmarks.interfaces import Person, Seconds, small_and_large
from benchmarks.stage import Json, Stage, approved_plan, config_with, settle, shell

SMALL, LARGE, IN_A_FILE = 5000, 50_000, 100
# A test passes if the file that it names holds the number that it expects.
SCRIPTED_RUNNER = r"""
BEGIN { getline rate["tax"] < "shop/tax"; getline rate["price"] < "shop/price"; print "<testsuite>" }
FNR == 1 { module = FILENAME; sub(/\.py$/, "", module); gsub("/", ".", module) }
/^def test/ { name = substr($2, 1, length($2) - 3) }
/^    assert/ {
    split($0, quoted, "\""); found = rate[quoted[2]]
    printf "<testcase classname=\"%s\" name=\"%s\" time=\"0.001\">", module, name
    if (found != $NF || flakes-- > 0) {
        printf "<failure message=\"assert\">%s\nE   assert %s == %s</failure>", $0, found, $NF
        print "FAILED " FILENAME "::" name > "/dev/stderr"; failed = 1
    }
    print "</testcase>"
}
END { print "</testsuite>"; exit failed }
"""
RUN = "awk -v flakes=$flakes -f runner.awk tests/*/test_*.py > report.xml"
# The tests of the tax are a tenth of the suite. Each change comes with the kind of finding that it must get.
CHANGES = {
    "A change to the code alone": ("echo 1 > shop/other", None),
    "A new test": ("sed 's/test_/test_new_/; 4q' tests/tax/test_0.py > tests/tax/test_new.py", None),
    "A tenth of the tests are renamed": ("sed -i 's/def test_/def test_that_/' tests/tax/*.py", None),
    "A tenth of the tests move": ("git mv tests/tax tests/duty", None),
    "A tenth of the tests are deleted": ("rm -r tests/tax", "lost"),
    "A tenth of the old tests fail, and are edited": (
        "echo 2 > shop/tax; sed -i 's/== 1$/== 2/' tests/tax/*.py",
        "behaviour",
    ),
}
READS = (
    *("GET /api/v1/plans/{plan}", "/admin/plans/plan/{plan}/change/", "/admin/verification/report/{report}/change/"),
    *("tendril plans show {plan}", "MCP plan_get plan_id={plan}"),
)


def large_suite(stage: Stage) -> Iterator[Figure]:
    return small_and_large(stage, judge, "tests", SMALL, LARGE)


def judge(stage: Stage, tests: int) -> Seconds:
    (flags := stage.folder / f"flags{tests}").mkdir()
    gate = f"rm {flags}/flake 2>/dev/null && flakes=50; {RUN}"
    settings = ('gates.tests.junit = "report.xml"', "attempts = 2", f'sandbox.write = ["{flags}"]')
    repo = stage.repository(config_with(gate, *settings), name=f"suite{tests}")
    project = {"shop/tax": "1\n", "shop/price": "1\n", "runner.awk": SCRIPTED_RUNNER, ".gitignore": "report.xml\n"}
    repo.commit(project | dict(suite_of(tests)))
    person = Person(stage, stage.serve(repo))
    person.seconds["One run of the gate, without Tendril"] = timed(shell, gate, repo.path)

    def work(name: str, change: str, standing: str = "held") -> Json:
        settle(person.server)
        address = approved_plan(person.server, change)
        with person.timing(name):
            plan = person.waits_for(person.call(f"POST {address}/run")["id"], standing)
        person.ids = {"plan": plan["id"], "report": plan["verification"]["id"]}
        return plan

    work("The first change, with the base's own run", "echo 0 > shop/other")
    plans = []
    for name, (change, kind) in CHANGES.items():
        plans.append(work(name, change))
        assert {finding["kind"] for finding in plans[-1]["findings"]} == {kind} - {None}, plans[-1]["findings"][:1]
    person.repeats(*READS, "/admin/", "GET /api/v1/digest", note=", with those findings")
    work(
        "Nine tenths fail, twice in each of two attempts",
        "sed -i s/^/9/ shop/price",
        "failed",
    )
    person.repeats(*READS, note=", with those failures")
    (flags / "flake").touch()
    assert work("50 tests flake", "echo 2 > shop/other")["doubts"]
    person.repeats("/admin/verification/flake/", "/admin/verification/report/")
    with person.timing("The first two changes land together"):
        for plan in plans[:2]:
            person.call(f"POST /api/v1/plans/{plan['id']}/merge")
        person.waits_for(plans[1]["id"], "merged")
    person.server.stop()
    return person.seconds


def suite_of(tests: int) -> Iterator[tuple[str, str]]:
    for file in range(tests // IN_A_FILE):
        subject = "price" if file % 10 else "tax"
        numbers = range(file * IN_A_FILE, (file + 1) * IN_A_FILE)
        cases = (f'def test_order_{n}():\n    assert rate("{subject}", order={n}) == 1\n\n\n' for n in numbers)
        yield f"tests/{subject}/test_{file}.py", "".join(cases)
