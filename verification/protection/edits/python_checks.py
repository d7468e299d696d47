"""The assertions of Python code. One in a parametrised test, or in a loop over a list, counts once for each case."""

import ast
import re
from collections.abc import Iterator
from copy import deepcopy
from functools import cached_property
from itertools import product
from math import prod
from textwrap import dedent

from verification.protection.edits.outline import Check

Function = ast.FunctionDef | ast.AsyncFunctionDef
Values = dict[str, ast.expr]
Guards = tuple[str, ...]

CHECKS = re.compile(r"_*(assert|expect|check|verify|should).*|fail|raises|warns|deprecated_call")
MAX_CASES = 2000  # of one test; with more, its tables are compared row by row
MAX_VALUE_NODES = 200  # a longer value stays a name


class Module:
    def __init__(self, tree: ast.Module, source: str) -> None:
        self._tree, self._lines = tree, source.split("\n")
        self.constants: Values = {}
        for node in tree.body:
            if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name) and _is_data(node.value):
                self.constants[node.targets[0].id] = node.value

    @cached_property
    def checking_helpers(self) -> set[str]:
        functions = (node for node in ast.walk(self._tree) if isinstance(node, Function))
        return {function.name for function in functions if any(map(is_check, ast.walk(function)))}

    def text(self, node: ast.stmt | ast.expr) -> str:
        first = min(inner.lineno for inner in [node, *getattr(node, "decorator_list", ())])
        return dedent("\n".join(self._lines[first - 1 : node.end_lineno]))

    def rows(self, table: ast.expr) -> list[ast.expr] | None:
        if isinstance(table, ast.Name):
            table = self.constants.get(table.id, table)
        is_plain = isinstance(table, ast.List | ast.Tuple) and not any(isinstance(x, ast.Starred) for x in table.elts)
        return getattr(table, "elts", None) if is_plain else None


def last_name(node: ast.AST) -> str:
    """Of `a.b.c` or `a.b.c()`, it is c."""
    if isinstance(node, ast.Call):
        return last_name(node.func)
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def is_prose(node: ast.stmt) -> bool:
    """A docstring, unless it is a doctest."""
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and ">>>" not in str(node.value.value)


def is_check(node: ast.AST) -> bool:
    if isinstance(node, ast.Raise):
        return node.exc is not None and last_name(node.exc) == "AssertionError"
    if isinstance(node, ast.Expr | ast.withitem):
        calls = ast.walk(node.value if isinstance(node, ast.Expr) else node.context_expr)
        return any(isinstance(call, ast.Call) and CHECKS.fullmatch(last_name(call)) for call in calls)
    return isinstance(node, ast.Assert)


def tables(marks: list[ast.expr], module: Module) -> list[list[Values]]:
    """The cases of each `parametrize`. One that cannot be read has none."""
    return [_cases(mark, module) for mark in _parametrisers(marks)]


def rows_of(marks: list[ast.expr], module: Module) -> list[ast.expr]:
    """The rows that are written out in each `parametrize`."""
    written = (table for mark in _parametrisers(marks) for table in mark.args[1:2] if not isinstance(table, ast.Name))
    return [row for table in written for row in module.rows(table) or ()]


def values_of(row: ast.expr) -> str:
    """The same with and without `pytest.param` around them."""
    values = row.args if isinstance(row, ast.Call) and last_name(row) == "param" else getattr(row, "elts", [row])
    return ", ".join(map(ast.unparse, values))


def in_constant(value: ast.expr, module: Module) -> list[Check]:
    """Data at the top of a file is what its tests expect, or run on."""
    if isinstance(value, ast.Dict) and value.keys:
        entries = {ast.unparse(key or item): item for key, item in zip(value.keys, value.values, strict=True)}
        rows = [f"{key}: {ast.unparse(item)}" for key, item in entries.items()]
    else:
        rows = list(map(ast.unparse, module.rows(value) or [value])) if _is_data(value) else []
    return [Check(row, row, row) for row in rows]


def in_statements(body: list[ast.stmt], module: Module) -> list[Check]:
    return list(_Walk(module, {}).block(body, ()))


def in_function(node: Function, marks: list[ast.expr], module: Module, *, is_test: bool) -> list[Check]:
    only_calls = is_test and not any(map(is_check, ast.walk(node)))  # then what it checks is that they do not raise
    return in_cases(node, marks, module, every_call=only_calls)


def in_cases(node: Function, marks: list[ast.expr], module: Module, *, every_call: bool) -> list[Check]:
    readable = [table for table in tables(marks, module) if table]
    if prod(map(len, readable)) > MAX_CASES:
        readable = []
    checks = []
    for mark in _parametrisers(marks):
        if not (readable and _cases(mark, module)):
            arguments = [*mark.args, *(word.value for word in mark.keywords if word.arg != "ids")]
            rows = [ast.unparse(row) for argument in arguments for row in module.rows(argument) or [argument]]
            checks += [Check(row, row, row) for row in rows]
    for rows_of_case in product(*readable):
        case = {name: value for row in rows_of_case for name, value in row.items()}
        checks += _Walk(module, case, every_call=every_call).block(node.body, ())
    return checks


def _parametrisers(marks: list[ast.expr]) -> list[ast.Call]:
    names = ("parametrize", "expand", "parameterized", "given", "example", "data")
    return [mark for mark in marks if isinstance(mark, ast.Call) and last_name(mark) in names]


def _cases(mark: ast.Call, module: Module) -> list[Values]:
    match mark.args:
        case [ast.Constant(str(joined)), table, *_]:
            names = joined.replace(",", " ").split()
        case [ast.Tuple(listed) | ast.List(listed), table, *_]:
            names = [str(getattr(name, "value", "")) for name in listed]
        case _:
            return []
    return _bind(names, table, module)


def _bind(names: list[str], table: ast.expr, module: Module) -> list[Values]:
    cases = []
    for row in module.rows(table) or ():
        if isinstance(row, ast.Call) and last_name(row) == "param":
            values = row.args
        else:
            values = [row] if len(names) == 1 else module.rows(row) or []
        if len(values) != len(names):
            return []
        cases.append(dict(zip(names, values, strict=True)))
    return cases


def _is_data(node: ast.expr) -> bool:
    if isinstance(node, ast.UnaryOp):
        return _is_data(node.operand)
    return isinstance(node, ast.Constant | ast.List | ast.Tuple | ast.Set | ast.Dict)


class _Substitution(ast.NodeTransformer):
    def __init__(self, values: Values) -> None:
        self._values = values

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return self._values.get(node.id, node)


def _with(values: Values, node: ast.expr) -> ast.expr:
    is_affected = values and any(isinstance(inner, ast.Name) and inner.id in values for inner in ast.walk(node))
    return _Substitution(values).visit(deepcopy(node)) if is_affected else node


class _Walk:
    """Goes through one case of a function, and keeps track of what its variables hold."""

    def __init__(self, module: Module, case: Values, *, every_call: bool = False, repeats: int = 1) -> None:
        self._module, self._case, self._every_call, self._repeats = module, dict(case), every_call, repeats
        self._variables: Values = {}

    def block(self, body: list[ast.stmt], guards: Guards) -> Iterator[Check]:
        for statement in body:
            yield from self._statement(statement, guards)

    def _statement(self, node: ast.stmt, guards: Guards) -> Iterator[Check]:
        match node:
            case ast.Assert(test):  # without its keyword, the same expression checks nothing
                check = self._check(self._module.text(node), [test], guards)
                yield check._replace(form=f"{check.form} holds", resolved=f"{check.resolved} holds")
            case ast.Expr(test) | ast.Raise(ast.expr() as test) if self._counts(node):
                yield self._check(self._module.text(node), [test], guards)
            case ast.Assign(targets=[ast.Name(name)], value=value):
                if self._every_call and isinstance(value, ast.Call):
                    yield self._check(self._module.text(node), [value], guards)
                self._assign(name, value)
            case ast.If(test, body, otherwise) | ast.While(test, body, otherwise):
                condition = ast.unparse(_with(self._case, test))
                yield from self.block(body, (*guards, f"if {condition}"))
                yield from self.block(otherwise, (*guards, f"unless {condition}"))
            case ast.For() | ast.AsyncFor():
                yield from self._loop(node, guards)
            case ast.With() | ast.AsyncWith():
                yield from self._with_block(node, guards)
            case ast.Try() | ast.TryStar():
                yield from self.block([*node.body, *node.orelse, *node.finalbody], guards)
                for handler in node.handlers:
                    yield from self.block(handler.body, (*guards, "except"))
            case ast.Match():
                for branch in node.cases:
                    yield from self.block(branch.body, (*guards, f"case {ast.unparse(branch.pattern)}"))
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                yield from _Walk(self._module, self._case, repeats=self._repeats).block(node.body, (*guards, "def"))
            case _:
                self._forget(node)

    def _counts(self, node: ast.stmt) -> bool:
        if not isinstance(node, ast.Expr):
            return is_check(node)
        value = node.value.value if isinstance(node.value, ast.Await) else node.value
        if isinstance(value, ast.Constant):
            return not is_prose(node)
        return self._every_call or is_check(node) or last_name(value) in self._module.checking_helpers

    def _loop(self, node: ast.For | ast.AsyncFor, guards: Guards) -> Iterator[Check]:
        names = [ast.unparse(target) for target in getattr(node.target, "elts", [node.target])]
        cases = _bind(names, self._resolved(node.iter), self._module)
        self._forget(node.target)
        if not cases or self._repeats * len(cases) > MAX_CASES:
            over = ast.unparse(_with(self._case, node.iter))
            yield from self.block(node.body, (*guards, f"for each of {over}"))
        else:
            for case in cases:
                repeats = self._repeats * len(cases)
                walk = _Walk(self._module, self._case | case, every_call=self._every_call, repeats=repeats)
                walk._variables = dict(self._variables)
                yield from walk.block(node.body, guards)
        yield from self.block(node.orelse, guards)

    def _with_block(self, node: ast.With | ast.AsyncWith, guards: Guards) -> Iterator[Check]:
        last = node.body[-1]
        tried = [last.value] if isinstance(last, ast.Expr | ast.Assign) else []
        for item in node.items:
            if is_check(item):
                yield self._check(self._module.text(node), [item.context_expr, *tried], guards)
            if "raises" in last_name(item.context_expr).lower():  # it would catch an assertion's failure too
                guards = (*guards, "raises")
            self._forget(item)
        yield from self.block(node.body, guards)

    def _check(self, text: str, expressions: list[ast.expr], guards: Guards) -> Check:
        # In `expected = 3; assert total == expected`, the 3 is part of the assertion.
        operands = {last_name(inner) for node in expressions for inner in ast.iter_child_nodes(node)}
        expected = {name: value for name, value in self._variables.items() if name in operands and _is_data(value)}
        form = ": ".join(ast.unparse(_with(self._case | expected, node)) for node in expressions)
        if shown := [f"{name} = {ast.unparse(value)}" for name, value in (self._case | expected).items()]:
            text += f"\n# with {', '.join(shown)}"
        return Check(text, form, ": ".join(ast.unparse(self._resolved(node)) for node in expressions), guards)

    def _resolved(self, node: ast.expr) -> ast.expr:
        return _with(self._module.constants | self._case | self._variables, node)

    def _assign(self, name: str, value: ast.expr) -> None:
        resolved = self._resolved(value)
        self._case.pop(name, None)
        self._variables.pop(name, None)
        if _is_data(value):
            self._variables[name] = _with(self._case, value)
        elif sum(1 for _ in ast.walk(resolved)) <= MAX_VALUE_NODES:
            self._variables[name] = resolved

    def _forget(self, node: ast.AST) -> None:
        for inner in ast.walk(node):
            if isinstance(inner, ast.Name) and isinstance(inner.ctx, ast.Store):
                self._variables.pop(inner.id, None)
                self._case.pop(inner.id, None)
