"""Leaves out of a comparison the cases that its change cannot touch."""

import functools
import logging
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from tracker.compare.samples import same_code
from tracker.compare.sequential import CasePair
from tracker.errors import TrackerError
from tracker.footprints.choice import Choice, choose, cleared_by_their_run, early_ends, reconsider
from tracker.footprints.known import Footprints, NearFootprints
from tracker.measure.listing import check_settings, check_targets, local_target
from tracker.measure.session import Session
from tracker.model.comparison import FEW_CASES, Comparison, Difference, Gap, untouched_case
from tracker.model.records import CasesSpared, CasesUntouched
from tracker.model.work import Listing
from tracker.project.revision import Revision

_log = logging.getLogger(__name__)
_MOST_NOISE = 0.1  # two processes of one short call have been seen to differ by 7%


class Skipping:
    def __init__(
        self, footprints: Footprints, base: Revision, head: Revision, *, quick: bool, is_on: bool
    ) -> None:
        self._footprints, self._base, self._head, self._quick = footprints, base, head, quick
        # Whoever compares a commit with itself wants to see the noise.
        is_one_commit = not head.is_working_tree and base.commit == head.commit
        self._is_on = (
            is_on and not is_one_commit and footprints.can_serve(base) and footprints.can_serve(head)
        )
        self._near: dict[str, NearFootprints] = {}
        self._listings: dict[str, list[Listing]] = {}
        self._cleared = functools.cache(self._find_cleared)
        self.choices: dict[str, Choice] = {}  # by target

    def spares_everything(self, asked: Sequence[str] | None) -> bool:
        """It asks no node."""
        if not self._is_on:
            return False
        check_settings(self._head)
        project = self._footprints.project
        targets = [local_target()] if self._footprints.is_local else list(project.config.targets)
        targets = check_targets(project, asked) if asked else targets
        choices = {target: self._choose(target, None) for target in targets}
        if all(choice.spares_everything and choice.untouched_cases for choice in choices.values()):
            self.choices = choices
        return bool(self.choices)

    def spare(self, session: Session, target: str) -> None:
        """Before the sides are listed."""
        if self._is_on and (environment := session.environment_of(target, self._base)):
            self.choices[target] = choice = self._choose(target, environment)
            session.spared[self._base, target] = session.spared[self._head, target] = choice.spared

    def _choose(self, target: str, environment: Mapping[str, str] | None) -> Choice:
        self._near[target] = near = self._footprints.near(self._base, target, environment)
        choice = choose(near, self._head, quick=self._quick)
        if not self._head.patterns or choice.known > FEW_CASES:
            return choice
        narrowed = choice.sparing_no_case()
        if choice.may_skip:
            narrowed.spared.ends = early_ends(near, self._head.patterns)
        return narrowed

    def untouched(self, session: Session, target: str, listings: list[Listing]) -> Collection[str]:
        """Once the sides are listed."""
        if not (choice := self.choices.get(target)):
            return ()
        self._listings[target] = listings
        reconsider(choice, self._near[target], self._head, listings)
        if choice.untouched:
            commits = [side.commit for side in (self._base, self._head) if not side.snapshot]
            session.project.store.add_records(CasesSpared(target, session.run, commit) for commit in commits)
        return choice.untouched

    def gives_up(self, target: str, pair: CasePair) -> bool:
        """For a case in doubt that had no stored footprint. If its new ones rule the change out, the doubt is
        noise, and it counts as untouched: more processes would be spent on nothing.
        """
        assert pair.base and pair.head
        if not (
            same_code(pair.base.attempts, pair.head.attempts) and pair.case.name in self._cleared(target)
        ):
            return False
        measured = [attempt.measurement("time") for side in pair.sides for attempt in side.attempts]
        times = [time.value if time else math.inf for time in measured]
        if max(times) >= min(times) * (1 + _MOST_NOISE):
            return False
        self.choices[target].untouched[pair.case.name] = pair.case.file
        return True

    def _find_cleared(self, target: str) -> set[str]:
        if not self.choices.get(target, Choice()).may_skip:
            return set()
        return cleared_by_their_run(self._near[target], self._head, self._listings[target])

    def store_untouched(self) -> None:
        """Without the record a stored comparison only misses those cases, so no trouble costs a verdict."""
        base, head = self._base, self._head
        if head.suites_from or head.is_watched:
            return
        sides = head.commit, head.snapshot, base.commit
        records = [
            CasesUntouched(*sides, target, self._untouched_by_table(target))
            for target, choice in self.choices.items()
            if choice.untouched
        ]
        try:
            self._footprints.project.store.add_records(records)
        except TrackerError as error:
            _log.warning("Which cases are untouched was not stored: %s", error)

    def _untouched_by_table(self, target: str) -> dict[str, str]:
        untouched = self.choices[target].untouched
        found = {}
        for stored in self._near[target].tables.values():
            names = [case.name for case in stored.table.cases if case.name in untouched]
            found[stored.digest] = f"{stored.table.named(names):x}"
        return found

    def noted_in(self, comparison: Comparison) -> Comparison:
        untouched, through = [], set()
        for target, choice in self.choices.items():
            through |= choice.through
            untouched += [untouched_case(case, target) for case in choice.untouched_cases]
        if not untouched:
            return replace(comparison, touched_through=tuple(sorted(through)))
        findings: list[Difference | Gap] = [*comparison.differences, *comparison.gaps]
        run = {(finding.case, finding.target) for finding in findings}
        unknown = sum(case not in self.choices.get(target, Choice()).touched for case, target in run)
        return replace(
            comparison,
            untouched=tuple(untouched),
            touched_through=tuple(sorted(through)),
            without_footprint=unknown,
        )
