"""The outline of a Python test file."""

import ast
import re
import unittest
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from importlib.util import decode_source
from math import prod

from verification.protection.edits import python_checks
from verification.protection.edits.outline import TOP, Escape, Part, Unreadable
from verification.protection.edits.python_checks import Function, Module, last_name

SKIPS = re.compile(r"_?skip(_?(if|unless|test).*)?|importorskip|xfail|expectedFailure", re.IGNORECASE)
EXITS = ("exit", "_exit", "quit", "SystemExit")
IMPLICIT = re.compile(r"(async)?(set_?up|tear_?down).*|pytestmark|pytest_.*|load_tests|__test__", re.IGNORECASE)
UNITTESTS_OWN = {name for name in dir(unittest.TestCase) if name.startswith(("assert", "fail", "run"))}


def parts_of(content: bytes) -> list[Part]:
    try:
        with warnings.catch_warnings(action="ignore"):  # about the project's escape sequences
            tree = ast.parse(content)
        return _Reader(tree, decode_source(content)).parts(tree.body, (), [])
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise Unreadable from error


class _Reader:
    def __init__(self, tree: ast.Module, source: str) -> None:
        self.module = Module(tree, source)

    def parts(self, body: list[ast.stmt], scope: tuple[str, ...], header: list[ast.expr]) -> list[Part]:
        """As in Python, a later definition of a name replaces an earlier one."""
        bound: dict[str, list[Part]] = {}
        imported: set[str] = set()
        loose: list[ast.stmt] = []
        for statement in body:
            if not (defined := self._definitions(statement, scope, header)):
                loose += [] if python_checks.is_prose(statement) else [statement]
                for target in statement.targets if isinstance(statement, ast.Delete) else ():
                    bound.pop(ast.unparse(target), None)
            for name, parts in defined.items():
                if isinstance(statement, ast.Import | ast.ImportFrom):
                    imported.add(name)
                elif name in imported or (scope and name in UNITTESTS_OWN):
                    parts[0].escapes[Escape.STAND_IN] += 1
                for part in parts if name in bound else ():
                    part.escapes[Escape.TWIN] += part.is_test
                bound[name] = parts
        rest = self._part(TOP, scope, [*header, *loose])
        rest.is_implicit = True
        rest.find_checks = lambda: python_checks.in_statements(loose, self.module)
        del rest.escapes[Escape.SWALLOW]  # such as around an import; it is around no test
        return [rest, *(part for parts in bound.values() for part in parts)]

    def _definitions(self, node: ast.stmt, scope: tuple[str, ...], header: list[ast.expr]) -> dict[str, list[Part]]:
        match node:
            case ast.ClassDef():
                parts = self.parts(node.body, (*scope, node.name), [*node.decorator_list, *node.bases])
                for part in parts:
                    part.collected_by += _collected_by(node)
                return {node.name: parts}
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                return {node.name: [self._function(node, scope, header)]}
            case ast.Assign(targets=[ast.Name(name)], value=value) | ast.AnnAssign(ast.Name(name), _, value) if value:
                part = self._part(name, scope, [node])
                part.escapes[Escape.SKIP] += name in ("__test__", "__unittest_skip__")
                part.find_checks = lambda: python_checks.in_constant(value, self.module)
                return {name: [part]}
            case ast.Import() | ast.ImportFrom():
                origin = getattr(node, "module", "")
                names = {alias.asname or alias.name: f"{origin} {alias.name}" for alias in node.names}
                return {name: [Part(name, self.module.text(node), form, scope)] for name, form in names.items()}
        return {}

    def _function(self, node: Function, scope: tuple[str, ...], header: list[ast.expr]) -> Part:
        node.body = [statement for statement in node.body if not python_checks.is_prose(statement)] or [ast.Pass()]
        part = self._part(node.name, scope, [node])
        decorators = " ".join(map(ast.unparse, node.decorator_list))
        part.is_test = node.name.startswith("test") and not re.search(r"\bfixture\b", decorators)
        part.is_implicit |= "autouse=True" in decorators
        part.escapes[Escape.RETURN] = _early_ends(node, is_test=part.is_test)
        part.escapes[Escape.SKIP] += node.name == "load_tests"  # it chooses which tests run
        part.escapes[Escape.UNAWAITED] = int(part.is_test and _awaits_nothing(node))
        marks = [*header, *node.decorator_list]
        for row in python_checks.rows_of(node.decorator_list, self.module):
            part.skips_by_case[python_checks.values_of(row)] = Counter(_escapes(list(ast.walk(row))))[Escape.SKIP]
        part.cases = prod(len(table) for table in python_checks.tables(marks, self.module) if table)
        part.find_checks = lambda: python_checks.in_function(node, marks, self.module, is_test=part.is_test)
        if part.is_test:
            part.find_calls = lambda: python_checks.in_cases(node, marks, self.module, every_call=True)
        return part

    def _part(self, name: str, scope: tuple[str, ...], nodes: Sequence[ast.stmt | ast.expr]) -> Part:
        text = "\n".join(map(self.module.text, nodes))
        part = Part(name, text, "\n".join(map(ast.unparse, nodes)), scope, is_implicit=bool(IMPLICIT.fullmatch(name)))
        for root in nodes:
            within = list(ast.walk(root))
            labels = {inner for node in within for label in _labels(node) for inner in ast.walk(label)}
            for node in within:
                if isinstance(node, ast.Constant) and node not in labels:
                    part.literals.add(repr(node.value))
                elif used := node.arg if isinstance(node, ast.arg) else last_name(node):
                    part.uses.add(used)
                if isinstance(node, ast.Call) and SKIPS.fullmatch(last_name(node)):
                    part.skip_forms.add(" ".join(map(ast.unparse, node.args[:1])))
            if not (isinstance(root, ast.If) and "__main__" in ast.unparse(root.test)):
                part.escapes += Counter(_escapes(within))
        return part


def _collected_by(node: ast.ClassDef) -> str:
    has_constructor = any(isinstance(inner, Function) and inner.name == "__init__" for inner in node.body)
    return repr((node.name.startswith("Test"), has_constructor, sorted(map(last_name, node.bases))))


def _awaits_nothing(node: Function) -> bool:
    """Plain unittest passes an `async` test without running it."""
    awaits = (isinstance(inner, ast.Await | ast.AsyncWith | ast.AsyncFor) for inner in ast.walk(node))
    return isinstance(node, ast.AsyncFunctionDef) and not any(awaits)


def _labels(node: ast.AST) -> list[ast.expr]:
    """What only names or explains something."""
    if isinstance(node, ast.Assert) and node.msg:
        return [node.msg]
    if isinstance(node, ast.keyword) and node.arg in ("id", "ids", "msg", "reason"):
        return [node.value]
    return node.args[:1] if isinstance(node, ast.Call) and last_name(node) == "parametrize" else []


def _escapes(nodes: list[ast.AST]) -> Iterator[Escape]:
    """`nodes` are a root and all that is within it."""
    decorators = (mark for node in nodes for mark in getattr(node, "decorator_list", ()))
    called = {nodes[0], *decorators, *(node.func for node in nodes if isinstance(node, ast.Call))}
    for node in nodes:
        if isinstance(node, ast.ExceptHandler) and not _fails(node.body[-1]):
            yield Escape.SWALLOW
        if not isinstance(node, (ast.Name, ast.Attribute)):
            continue
        name = last_name(node)
        is_mark = isinstance(node, ast.Attribute) and last_name(node.value) == "mark"
        if name == "SkipTest" or (SKIPS.fullmatch(name) and (node in called or is_mark)):
            yield Escape.SKIP
        elif name in EXITS and node in called and ast.unparse(node).partition(".")[0] in (name, "sys", "os", "pytest"):
            yield Escape.EXIT
        elif name == "suppress":
            yield Escape.SWALLOW


def _fails(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Raise) or (
        isinstance(statement, ast.Expr) and last_name(statement.value) == "fail"
    )


def _early_ends(function: Function, *, is_test: bool) -> int:
    """A test with a `yield` in it is a generator, whose body no runner runs."""
    ends = (ast.Return, ast.Break, ast.Continue, *((ast.Yield, ast.YieldFrom) if is_test else ()))
    count, nodes = 0, list[ast.AST](function.body)
    for node in nodes:  # it grows
        count += isinstance(node, ends) and node is not function.body[-1]
        if not isinstance(node, Function | ast.Lambda) or any(map(python_checks.is_check, ast.walk(node))):
            nodes += ast.iter_child_nodes(node)
    return count
