"""What test runners with no JUnit report say about their tests in their output."""

import re
from itertools import zip_longest

from tendril.plain import without_colours
from verification.gates.runs import FAILED, PASSED, SKIPPED, TestResults

MAX_TESTS = 500_000
GO_TEST = re.compile(r"\s*--- (?P<outcome>PASS|FAIL|SKIP): (?P<test>\S{1,500}) \(")
RUST_TEST = re.compile(
    r"test (?P<test>.{1,500}?)(?: \(line \d+\))?(?: - [a-z ]+)? \.\.\. (?P<outcome>ok|FAILED|ignored)\b"
)
MINITEST = re.compile(r"(?P<test>[^#]{1,200}#.{1,300}?) = \d+\.\d+ s = (?P<outcome>[.FES])$")
OUTCOMES = {
    **dict.fromkeys(["PASS", "ok", "."], PASSED),
    **dict.fromkeys(["FAIL", "FAILED", "F", "E"], FAILED),
    **dict.fromkeys(["SKIP", "ignored", "S"], SKIPPED),
}

# pytest, cargo, go, node, mocha, jest, vitest and make: each can exit 0 after running nothing.
NONE_RAN = re.compile(
    r"^[= ]*(no tests ran|\d+ skipped(, \d+ warnings?)?) in |^test result: ok\. 0 passed"
    r"|\[no test files\]$|\[no tests to run\]$|^\W+ pass 0$|^\s+0 passing|^No test(s| files) found"
    r"|^make: (Nothing to be done for .(tests?|check)'|.(tests?|check)' is up to date)"
)
UNITTEST_RAN = re.compile(r"Ran (\d{1,9}) tests? in ")  # which counts the skipped ones too
UNITTEST_SKIPPED = re.compile(r"OK \(skipped=(\d{1,9})")
SOME_RAN = re.compile(r"\b[1-9]\d* pass(ed|ing)|^ok\s+\S+\s+[^\[]*$|^\W+ pass [1-9]")

LANGUAGES = (".py", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".tsx", ".go", ".rs")  # whose usual runners are read here
# The closing lines of pytest, Jest and Vitest, Mocha, and Node or TAP.
SUMMARY = re.compile(
    r"[= ]*(\d+ [a-z]+(, )?)+ in [\d.]+s.*|\s*Tests:? +\d.*|\s+\d+ (passing|pending|failing)\b.*"
    r"|[#\N{INFORMATION SOURCE}] (pass|fail|skip|skipped|todo) +\d+"
)
TOTAL = re.compile(r"(?P<count>\d{1,9}) (?P<word>[a-z]+)|(?P<first>[a-z]+) +(?P<last>\d{1,9})$")
# Of Minitest and test-unit.
RUBY_SUMMARY = re.compile(r"(?P<ran>\d{1,9}) (runs|tests), \d+ assertions(?P<others>(, \d{1,9} [a-z]+)+)")
UNITTEST_END = re.compile(r"(OK|FAILED)( \(.*=\d+\))?")
WORDS = {
    **dict.fromkeys(["passed", "passing", "pass"], PASSED),
    **dict.fromkeys(["failed", "failing", "fail", "failures", "error", "errors"], FAILED),
    **dict.fromkeys(["skipped", "skip", "pending", "todo", "xfailed", "expected failures"], SKIPPED),
    **dict.fromkeys(["skips", "pendings", "omissions"], SKIPPED),
}
# How unittest, pytest, Node or TAP, Jest, Vitest and tape head a failure.
FAILURE = re.compile(
    r"^(?:(?:FAIL|ERROR): (?P<method>\w+) \((?P<where>[\w.]+)\).*|(?:FAILED|ERROR) (?P<id>\S+\.py\S*).*"
    r"|\s*(?:not ok \d+ - |● |FAIL +\S+ > )(?P<title>.+)|\s*✖ (?P<timed>.+) \([\d.]+ms\)"
    r"|\s*not ok \d+ (?P<assertion>.+))$",
    re.MULTILINE,
)
TAP_COMMENT = re.compile(r"^# (.+)", re.MULTILINE)


def failures(output: str) -> dict[str, str]:
    """The failed tests that the output names, each with what follows its name."""
    output = without_colours(output)
    heads = list(FAILURE.finditer(output))
    found = {}
    heading, read_to = "", 0
    for head, following in zip_longest(heads, heads[1:]):
        test = head["id"] or head["title"] or head["timed"] or head["where"]
        if head["assertion"]:  # tape numbers assertions, under a comment with the test's name
            heading = [heading, *TAP_COMMENT.findall(output, read_to, head.start())][-1]
            read_to = head.start()
            test = f"{heading} > {head['assertion']}" if heading else head["assertion"]
        if head["method"] and not test.endswith(head["method"]):  # before Python 3.11
            test += f".{head['method']}"
        found[test] = output[head.start() : following.start() if following else None]
    return found


class Reader:
    """Reads a gate's output line by line, since what is kept of it afterwards has its middle cut out."""

    def __init__(self) -> None:
        self.tests = TestResults()
        self._none_ran = self._some_ran = False
        self._unittests = 0
        self._just_ran: int | None = None  # what unittest has counted, until it says how they ended

    @property
    def ran_nothing(self) -> bool:
        return self._none_ran and not self._some_ran and not self._unittests

    def __call__(self, _stream: str, line: str) -> None:
        line = without_colours(line[:1000]).rstrip()
        self._add_totals(line)
        found = GO_TEST.match(line) or RUST_TEST.match(line) or MINITEST.match(line)
        if found and len(self.tests.outcomes) < MAX_TESTS:
            self.tests.add(found["test"], OUTCOMES[found["outcome"]])
        elif found := UNITTEST_RAN.match(line):
            self._none_ran, self._unittests = True, self._unittests + int(found[1])
        elif (found := UNITTEST_SKIPPED.match(line)) and int(found[1]) == self._unittests:
            self._unittests = 0  # a skipped class or subtest is counted only here, so more means that some ran
        elif not self._some_ran:
            self._none_ran |= bool(NONE_RAN.search(line))
            self._some_ran = bool(SOME_RAN.search(line))

    def _add_totals(self, line: str) -> None:
        totals = self.tests.totals
        if ran := UNITTEST_RAN.match(line):
            self._just_ran = int(ran[1])
        elif self._just_ran is not None and UNITTEST_END.fullmatch(line):
            others = [(WORDS.get(word), int(count)) for word, count in re.findall(r"(\w[a-z ]*)=(\d{1,9})", line)]
            for outcome, count in others:
                totals[outcome or FAILED] += count
            totals[PASSED] += max(self._just_ran - sum(count for _, count in others), 0)
            self._just_ran = None
        elif ruby := RUBY_SUMMARY.fullmatch(line):
            passed = int(ruby["ran"])
            for count, word in re.findall(r"(\d+) ([a-z]+)", ruby["others"]):
                if word in WORDS:
                    totals[WORDS[word]] += int(count)
                    passed -= int(count)
            totals[PASSED] += max(passed, 0)
            self._none_ran = True
            self._some_ran |= passed > 0
        elif SUMMARY.fullmatch(line):
            for found in TOTAL.finditer(line):
                if outcome := WORDS.get(found["word"] or found["first"]):
                    totals[outcome] += int(found["count"] or found["last"])
