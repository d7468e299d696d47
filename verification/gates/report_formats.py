"""The test cases in a report: JUnit XML, .NET's TRX, or the JSON that Jest and RSpec write without a plug-in."""

import codecs
import json
from collections.abc import Iterator
from typing import Any, NamedTuple
from xml.etree import ElementTree

from junitparser import JUnitXml, JUnitXmlError, Skipped, TestCase
from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError
from pydantic.alias_generators import to_camel

from verification.gates.runs import FAILED, PASSED, SKIPPED

TRX_OUTCOMES = {"Passed": PASSED, "NotExecuted": SKIPPED, "Inconclusive": SKIPPED}  # any other is a failure
JSON_OUTCOMES = {"passed": PASSED, "failed": FAILED}  # any other is a way of not running


class Case(NamedTuple):
    group: str | None  # its class or file
    name: str | None
    outcome: str
    message: str = ""


def cases(content: bytes) -> list[Case]:
    """Raises ValueError for anything else."""
    content = content.strip()
    try:
        if content.removeprefix(codecs.BOM_UTF8).startswith(b"{"):
            # Pydantic's own parser refuses the lone surrogates that JavaScript's strings may hold.
            whole = json.dumps(json.loads(content), ensure_ascii=False).encode(errors="replace")
            return list(JSON_REPORT.validate_json(whole).cases())
        root = ElementTree.fromstring(content)
        return list(_trx(root) if root.tag.endswith("}TestRun") else _junit(root))
    except ValidationError:
        raise ValueError("it is neither Jest's JSON nor RSpec's") from None
    except (SyntaxError, LookupError, RecursionError, JUnitXmlError) as error:
        raise ValueError(error) from None


def _junit(root: Any) -> Iterator[Case]:
    JUnitXml.fromroot(root)  # refuses XML of another kind
    # Not suite by suite: Node's runner puts tests directly under the root.
    for case in map(TestCase.fromelem, root.iter("testcase")):
        results = case.result  # once, since each of `is_failure` and its like would gather them anew
        if not results:
            yield Case(case.classname, case.name, PASSED)
            continue
        outcome = SKIPPED if all(isinstance(result, Skipped) for result in results) else FAILED
        message = "\n".join(result.text or result.message or "" for result in results)
        yield Case(case.classname, case.name, outcome, message)


def _trx(root: ElementTree.Element) -> Iterator[Case]:
    classes = {
        test.get("id"): method.get("className", "")
        for test in root.iterfind("{*}TestDefinitions/{*}UnitTest")
        for method in test.iterfind("{*}TestMethod")
    }
    for result in root.iterfind("{*}Results/{*}UnitTestResult"):
        group = classes.get(result.get("testId"), "")
        name = result.get("testName", "").removeprefix(f"{group}.")  # xUnit repeats the class
        message = "\n".join(part.text or "" for part in result.iterfind("{*}Output/{*}ErrorInfo/*"))
        yield Case(group, name, TRX_OUTCOMES.get(result.get("outcome", ""), FAILED), message)


class JestPart(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)


class JestTest(JestPart):
    ancestor_titles: list[str] = []
    title: str
    status: str
    failure_messages: list[str] | None = None


class JestFile(JestPart):
    name: str
    status: str
    message: str = ""
    assertion_results: list[JestTest]


class JestReport(JestPart):
    test_results: list[JestFile]

    def cases(self) -> Iterator[Case]:
        for file in self.test_results:
            for test in file.assertion_results:
                name = " ".join([*test.ancestor_titles, test.title])
                message = "\n".join(test.failure_messages or ())
                yield Case(file.name, name, JSON_OUTCOMES.get(test.status, SKIPPED), message)
            if file.status == "failed" and not file.assertion_results:  # it could not be loaded
                yield Case(file.name, None, FAILED, file.message)


class RSpecError(BaseModel):
    message: str = ""


class RSpecExample(BaseModel):
    file_path: str
    full_description: str
    status: str
    exception: RSpecError = RSpecError()


class RSpecReport(BaseModel):
    examples: list[RSpecExample]

    def cases(self) -> Iterator[Case]:
        for example in self.examples:
            outcome = JSON_OUTCOMES.get(example.status, SKIPPED)
            file = example.file_path.removeprefix("./")
            yield Case(file, example.full_description, outcome, example.exception.message)


JSON_REPORT: TypeAdapter[JestReport | RSpecReport] = TypeAdapter(JestReport | RSpecReport)
