"""The test files that a change touches, and the tree that has its code with the base's tests."""

import re
from contextlib import suppress
from functools import cache
from pathlib import PurePosixPath

from django.utils.functional import cached_property

from verification.gates.selection import matching
from verification.protection import names
from verification.protection.edits import lines, rust
from verification.protection.edits.comparing import Comparison, outline_of
from verification.protection.edits.outline import Unreadable
from worktrees.git import raw_diff, trees
from worktrees.git.history import MAX_FILE_BYTES
from worktrees.repositories.clones import Clone

IMPORT = r"^\s*(?:import|from|use|mod|pub mod|#include|export|\}} from|.*\brequire\b|.*\bimport\()[^\n#]*\b{}\b"
MAX_IMPORTERS = 50


class TouchedTests:
    def __init__(self, clone: Clone, fork: str, commit: str) -> None:
        self.clone, self.fork, self.commit = clone, fork, commit
        self._read, self._outline_of = cache(clone.read), cache(outline_of)  # `_is_source` asks before `comparison`
        self.statuses = {change.path: change.status for change in clone.changes(fork, commit)}
        self.unclear: list[str] = []  # files whose tests cannot be told from their code, or read whole
        self._rust: dict[str, tuple[rust.Halves, rust.Halves]] = {}
        # Empty ones count too: without its __init__.py, unittest passes a folder by.
        named = matching(names.TEST_FILES, self.statuses)
        named -= matching([*names.CI.split(), *names.LINTERS.split()], named)  # such as workflows/tests.yml
        self._whole = sorted(path for path in named if not self._is_source(path))
        for path in self.statuses:
            if path.endswith(".rs") and path not in self._whole:
                self._split_rust(path)
        self.paths = sorted([*self._whole, *self._rust])

    @property
    def edited(self) -> list[str]:
        """Those that held tests, or what tests use, on the base."""
        return [path for path in self.paths if self._has_tests(self.fork, path)]

    @cached_property
    def comparison(self) -> Comparison:
        before, after = (
            {path: self._tests_in(side, path) for path in self.paths if self._has_tests(side, path)}
            for side in (self.fork, self.commit)
        )
        self.unclear += [path for path in before if MAX_FILE_BYTES in (len(before[path]), len(after.get(path, b"")))]
        return Comparison(before, after, self._outline_of)

    def commit_with_old_tests(self) -> str:
        """The change, with every test file as the base has it, and without the new ones."""
        on_base = {entry.path: entry for entry in raw_diff.between(self.clone.git, self.commit, self.fork)}
        gone = [trees.removal(path, self.commit) for path in self._whole if self.statuses[path] == "A"]
        back = [
            f"{on_base[path].mode} {on_base[path].blob}\t{path}" for path in self._whole if self.statuses[path] != "A"
        ]
        for path, (old, new) in self._rust.items():
            if self.statuses[path] != "D":
                content = f"{new.code}\n{old.tests}".encode()
                back.append(f"100644 {self.clone.git.text('hash-object', '-w', '--stdin', stdin=content)}\t{path}")
        tree = trees.edited(self.clone.git, self.commit, [*gone, *back])
        return self.clone.commit_tree(tree, [self.commit], "Put back the tests of the base")

    def _has_tests(self, side: str, path: str) -> bool:
        if path in self._rust:
            return bool(self._rust[path][side != self.fork].tests)
        return self.statuses[path] != ("A" if side == self.fork else "D")

    def _tests_in(self, side: str, path: str) -> bytes:
        if path in self._rust:
            return self._rust[path][side != self.fork].tests.encode()
        # A new file matters only as the place to which a test or a file has moved.
        is_needed = self.statuses[path] != "A" or lines.is_code(path) or "D" in self.statuses.values()
        return (self._read(side, path) or b"") if is_needed else b""

    def _split_rust(self, path: str) -> None:
        before, after = (self.clone.read(side, path) or b"" for side in (self.fork, self.commit))
        if MAX_FILE_BYTES in (len(before), len(after)):
            self.unclear.append(path)
        elif rust.from_first_test(before) != rust.from_first_test(after):
            with suppress(Unreadable, UnicodeDecodeError):
                old, new = rust.split(before.decode()), rust.split(after.decode())
                if old.tests != new.tests:
                    self._rust[path] = old, new
                if old.nested in ("", new.nested):
                    return
            self.unclear.append(path)

    def _is_source(self, path: str) -> bool:
        """Whether it only has a test's name, as `abTest.js` does: it holds no test, and the project's code uses it."""
        if not lines.is_code(path):
            return False
        file, is_new = PurePosixPath(path), self.statuses[path] == "A"
        side = self.commit if is_new else self.fork
        if not matching(names.TEST_FOLDERS, [path]):
            spellings = [file.stem]
        elif is_new or len(file.parts) < 3:
            return False
        else:  # a package's own `test` folder, such as django/test
            spellings = [joint.join([file.parent.name, file.stem]) for joint in "./"]
        if "/src/main/" in f"/{path}":
            return True
        outline = self._outline_of(path, self._read(side, path) or b"")
        if not outline or outline.tests or path.endswith(".rs"):
            return False
        mentions = self.clone.holding(side, "\n".join(spellings))
        others = set(mentions) - matching([*names.TEST_FILES, *names.RUNNERS.split()], mentions)
        imports = re.compile(IMPORT.format(f"(?:{'|'.join(map(re.escape, spellings))})"), re.MULTILINE)
        texts = (self.clone.read(side, other) or b"" for other in sorted(filter(lines.is_code, others))[:MAX_IMPORTERS])
        return any(imports.search(text.decode(errors="replace")) for text in texts)
