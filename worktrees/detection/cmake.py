import re
from collections.abc import Iterator

from worktrees.config import Gate
from worktrees.detection.projects import BUILD_FOLDER, Folder, Project, outermost

LISTS = "CMakeLists.txt"
MAX_LISTS = 200
ADDS_TESTS = re.compile(r"^[^#\n]*\b(\w*add_tests?|\w+_discover_tests)\s*\(", re.IGNORECASE | re.MULTILINE)
# Such as FOO_BUILD_TESTS and ENABLE_TESTING, but not FOO_FUZZ_TESTS. Not every one is declared as an option.
TEST_OPTION = re.compile(
    r"(?:option|\bif)\s*\(\s*((?:[a-z0-9]+_)?(?:(?:BUILD|ENABLE|WITH)_?)?(?:UNIT_?)?TEST(?:S|ING)?)[\s)]",
    re.IGNORECASE,
)


def projects(top: Folder) -> Iterator[Project]:
    for folder in outermost(top.with_any(LISTS)):
        lists = sorted((name for name in folder.files() if name.endswith((LISTS, ".cmake"))), key=len)
        if not ADDS_TESTS.search(folder.text(*lists[:MAX_LISTS])):
            continue
        options = "".join(f" -D{name}=ON" for name in dict.fromkeys(TEST_OPTION.findall(folder.text(LISTS))))
        build = f"cmake -S . -B {BUILD_FOLDER}{options} && cmake --build {BUILD_FOLDER} --parallel 4"
        test = f"ctest --test-dir {BUILD_FOLDER} --output-on-failure --output-junit junit.xml"
        gates = {"build": Gate(run=build, suite="build"), "tests": Gate(run=test, junit=f"{BUILD_FOLDER}/junit.xml")}
        yield Project("cmake", folder, "", gates, folder.text(LISTS))
