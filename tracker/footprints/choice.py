"""Chooses the cases that a change cannot touch."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from tracker.footprints.known import NearFootprints
from tracker.footprints.table import LISTING, FootprintTable
from tracker.footprints.taken import table_of_script
from tracker.model.work import EarlyEnd, Listing, Spared
from tracker.names.patterns import matches
from tracker.project.revision import Revision


@dataclass
class Choice:
    """For one target. As it is made, with no arguments, it spares nothing."""

    untouched: dict[str, str] = field(default_factory=dict)  # each such case's file
    skipped: set[str] = field(default_factory=set)  # those of them that their benchmark skips on the target
    spared: Spared = field(default_factory=Spared)
    through: set[str] = field(default_factory=set)  # the paths that can touch the others
    touched: set[str] = field(default_factory=set)  # those others, less the ones that have no footprint
    known: int = 0  # how many cases were asked for, as far as is known
    spares_everything: bool = False
    may_skip: bool = False  # the sides have one setting
    unasked_files: set[str] = field(default_factory=set)  # the spared ones with no case that was asked for

    @property
    def untouched_cases(self) -> list[str]:
        """Those that would have been measured."""
        return [case for case in self.untouched if case not in self.skipped]

    def sparing_no_case(self) -> "Choice":
        return Choice(spared=Spared(self.unasked_files))


def choose(
    near: NearFootprints, head: Revision, *, quick: bool = False, puts_off_doubts: bool = False
) -> Choice:
    """From the revision of `near` to `head`.

    With `puts_off_doubts`, a later commit will run the cases that are only in doubt. See `Diff.touched`.
    """
    choice = Choice()
    if near.footprints.setting(head, near.target).digest != near.setting.digest:
        return choice
    choice.may_skip = True
    diff = near.diff_to(head)
    for file, stored in near.tables.items():
        table = stored.table
        asked = [
            case.name
            for case in table.cases
            if matches(case.name, head.patterns) and (case.quick or not quick)
        ]
        wanted = table.named(asked) | LISTING
        usable = table.known | table.stale if puts_off_doubts else table.known
        safe = wanted & usable & ~table.named(near.never_skipped)
        held = safe & ~LISTING if puts_off_doubts else safe  # a new case can wait too
        touches = diff.touched(table, held, near.entries, with_doubts=not puts_off_doubts)
        for path, members in touches.items():
            safe &= ~members
            choice.through.update([path] if members != LISTING else [])
            choice.touched.update(case.name for case in table.members(members))
        if not puts_off_doubts:
            safe = near.holding(file, safe)
        choice.known += len(asked)
        _note_safe(choice, file, table, safe, is_whole=safe == wanted)
        if safe == wanted == LISTING:
            choice.unasked_files.add(file)
    if puts_off_doubts:
        choice.spared.files |= near.never_finished
    is_listed = near.files is not None and not diff.changes_the_files_to_list and not head.config.commands
    choice.spares_everything = is_listed and choice.spared.files.issuperset(near.files or ())
    return choice


def early_ends(near: NearFootprints, patterns: Sequence[str]) -> dict[str, EarlyEnd]:
    """By script, where its cases at the revision of `near` are known. Its failure is named as its file."""
    ends = {}
    for file, stored in near.tables.items():
        cases = stored.table.cases
        asked = [place for place, case in enumerate(cases) if case.locator and matches(case.name, patterns)]
        count = len(cases) if matches(file, patterns) or not asked else asked[-1] + 1
        if count < len(cases) and near.holding(file, LISTING):
            ends[file] = EarlyEnd(cases[count].locator, [case.name for case in cases[:count]])
    return ends


def _note_safe(choice: Choice, file: str, table: FootprintTable, safe: int, *, is_whole: bool) -> None:
    cases = table.members(safe)
    choice.untouched.update((case.name, file) for case in cases)
    choice.skipped.update(case.name for case in table.members(safe & table.skipped))
    if is_whole:
        choice.spared.files.add(file)
    else:
        choice.spared.calls[file] = frozenset(case.locator for case in cases if case.locator)


def reconsider(
    choice: Choice,
    near: NearFootprints,
    head: Revision,
    listings: list[Listing],
    *,
    puts_off_doubts: bool = False,
) -> None:
    """Once the files that had to be listed have been, on one side or on both.

    A script that ran has made all its calls. Those that its new footprints or their results put in doubt are
    measured after all.
    """
    if not choice.untouched:
        return
    cleared = cleared_by_their_run(near, head, listings, with_doubts=not puts_off_doubts)
    cleared |= set.intersection(*map(_suites_cases, listings))
    for name, file in list(choice.untouched.items()):
        if file not in choice.spared.files and name not in cleared:
            del choice.untouched[name]
            choice.touched.add(name)


def _suites_cases(listing: Listing) -> set[str]:
    return {case.name for case in listing.cases if not (case.call or listing.problem_of(case))}


def cleared_by_their_run(
    near: NearFootprints, head: Revision, listings: list[Listing], *, with_doubts: bool = True
) -> set[str]:
    """Scripts' cases with untouched new footprints, and the same inputs, outputs and code on each side."""
    diff, sides = near.diff_to(head), []
    for listing in listings:
        seen = set()
        for script in listing.scripts.values():
            if table := table_of_script(script):
                read = near.entries | table.users.keys()
                safe = diff.untouched(table, table.known, read, with_doubts=with_doubts)
                names = {case.name for case in table.members(safe)}
                seen |= {
                    (case.name, case.call.seen) for case in script.cases if case.call and case.name in names
                }
        sides.append(seen)
    return {name for name, _ in set.intersection(*sides)} - near.never_skipped
