"""Finds each case's partner on the other side, so that none slips away."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from tracker.compare.renames import Rename, aliases_of, find_renames
from tracker.compare.script_edits import ScriptSource, edits_its_kernel
from tracker.compare.sequential import CasePair, CaseSide
from tracker.model.work import Case, Listing
from tracker.names.aliases import aliased
from tracker.names.case_names import benchmark_of
from tracker.project.revision import Revision
from tracker.units import counted

_TROUBLE = re.compile(r"error|exception|fail|skip|unsupported|cannot", re.IGNORECASE)
_LOG_LINES, _LOG_LENGTH = 3, 400


@dataclass
class Pairing:
    """For one target."""

    base: Revision
    head: Revision
    before: Listing
    after: Listing
    pairs: list[CasePair] = field(default_factory=list)
    renamed: dict[str, str] = field(default_factory=dict)  # as `aliases`, for cases that the library renamed
    renames: list[Rename] = field(default_factory=list)  # those that a pull request makes
    lost: dict[str, str] = field(default_factory=dict)  # why each of these cases has no verdict
    notes: list[str] = field(default_factory=list)

    def pair_up(self, aliases: Mapping[str, str], *, in_pull_request: bool = False) -> None:
        heads = {case.name: case for case in self.after.cases}
        bases = {case.name: case for case in self.before.cases}
        for file in self._scripts(edited=False):
            self._find_renamed(file)
        for name in list(bases):
            renamed = aliased(name, aliases)
            renamed = renamed if renamed in heads else self.renamed.get(name, name)
            if name not in heads and renamed in heads and renamed not in bases:
                bases[renamed] = bases.pop(name)
        if in_pull_request:
            self._follow_renames(bases, heads, aliases)
        gone = [case for name, case in bases.items() if name not in heads]
        for problem in self.after.problems:
            # A suite that does not import must not go unseen because nobody knows what cases it has.
            if not any(Listing(problems=[problem]).problem_of(case) for case in gone):
                heads[problem.case] = Case(problem.case, problem.suite)
        for name in heads | bases:
            case = heads.get(name) or bases[name]
            old = bases.get(name) or (case if self.before.problem_of(case) else None)
            new = heads.get(name) or (case if self.after.problem_of(case) else None)
            base_side = CaseSide(self.base, old) if old else None
            head_side = CaseSide(self.head, new) if new else None
            self.pairs.append(CasePair(base_side, head_side))
        self._note_vanished()
        for file, script in self.after.scripts.items():
            if script.problem and script.problem.outcome.is_failure and script.log and not script.cases:
                self.notes.append(f"{file} gave no case. {_last_words(script.log)}")

    def _follow_renames(
        self, bases: dict[str, Case], heads: Mapping[str, Case], aliases: Mapping[str, str]
    ) -> None:
        """A case whose file is broken on the other side has neither gone nor come."""
        before = {name: case.suite for name, case in bases.items() if not self.after.problem_of(case)}
        after = {name: case.suite for name, case in heads.items() if not self.before.problem_of(case)}
        for rename in find_renames(before, after, aliases, self.head.config.aliases):
            if rename.old not in heads and rename.new not in bases:
                bases[rename.new] = bases.pop(rename.old)
                self.renames.append(rename)
        self.renamed |= aliases_of(self.renames, aliases)

    def _scripts(self, *, edited: bool) -> list[str]:
        before, after = self.before.scripts, self.after.scripts
        shared = [file for file in after if file in before]
        return [file for file in shared if (before[file].digest != after[file].digest) == edited]

    def _find_renamed(self, file: str) -> None:
        """A name may hold a library's setting. Its case is then where it was, on the same inputs."""
        before, after = self.before.scripts[file].cases, self.after.scripts[file].cases
        shared = {case.name for case in before} & {case.name for case in after}
        if len(before) != len(after):
            return
        for old, new in zip(before, after, strict=True):
            assert old.call and new.call
            is_alike = benchmark_of(old.name) == benchmark_of(new.name) and old.call.inputs == new.call.inputs
            if is_alike and old.call.inputs and shared.isdisjoint((old.name, new.name)):
                self.renamed[old.name] = new.name

    def _note_vanished(self) -> None:
        unchanged = set(self._scripts(edited=False))
        for pair in self.pairs:
            if not pair.head and pair.case.file in unchanged and _works(pair.case):
                output = _last_words(self.after.scripts[pair.case.file].log)
                self.lost[pair.case.name] = (
                    f"{pair.case.file} is unchanged, but no longer reaches this case. {output}".strip()
                )

    def use_one_version(self, chosen: Sequence[CasePair], list_cases: Callable[[Revision], Listing]) -> None:
        """Gives both sides of an edited script's cases the head's version of it, or else the base's."""
        edited = {file: self._edited_pairs(file, chosen) for file in self._scripts(edited=True)}
        descriptions = {id(pair): _inputs_change(pair) for pairs in edited.values() for pair in pairs}
        left = edited
        for lender in ("head", "base"):
            if not (left := {file: pairs for file, pairs in left.items() if pairs}):
                return
            borrower = self._borrower(lender, left)
            working = {
                case.name: case for case in list_cases(borrower).cases if case.call and case.call.works
            }
            for file, pairs in left.items():
                done = [pair for pair in pairs if _borrow(pair, lender, borrower, working)]
                left[file] = [pair for pair in pairs if not any(pair is other for other in done)]
                if done:
                    inputs = next(filter(None, (descriptions[id(pair)] for pair in done)), "")
                    self.notes.append(
                        f"The benchmark changed: {file}{inputs}. "
                        f"Both sides ran the {lender}'s version of it, in {counted(len(done), 'case')}."
                    )
        for file, pairs in left.items():
            for pair in pairs:
                if pair.base and _works(pair.base.case):
                    reason = f"the benchmark changed, and neither version of {file} runs it on both sides"
                    self.lost[pair.case.name] = reason

    def _edited_pairs(self, file: str, chosen: Sequence[CasePair]) -> list[CasePair]:
        """Those that one version can judge. A case that fails at the head is left to its failure."""
        old_script, new_script = self.before.scripts[file], self.after.scripts[file]
        before, after = ScriptSource(old_script.texts, file), ScriptSource(new_script.texts, file)
        new_names = {case.name for case in new_script.cases}
        gone = [case for case in old_script.cases if case.name not in new_names]
        found, own_kernels = [], 0
        for pair in chosen:
            if not (pair.head and pair.case.file == file and _works(pair.case)):
                continue
            # A case that came while another went may be that one, with other values.
            old = pair.base.case if pair.base else next(iter(gone), None)
            if not (old and old.call):
                continue
            if not edits_its_kernel(before, old, after, pair.case):
                found.append(pair)
            elif pair.base:
                own_kernels += 1
        if own_kernels:
            self.notes.append(
                f"{file} holds code that its calls may run, and that changed. "
                f"Each side ran its own version, in {counted(own_kernels, 'case')}."
            )
        return found

    def _borrower(self, lender: str, files: Mapping[str, Sequence[CasePair]]) -> Revision:
        """The other side, with the lender's versions of these scripts."""
        giver, listing, taker = (self.head, self.after, self.base)
        if lender == "base":
            giver, listing, taker = (self.base, self.before, self.head)
        texts = {path: text for file in files for path, text in listing.scripts[file].texts.items()}
        pairs = [pair for of_file in files.values() for pair in of_file]
        names = [side.case.name for pair in pairs for side in pair.sides]
        config = replace(taker.config, scripts=giver.config.scripts)
        return taker.borrowing(texts, config, patterns=sorted(set(map(_script_pattern, names))))


def _script_pattern(case: str) -> str:
    """A pattern that spares the other scripts."""
    return benchmark_of(case) + "[" * ("[" in case)


def _works(case: Case) -> bool:
    return bool(case.call and case.call.works)


def _borrow(pair: CasePair, lender: str, borrower: Revision, working: Mapping[str, Case]) -> bool:
    lent = pair.head if lender == "head" else pair.base
    if not (lent and _works(lent.case) and lent.case.name in working):
        return False
    borrowed = CaseSide(borrower, working[lent.case.name])
    pair.base, pair.head = (borrowed, lent) if lender == "head" else (lent, borrowed)
    return True


def _inputs_change(pair: CasePair) -> str:
    before, after = (
        side.case.call.inputs if side and side.case.call else "" for side in (pair.base, pair.head)
    )
    return f" (inputs {before} → {after})" if before and after and before != after else ""


def _last_words(log: str) -> str:
    lines = [line.strip() for line in log.splitlines() if line.strip()]
    telling = list(filter(_TROUBLE.search, lines)) or lines
    return f"Its output says: {' | '.join(telling[-_LOG_LINES:])[-_LOG_LENGTH:]}" if lines else ""
