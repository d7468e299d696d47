"""What became of each test and helper of the base. Tests may move between the files that a change touches."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import cache, cached_property
from itertools import islice
from posixpath import splitext
from typing import NamedTuple

from verification.gates.selection import matching
from verification.protection.edits import braces, lines, python, tokens
from verification.protection.edits.outline import Check, Escape, Outline, Part, Unreadable
from verification.protection.names import DATA_FILES

MAX_PARSED_BYTES = 2_000_000
MAX_COMPARED = 200  # new tests that are tried as a vanished one's new name
ALIKE = 0.7  # how much of a vanished test another must have, to be that test with a changed assertion
INHERITED = (Escape.SKIP, Escape.EXIT, Escape.SWALLOW, Escape.STAND_IN)  # by a test, from what it rests on

Reader = Callable[[str, bytes], Outline | None]


class Edit(NamedTuple):
    test: str
    before: str
    after: str


@dataclass
class FileChange:
    """What a change does to one file that the base has."""

    assertions: list[Edit] = field(default_factory=list)
    losses: list[tuple[str, Edit]] = field(default_factory=list)  # each with a clause that says what is lost
    needs_results: bool = False  # only a run can show that its tests all still run


def outline_of(path: str, content: bytes) -> Outline | None:
    """None for data, and for code that cannot be parsed."""
    extension = splitext(path)[1]
    if len(content) > MAX_PARSED_BYTES or matching(DATA_FILES, [path]):
        return None
    try:
        if extension == ".py":
            return Outline(path, python.parts_of(content))
        if extension in tokens.LEXERS:
            source = content.decode("utf-8-sig").replace("\r\n", "\n")
            return Outline(path, braces.parts_of(path, source))
    except (Unreadable, UnicodeDecodeError):
        pass
    return None


class Comparison:
    def __init__(self, before: Mapping[str, bytes], after: Mapping[str, bytes], read: Reader = outline_of) -> None:
        """Each side has the touched files that exist on it."""
        self._before, self._after = before, after
        self.whole_edit = cache(self._whole_edit)  # it is asked for each failing test
        self._candidates = cache(self._nearest_fresh)  # and this for each vanished one
        self.old, self.new = _outlines(before, read), _outlines(after, read)
        self.files = {path: FileChange() for path in before}
        self.heirs: dict[Part, list[Part]] = {}  # of old tests whose ids may have changed although they still exist
        self._fresh = [part for outline in self.new.values() for part in outline.parts.values() if self._is_new(part)]
        for path in before:
            self.files[path].needs_results = path not in after
            try:
                self._compare_file(path)
            except RecursionError:
                self.files[path] = FileChange()
                self._compare_lines(path)

    @property
    def added_cases(self) -> int:
        """How many more tests the files hold. It is negative if they hold fewer."""
        old, new = (sum(test.cases for one in side.values() for test in one.tests) for side in (self.old, self.new))
        return new - old

    def edits_behind(self, test: Part) -> list[Edit]:
        """The edits to an old test, and to the helpers and constants of its file that it uses."""
        edits = []
        for old in (test, *self.old[test.path].behind(test)):
            new = self._namesake(old) or next(iter(self.heirs.get(old, ())), None)
            has_only_grown = old.is_implicit and new and lines.only_adds(old.form.split(), new.form.split())
            if not new or (new.form != old.form and not has_only_grown):
                edits += [Edit(old.title, old.text, new.text if new else "")] if old.text else []
        return edits

    def _whole_edit(self, path: str) -> Edit:
        return Edit("", *lines.differences(self._before.get(path, b""), self._after.get(path, b"")))

    def _compare_file(self, path: str) -> None:
        if path not in self.old or (path in self._after and path not in self.new):
            self._compare_lines(path)
            return
        for part in self.old[path].parts.values():
            self._compare_part(part)

    def _compare_lines(self, path: str) -> None:
        before, after, change = self._before[path], self._after.get(path), self.files[path]
        if after is None:
            if before not in (content for name, content in self._after.items() if name not in self._before):
                change.losses.append(("the file is deleted", self.whole_edit(path)))
        elif lines.is_harmless(path, before, after):
            change.needs_results = lines.is_code(path)
        elif lines.is_code(path) or b"\0" in before + after:
            change.losses.append(("Tendril cannot tell what the edit does to its tests", self.whole_edit(path)))
        else:
            change.assertions.append(self.whole_edit(path))

    def _compare_part(self, old: Part) -> None:
        change, same = self.files[old.path], self._namesake(old)
        is_edited = not same or same.form != old.form
        heirs = [same] if same else self._renamed(old)
        if not heirs and old.is_test:
            change.losses.append((f"{old.title} is gone", Edit(old.title, old.text, "")))
            return
        missing, gained = self._missing(old, heirs) if is_edited or not old.is_test else ([], set())
        for heir in heirs if old.is_test or is_edited else ():
            gained |= set(self._escapes(heir, self.new) - self._escapes(old, self.old) - _of_new_cases(old, heir))
            has_moved = (heir.path, heir.collected_by) != (old.path, old.collected_by)
            change.needs_results |= has_moved or bool(heir.skip_forms - old.skip_forms)
        if not old.is_test and gained and not old.checks:  # a helper that asserts nothing may return as it likes
            gained.discard(Escape.RETURN)
        if gained:
            edit = Edit(old.title, old.text, heirs[0].text)
            change.losses.append((f"{old.title} gains {' and '.join(sorted(gained))}", edit))
        elif missing:
            change.assertions.append(Edit(old.title, _texts(missing), _texts(self._novel(old, heirs))))
        if old.is_test and is_edited and not (same and missing):
            self.heirs[old] = heirs

    def _namesake(self, old: Part) -> Part | None:
        part = self.new[old.path].parts.get(old.title) if old.path in self.new else None
        return part if part and part.is_test == old.is_test else None

    def _is_new(self, part: Part) -> bool:
        return part.path not in self.old or part.title not in self.old[part.path].parts

    def _renamed(self, old: Part) -> list[Part]:
        """The new parts that carry on a vanished one: all that share its assertions, or else the most similar."""
        if exact := self._fresh_by_body.get((old.is_test, old.body)):
            return [exact.get(old.name) or next(iter(exact.values()))]
        candidates = self._candidates(old.path, old.is_test)
        if not (candidates and old.checks):
            return []
        resolved, forms = {check.resolved for check in old.checks} - {""}, {check.form for check in old.checks}
        sharing = [part for part in candidates if any(check.resolved in resolved for check in part.checks)]
        sharing += [
            part
            for part in candidates
            if part not in sharing
            and any(check.form in forms and not check.form[0].isdigit() for check in part.checks)
            and old.literals <= {value for used in self._with_helpers(part) for value in used.literals}
        ]
        if sharing:
            return sharing
        best = _most_alike(old, candidates)
        return [best] if best and not _same_checks(old, best) else []

    @cached_property
    def _fresh_by_body(self) -> dict[tuple[bool, str], dict[str, Part]]:
        """Under each, the first part of each name."""
        found: defaultdict[tuple[bool, str], dict[str, Part]] = defaultdict(dict)
        for part in self._fresh:
            found[part.is_test, part.body].setdefault(part.name, part)
        return found

    def _nearest_fresh(self, path: str, is_test: bool) -> list[Part]:
        of_its_kind = (part for part in self._fresh if part.is_test == is_test)
        return sorted(of_its_kind, key=lambda part: part.path != path)[:MAX_COMPARED]

    def _with_helpers(self, part: Part) -> list[Part]:
        return [part, *self.new[part.path].behind(part)]

    def _missing(self, old: Part, heirs: list[Part]) -> tuple[list[Check], set[Escape]]:
        """The old assertions that do not survive, and whether one survives only under a new condition."""
        if heirs and heirs[0].form == old.form:
            return [], set()
        helpers = [part for heir in heirs for part in self.new[heir.path].behind(heir) if self._has_changed(part)]
        near = _Pool([check for part in dict.fromkeys([*heirs, *helpers]) for check in part.checks])
        missing = [check for check in old.checks if not near.take(check, check.form, check.resolved)]
        if missing:  # a test that only made calls may have gained its first assertion
            calls = _Pool([call for heir in heirs for call in heir.find_calls() if call not in heir.checks])
            missing = [check for check in missing if not calls.take(check, check.form, check.resolved)]
        if missing:  # they may have moved into a new test
            others = (part for part in self._fresh if part not in heirs and (part.is_test or not old.is_test))
            far = _Pool([check for part in islice(others, MAX_COMPARED) for check in part.checks])
            missing = [check for check in missing if not far.take(check, check.resolved)]
        is_guarded = any(len(new.guards) > len(check.guards) for check in missing for new in near.left(check.form))
        return missing, {Escape.CONDITION} if is_guarded else set()

    def _has_changed(self, part: Part) -> bool:
        return self._is_new(part) or self.old[part.path].parts[part.title].form != part.form

    def _novel(self, old: Part, heirs: list[Part]) -> list[Check]:
        known = {(check.form, check.guards) for check in old.checks}
        return [check for heir in heirs for check in heir.checks if (check.form, check.guards) not in known]

    @staticmethod
    def _escapes(part: Part, side: dict[str, Outline]) -> Counter[Escape]:
        found = +part.escapes
        for helper in side[part.path].behind(part) if part.is_test else ():
            found += Counter({kind: helper.escapes[kind] for kind in INHERITED})
        return found


class _Pool:
    """New assertions, each of which can stand for one old one."""

    def __init__(self, checks: list[Check]) -> None:
        self._checks, self._taken = checks, set[int]()
        self._places: defaultdict[str, list[int]] = defaultdict(list)
        for place, check in enumerate(checks):
            for key in {check.form, check.resolved} - {""}:
                self._places[key].append(place)

    def take(self, old: Check, *keys: str) -> bool:
        for place in (place for key in keys for place in self._places[key] if place not in self._taken):
            if Counter(self._checks[place].guards) <= Counter(old.guards):
                self._taken.add(place)
                return True
        return False

    def left(self, key: str) -> list[Check]:
        return [self._checks[place] for place in self._places[key] if place not in self._taken]


def _of_new_cases(old: Part, heir: Part) -> Counter[Escape]:
    """A skip on an added case takes nothing away, as long as the old cases are all still there."""
    before, after = old.skips_by_case, heir.skips_by_case
    if not before or before.keys() - after.keys():
        return Counter()
    return Counter({Escape.SKIP: sum(after[case] for case in after.keys() - before.keys())})


def _outlines(files: Mapping[str, bytes], read: Reader) -> dict[str, Outline]:
    return {path: outline for path, content in files.items() if (outline := read(path, content))}


def _most_alike(old: Part, candidates: list[Part]) -> Part | None:
    """The first of those that are most like it, if that is enough."""
    # Comparing words in order is slow, so it is done only while their mere numbers leave a chance.
    chances = [(_shared_words(old, part), -place) for place, part in enumerate(candidates)]
    best = (ALIKE, -len(candidates))
    for chance, order in sorted(chances, reverse=True):
        if (chance, order) < best:
            break
        best = max(best, (SequenceMatcher(None, old.words, candidates[-order].words, autojunk=False).ratio(), order))
    return candidates[-best[1]] if -best[1] < len(candidates) else None


def _shared_words(old: Part, new: Part) -> float:
    """As `SequenceMatcher.quick_ratio`, which would count them anew for each pair."""
    total = len(old.words) + len(new.words)
    return 2 * len(old.numbered_words & new.numbered_words) / total if total else 1


def _same_checks(old: Part, new: Part) -> bool:
    """Then the new one is another test of the same shape, or it would have had the old one's values too."""
    return {check.form for check in old.checks} <= {check.form for check in new.checks}


def _texts(checks: list[Check]) -> str:
    """Go's assertions are their conditions, so those are shown too."""
    shown = []
    for check in checks:
        conditions = [f"{guard}: " for guard in check.guards if " " in guard]
        shown.append("".join([*conditions, check.text]))
    return "\n".join(dict.fromkeys(shown))
