"""Per-test results, and the text that is made of a failure."""

import os
from xml.sax.saxutils import quoteattr

import pytest
from hypothesis import given
from hypothesis import strategies as st

from verification import excerpts
from verification.gates import junit, printed

PASSING = "<testsuite><testcase classname='shop' name='adds'/></testsuite>"
FAILING = "<testsuite><testcase name='adds'><failure>expected 3, got 4</failure></testcase></testsuite>"
GATE = "[gates.tests]\nrun = 'test ! -f wanted.xml || cp wanted.xml report.xml'\njunit = 'report.xml'"


def read(folder, pattern="report.xml"):
    return junit.read(folder, "", pattern, str)


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"report.xml": PASSING}, "wrote no JUnit report"),
        ({"wanted.xml": "<testsuites/>"}, "ran no tests"),
        ({"wanted.xml": "<testsuite><testcase name='a'><skipped/></testcase></testsuite>"}, "ran no tests"),
        ({"wanted.xml": FAILING}, "expected 3, got 4"),
        ({"wanted.xml": "<testsuite><testc"}, "cannot be read"),
    ],
)
def test_exit_code_zero_does_not_outweigh_the_report(gated_repo, files, reason):
    project = gated_repo(GATE)
    report = project.verify(project.change(files))
    assert not report.success
    assert reason in report.feedback()


def test_a_secret_in_a_report_is_masked(gated_repo):
    project = gated_repo(f"copy = ['.env']\n{GATE}", {".gitignore": ".env\n"})
    project.repo.write({".env": "API_KEY=a&b-0123456789-secret\n"})
    leak = FAILING.replace("got 4", "got a&amp;b-0123456789-secret")
    text = project.verify(project.change({"wanted.xml": leak})).feedback()
    assert "expected 3" in text
    assert "0123456789" not in text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_reports_read_the_same_however_they_were_saved(tmp_path, encoding):
    (tmp_path / "report.xml").write_bytes(f"<?xml version='1.0'?>\r\n{PASSING}\r\n".encode(encoding))
    assert read(tmp_path).outcomes == {"shop::adds": "passed"}


def test_a_pattern_gathers_several_reports_and_tests_outside_any_suite(tmp_path):
    (tmp_path / "a.xml").write_text(PASSING)
    (tmp_path / "b.xml").write_text("<testsuites><testcase name='loose'><error/></testcase></testsuites>")
    assert read(tmp_path, "*.xml").outcomes == {"shop::adds": "passed", "loose": "failed"}


def test_links_out_of_the_checkout_are_neither_read_nor_cleared(tmp_path):
    outside, checkout = tmp_path / "outside", tmp_path / "checkout"
    outside.mkdir()
    checkout.mkdir()
    (outside / "report.xml").write_text(PASSING)
    (checkout / "report.xml").symlink_to(outside / "report.xml")
    (checkout / "out").symlink_to(outside)
    for pattern in ("report.xml", "out/report.xml"):
        with pytest.raises(junit.BadReport):
            read(checkout, pattern)
    with pytest.raises(junit.BadReport):
        junit.clear(checkout, "out", "report.xml")
    junit.clear(checkout, "", "report.xml")
    assert (outside / "report.xml").exists()


def test_a_pipe_an_oversized_report_and_entity_growth_are_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe.xml")
    with (tmp_path / "huge.xml").open("wb") as huge:
        huge.truncate(junit.MAX_BYTES + 1)
    entities = "".join(f"<!ENTITY e{n + 1} '{f'&e{n};' * 10}'>" for n in range(9))
    (tmp_path / "grows.xml").write_text(f"<!DOCTYPE t [<!ENTITY e0 'ha'>{entities}]><testsuite>&e9;</testsuite>")
    for name, cause in [("pipe.xml", "plain file"), ("huge.xml", "50 MB"), ("grows.xml", "cannot be read")]:
        with pytest.raises(junit.BadReport, match=cause):
            read(tmp_path, name)


@given(st.lists(st.tuples(st.text("ab<&\"'é"), st.sampled_from(["", "<failure/>", "<error/>", "<skipped/>"]))))
def test_every_test_of_a_report_is_counted_even_when_names_repeat(tmp_path_factory, cases):
    folder = tmp_path_factory.mktemp("report")
    body = "".join(f"<testcase name={quoteattr(name)}>{result}</testcase>" for name, result in cases)
    (folder / "report.xml").write_text(f"<testsuite>{body}</testsuite>")
    meaning = {"": "passed", "<skipped/>": "skipped"}
    assert list(read(folder).outcomes.values()) == [meaning.get(result, "failed") for _, result in cases]


@pytest.mark.parametrize(
    ("output", "ran_nothing", "outcomes"),
    [
        ("Ran 0 tests in 0.000s\nOK", True, {}),
        ("Ran 0 tests in 0.000s\nRan 3 tests in 0.1s", False, {}),
        ("=== 2 skipped in 0.01s ===", True, {}),
        ("?   \tshop\t[no test files]", True, {}),
        ("ok  \tshop\t0.002s [no tests to run]", True, {}),
        ("?   \tshop\t[no test files]\nok  \tshop/cart\t0.002s", False, {}),
        ("--- PASS: TestA (0.00s)\n    --- SKIP: TestA/b (0.00s)", False, {"TestA": "passed", "TestA/b": "skipped"}),
        ("test a::b ... ignored, slow\ntest result: ok. 0 passed; 0 failed", True, {"a::b": "skipped"}),
        ("test src/lib.rs - add (line 3) ... ok\ntest result: ok. 1 passed", False, {"src/lib.rs - add": "passed"}),
        ("# tests 0\n# pass 0", True, {}),
        ("  0 passing (1ms)", True, {}),
        ("Ran 2 tests in 0.001s\n\nOK (skipped=2)", True, {}),
        ("Ran 2 tests in 0.001s\n\nOK (skipped=1)", False, {}),
        ("all is well", False, {}),
    ],
)
def test_runners_without_a_report_are_read_from_their_output(output, ran_nothing, outcomes):
    reader = printed.Reader()
    for line in output.splitlines():
        reader("stdout", line)
    assert (reader.ran_nothing, reader.tests.outcomes) == (ran_nothing, outcomes)


@pytest.mark.parametrize(
    ("output", "failed"),
    [
        ("# Subtest: adds\nnot ok 1 - adds\n", ["adds"]),
        ("not ok 1 adds\n", ["adds"]),
        (
            "# adds\nnot ok 1 is equal\nnot ok 2 throws\n# sorts\nok 3 is equal\n# joins\nnot ok 4 is equal\n",
            ["adds > is equal", "adds > throws", "joins > is equal"],
        ),
    ],
)
def test_a_failure_in_tap_output_is_named_for_its_test(output, failed):
    assert list(printed.failures(output)) == failed


def test_an_excerpt_finds_the_error_in_the_middle_of_noise():
    noise = "test_error_handling PASSED\n" * 5000
    text = excerpts.excerpt(f"{noise}\x1b[31mcart.c:7: error: no member 'total'\x1b[0m\n{noise}1 of 9000 broke")
    assert "cart.c:7: error: no member 'total'\n" in text
    assert text.endswith("1 of 9000 broke")


@given(st.lists(st.sampled_from(["error", "", "x" * 900, "fine"])), st.integers(1, 50), st.integers(500, 3000))
def test_an_excerpt_keeps_to_its_limit_and_to_the_last_line(lines, repeats, limit):
    text = excerpts.excerpt("\n".join([*lines * repeats, "the end"]), limit)
    assert len(text.replace("[...]\n", "")) <= limit
    assert text.endswith("the end")


JEST = """{"testResults": [
  {"name": "ROOT/a.test.js", "status": "failed", "message": "", "assertionResults": [
    {"ancestorTitles": ["cart"], "title": "adds", "status": "passed", "failureMessages": []},
    {"ancestorTitles": [], "title": "sums", "status": "failed", "failureMessages": ["expected 3"]},
    {"ancestorTitles": [], "title": "later", "status": "todo", "failureMessages": null}]},
  {"name": "ROOT/b.test.js", "status": "failed", "message": "SyntaxError", "assertionResults": []}]}"""
RSPEC = """{"examples": [
  {"file_path": "./spec/a_spec.rb", "full_description": "Cart sums", "status": "failed",
   "exception": {"class": "Error", "message": "expected 3"}},
  {"file_path": "./spec/a_spec.rb", "full_description": "Cart waits", "status": "pending"}]}"""
TRX = """\ufeff<TestRun xmlns="http://microsoft.com/schemas/VisualStudio/TeamTest/2010"><Results>
  <UnitTestResult testId="1" testName="Shop.Cart.Adds" outcome="Passed"/>
  <UnitTestResult testId="2" testName="Sums" outcome="Timeout">
    <Output><ErrorInfo><Message>expected 3</Message></ErrorInfo></Output></UnitTestResult>
  <UnitTestResult testId="3" testName="Later" outcome="NotExecuted"/></Results><TestDefinitions>
  <UnitTest id="1"><TestMethod className="Shop.Cart"/></UnitTest>
  <UnitTest id="2"><TestMethod className="Shop.Cart"/></UnitTest></TestDefinitions></TestRun>"""


@pytest.mark.parametrize(
    ("report", "outcomes"),
    [
        (
            JEST,
            {
                "a.test.js::cart adds": "passed",
                "a.test.js::sums": "failed",
                "a.test.js::later": "skipped",
                "b.test.js": "failed",
            },
        ),
        ("\ufeff" + RSPEC, {"spec/a_spec.rb::Cart sums": "failed", "spec/a_spec.rb::Cart waits": "skipped"}),
        (TRX, {"Shop.Cart::Adds": "passed", "Shop.Cart::Sums": "failed", "Later": "skipped"}),
    ],
)
def test_the_reports_of_jest_rspec_and_dotnet_name_each_test(tmp_path, report, outcomes):
    (tmp_path / "report").write_text(report.replace("ROOT", str(tmp_path)))
    results = read(tmp_path, "report")
    assert results.outcomes == outcomes
    assert "expected 3" in results.messages.values()


def test_a_test_name_with_half_a_character_does_not_spoil_jests_report(tmp_path):
    (tmp_path / "report").write_text(JEST.replace("adds", r"adds \ud83d"))
    assert read(tmp_path, "report").outcomes["ROOT/a.test.js::cart adds ?"] == "passed"


@pytest.mark.parametrize("report", ['{"testResults": 3}', "{", "{}", '{"a":' * 5000])
def test_other_json_is_no_report(tmp_path, report):
    (tmp_path / "report").write_text(report)
    with pytest.raises(junit.BadReport, match="cannot be read"):
        read(tmp_path, "report")


@pytest.mark.parametrize(
    ("lines", "counts", "ran_nothing"),
    [
        (["A#test_a = 0.00 s = .", "A#test_b = 0.10 s = S"], {"passed": 1, "skipped": 1}, False),
        (
            ["5 tests, 9 assertions, 1 failures, 0 errors, 1 pendings, 0 omissions, 2 notifications"],
            {"passed": 3, "failed": 1, "skipped": 1},
            False,
        ),
        (["2 runs, 0 assertions, 0 failures, 0 errors, 2 skips"], {"skipped": 2}, True),
        (["make: 'test' is up to date."], {}, True),
        (["make: Nothing to be done for 'all'."], {}, False),
    ],
)
def test_what_ruby_and_make_print_is_read(lines, counts, ran_nothing):
    reader = printed.Reader()
    for line in lines:
        reader("stdout", line)
    assert (reader.tests.counts, reader.ran_nothing) == (counts, ran_nothing)
