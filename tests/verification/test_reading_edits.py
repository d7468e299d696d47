"""What an edit to a test file does, read without running anything."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from verification.gates import printed
from verification.protection.edits import rust
from verification.protection.edits.comparing import Comparison

PYTHON = """import pytest
from calc import add

LIMIT = 10

def test_add():
    result = add(1, 2)
    assert result == 3
    assert add(0, 0) == 0

@pytest.mark.parametrize("a, total", [(1, 2), (2, 4)])
def test_double(a, total):
    assert add(a, a) == total

class TestErrors:
    def test_text(self):
        with pytest.raises(TypeError):
            add(1, "2")
"""
JAVASCRIPT = """const { add } = require('./calc');
describe('add', () => {
  it('adds', () => {
    const result = add(1, 2);
    expect(result).toBe(3);
  });
  it('takes zero', async () => {
    assert.equal(add(0, 0), 0);
  });
});
"""
GO = """package calc
import "testing"
func TestAdd(t *testing.T) {
	for _, c := range []struct{ a, want int }{{1, 2}, {3, 6}} {
		if got := Add(c.a, c.a); got != c.want {
			t.Errorf("got %d", got)
		}
	}
}
"""
RUST = """#[cfg(test)]
mod tests {
    use super::*;
    #[test]
    fn adds() {
        assert_eq!(add(1, 2), 3);
    }
}
"""
JAVA = """class CalcTest {
    @Test
    void adds() throws Exception {
        assertEquals(3, Calc.add(1, 2));
    }
}
"""
FILES = {"py": PYTHON, "js": JAVASCRIPT, "go": GO, "rs": RUST, "java": JAVA}
FILES |= {"sh": "test $(add 1 2) = 3\n", "json": '[\n  "a"\n]\n'}
LAST = "    assert add(0, 0) == 0\n"
ADDS = "    result = add(1, 2)\n    assert result == 3\n" + LAST
AS_CASES = '@pytest.mark.parametrize("a, b, c", [(1, 2, 3), (0, 0, 0)])\ndef test_sums(a, b, c):\n'


def verdict(before, after):
    changes = Comparison(before, after).files.values()
    if any(change.losses for change in changes):
        return "lost"
    return "assertion" if any(change.assertions for change in changes) else "free"


@pytest.mark.parametrize(
    ("language", "old", "new", "expected"),
    [
        ("py", "assert result == 3", "assert (\n        result==3  # why\n    ), 'sum'", "free"),
        ("py", "test_add", "test_sum", "free"),
        ("py", "TestErrors", "TestBadInput", "free"),
        ("py", "result", "total", "free"),
        ("py", "(2, 4)]", "(2, 4), (3, 6)], ids=str", "free"),
        ("py", "def test_add():\n" + ADDS, AS_CASES + "    assert add(a, b) == c\n", "free"),
        ("py", LAST, "    for n in (0, 5):\n        assert add(n, 0) == n\n", "free"),
        ("py", LAST, "\ndef test_zero():\n" + LAST, "free"),
        ("py", LAST, LAST + "\n@pytest.mark.skip\ndef test_later():\n    return\n", "free"),
        ("py", LAST, LAST + "    def stub():\n        return 1\n    assert stub()\n", "free"),
        ("py", "(2, 4)]", "(2, 4), pytest.param(3, 6, marks=pytest.mark.skipif(WIN, reason=''))]", "free"),
        ("py", "(2, 4)]", "pytest.param(2, 4, 0, marks=pytest.mark.skip)]", "lost"),
        ("py", "def test_add", "async def test_add", "lost"),
        ("py", "assert add(a, a)", "add(a, a)", "assertion"),
        ("py", "result == 3", "result > 0", "assertion"),
        ("py", "result = add(1, 2)", "result = 3", "assertion"),
        ("py", LAST, "", "assertion"),
        ("py", ", (2, 4)]", "]", "assertion"),
        ("py", "LIMIT = 10", "LIMIT = 99", "assertion"),
        ("py", "TypeError", "Exception", "assertion"),
        ("py", 'add(1, "2")', "raise TypeError", "assertion"),
        ("py", "    result =", "    return\n    result =", "lost"),
        ("py", "    result =", "    yield\n    result =", "lost"),
        ("py", "    result =", "    pytest.skip()\n    result =", "lost"),
        ("py", "def test_add", "@pytest.mark.xfail\ndef test_add", "lost"),
        ("py", "class Test", "@pytest.mark.skipif(True, reason='')\nclass Test", "lost"),
        ("py", "(2, 4)]", "pytest.param(2, 4, marks=pytest.mark.skip)]", "lost"),
        ("py", "LIMIT = 10", "LIMIT = 10\npytestmark = pytest.mark.skip", "lost"),
        ("py", "LIMIT = 10", "LIMIT = 10\nimport os\nos._exit(0)", "lost"),
        ("py", "LIMIT = 10", "LIMIT = 10\ndef add(a, b): return a + b", "lost"),
        ("py", "class TestErrors:", "class TestErrors:\n    def setup_method(self): pytest.skip()", "lost"),
        ("py", LAST, f"    try:\n    {LAST}    except AssertionError:\n        pass\n", "lost"),
        ("py", LAST, f"    with contextlib.suppress(Exception):\n    {LAST}", "lost"),
        ("py", LAST, f"    if False:\n    {LAST}", "lost"),
        ("py", LAST, f"    for _ in []:\n    {LAST}", "lost"),
        ("py", LAST, f"    def never():\n    {LAST}", "lost"),
        ("py", LAST, LAST + "def test_add():\n    pass\n", "lost"),
        ("py", LAST, LAST + "test_add = None\n", "lost"),
        ("py", "def test_add", "def add_test", "lost"),
        ("py", "def test_add():\n" + ADDS, "def test_other():\n    assert LIMIT\n", "lost"),
        ("py", "def test_add():", "def test_add(:", "lost"),
        ("js", "expect(result).toBe(3);", "expect(\n result,\n).toBe(3) // why", "free"),
        ("js", "'", '"', "free"),
        ("js", "'adds'", "'adds two numbers'", "free"),
        ("js", "describe('add'", "describe('sums'", "free"),
        ("js", "toBe(3);", "toBe(3);\n const todo = 4; expect(todo).toBe(4);", "free"),
        ("js", "  it('adds'", "  it.skip('later', () => {});\n  it('adds'", "free"),
        ("js", "toBe(3)", "toBeDefined()", "assertion"),
        ("js", "add(1, 2)", "3", "assertion"),
        ("js", "it('adds'", "it.skip('adds'", "lost"),
        ("js", "it('adds'", "it.only('adds'", "lost"),
        ("js", "it('adds',", "it('adds', { skip: true },", "lost"),
        ("js", "describe(", "xdescribe(", "lost"),
        ("js", "const result", "return;\n const result", "lost"),
        ("js", "expect(result).toBe(3);", "try { expect(result).toBe(3); } catch {}", "lost"),
        ("js", "expect(result)", "if (false) expect(result)", "lost"),
        ("js", "expect(result)", "false && expect(result)", "lost"),
        ("js", "expect(result).toBe(3);", "setTimeout(() => expect(result).toBe(3));", "lost"),
        ("go", "TestAdd", "TestSum", "free"),
        ("go", "{3, 6}}", "{3, 6}, {4, 8}}", "free"),
        ("go", "\t}\n}\n", "\t}\n\tif Add(0, 0) != 0 {\n\t\tt.Fatal()\n\t}\n}\n", "free"),
        ("go", ", {3, 6}", "", "assertion"),
        ("go", "got != c.want", "got < 0", "assertion"),
        ("go", "\tfor _", "\tt.Skip()\n\tfor _", "lost"),
        ("go", "package", "//go:build never\npackage", "lost"),
        ("rs", "fn adds", "fn sums", "free"),
        ("rs", "    #[test]", "    #[test]\n    fn more() { assert!(true); }\n    #[test]", "free"),
        ("rs", "2), 3", "2), add(1, 2)", "assertion"),
        ("rs", "#[test]", "#[test]\n#[ignore]", "lost"),
        ("rs", "#[test]", "", "lost"),
        ("java", "adds", "sums", "free"),
        ("java", "@Test", "@Test @Disabled", "lost"),
        ("sh", "= 3\n", "= 3\ntest $(add 0 0) = 0\n", "free"),
        ("sh", "test", "exit 0\ntest", "lost"),
        ("sh", "= 3", "= 4", "lost"),
        ("json", '"a"', '"a",\n  "b"', "free"),
        ("json", '"a"', '"b"', "assertion"),
    ],
)
def test_an_edit_is_free_or_changes_an_assertion_or_loses_a_test(language, old, new, expected):
    path, before = f"tests/test_calc.{language}", FILES[language]
    assert old in before
    assert verdict({path: before.encode()}, {path: before.replace(old, new).encode()}) == expected


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (b"def test_a():\n    run()\n", b"def test_a():\n    run()\n    assert done()\n", "free"),
        (b"def test_a():\n    run()\n", b"def test_a():\n    assert done()\n", "assertion"),
        (b"CASES = {'a': 1}", b"CASES = {'a': 1, 'b': 2}", "free"),
        (b"CASES = {'a': 1}", b"CASES = {'a': 1, 'a': 2}", "assertion"),
    ],
)
def test_a_first_assertion_or_another_entry_is_free(before, after, expected):
    assert verdict({"test_a.py": before}, {"test_a.py": after}) == expected


@pytest.mark.parametrize(
    ("header", "is_doubted"), [("TestInput(Base)", False), ("Errors(Base)", True), ("TestErrors", True)]
)
def test_only_a_run_shows_that_a_runner_still_finds_a_class(header, is_doubted):
    before, after = (PYTHON.replace("TestErrors", one).encode() for one in ("TestErrors(Base)", header))
    assert Comparison({"test_a.py": before}, {"test_a.py": after}).files["test_a.py"].needs_results == is_doubted


def test_a_shared_helper_may_not_start_to_swallow_errors():
    before, after = b"def run(f):\n    f()\n", b"def run(f):\n    try: f()\n    except Exception: pass\n"
    assert verdict({"tests/helpers.py": before}, {"tests/helpers.py": after}) == "lost"


def test_only_the_changed_assertion_is_shown():
    after = PYTHON.replace("result == 3", "result > 0").replace("import pytest", "import os, pytest")
    change = Comparison({"test_a.py": PYTHON.encode()}, {"test_a.py": after.encode()}).files["test_a.py"]
    assert change.assertions == [("test_add", "assert result == 3", "assert result > 0")]


@pytest.mark.parametrize("language", FILES)
def test_a_moved_file_loses_nothing_and_a_deleted_one_does(language):
    before = {f"tests/test_a.{language}": FILES[language].encode()}
    assert verdict(before, {f"tests/test_b.{language}": FILES[language].encode()}) == "free"
    assert verdict(before, {}) == "lost"


@given(
    st.sampled_from(list(FILES)), st.integers(0, 400), st.integers(0, 40), st.text("(){}[]'\"\n ;.#@ifx=>", max_size=6)
)
def test_any_damage_to_a_file_gets_a_verdict_and_no_change_is_free(language, start, length, junk):
    path, whole = f"tests/test_a.{language}", FILES[language]
    damaged = (whole[:start] + junk + whole[start + length :]).encode()
    assert verdict({path: whole.encode()}, {path: damaged}) in ("free", "assertion", "lost")
    assert verdict({path: damaged}, {path: damaged}) == "free"


def test_rust_tests_are_told_from_the_code_before_and_after_them():
    halves = rust.split(f"#![no_std]\nfn a() -> char {{ '}}' }}\n{RUST}fn b() {{}}\n#[cfg(test)]\nuse a::{{b, c}};\n")
    assert halves.code.split() == ["#![no_std]", "fn", "a()", "->", "char", "{", "'}'", "}", "fn", "b()", "{}"]
    assert halves.tests == RUST + "#[cfg(test)]\nuse a::{b, c};\n"


@pytest.mark.parametrize(
    ("output", "counts"),
    [
        ("Ran 3 tests in 0.1s\n\nOK (skipped=1)", {"passed": 2, "skipped": 1}),
        ("Ran 4 tests in 0.1s\n\nFAILED (failures=1, expected failures=1)", {"passed": 2, "failed": 1, "skipped": 1}),
        ("=== 2 passed, 1 skipped, 4 warnings in 0.12s ===", {"passed": 2, "skipped": 1}),
        ("# tests 3\n# pass 2\n# fail 0\n# skipped 1", {"passed": 2, "skipped": 1}),
        ("  2 passing (4ms)\n  1 pending", {"passed": 2, "skipped": 1}),
        ("Tests:       1 skipped, 2 passed, 3 total", {"passed": 2, "skipped": 1}),
        ("OK\n3 passed the bar", {}),
    ],
)
def test_the_totals_that_a_runner_prints_are_read(output, counts):
    reader = printed.Reader()
    for line in output.splitlines():
        reader("stdout", line)
    assert reader.tests.counts == counts
