"""Compares the cases whose outputs or GPU code changed on the trunk, and stores what that shows."""

import logging
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from tracker.history.decisions import confirm_step
from tracker.history.history import History
from tracker.measure.session import Session
from tracker.model.changes import ResultChange, State
from tracker.model.comparison import Verdict
from tracker.model.outputs import Agreement
from tracker.model.records import ResultChanged, ResultRestored
from tracker.names.aliases import aliased
from tracker.nightly.pairs import AUTHOR, Ends, Pairs, cases_of
from tracker.nightly.report import TargetReport
from tracker.output.text import printable

_log = logging.getLogger(__name__)


@dataclass
class Examiner:
    session: Session
    history: History
    report: TargetReport
    pairs: Pairs

    def examine(self, ends: Ends, suspects: list[ResultChange]) -> None:
        """For their times too: a case that few commits touch has too few points to show a small step."""
        changed = self._changed_results(ends, cases_of(suspects))
        # Mending a fault that only other strides show changes no result, so these may be mended too.
        self._store_restored(ends, cases_of(suspects) - changed.keys())
        while changed:
            first = min(changed)
            step = self._step_of_result(ends, first)
            # The others probably share the cause, and one comparison is cheaper than a bisect of each.
            at_step = changed if step == ends else self._changed_results(step, changed)
            self._store_results(step, at_step)
            changed = {case: how for case, how in changed.items() if case != first and case not in at_step}

    def _changed_results(self, ends: Ends, cases: Collection[str]) -> dict[str, str]:
        """For each case whose results differ, where and by how much. It confirms their slowdowns too."""
        comparison = self.pairs.compare(ends, cases, glance=True)
        slower = [found for found in comparison.having(Verdict.REGRESSED) if found.gates]
        confirm_step(self.session.project.store, *ends, slower, author=AUTHOR)
        self.report.confirmed += dict.fromkeys(found.case for found in slower)
        for gap in comparison.gaps:
            if gap.missing:
                _log.warning("%s", printable(f"{gap.target}: cannot examine {gap.case}: {gap.reason}"))
        aliases = self.session.project.aliases
        return {aliased(r.case, aliases): r.how for r in comparison.changed_results if r.blocks}

    def _step_of_result(self, ends: Ends, case: str) -> Ends:
        """The ends themselves, where a bisect cannot narrow them."""
        if not self.history.trunk.between(*ends):
            return ends
        found = self.pairs.bisect(ends, case, only_results=True)
        if found.last_good and found.first_bad:
            return found.last_good.commit, found.first_bad.commit
        return ends

    def _store_results(self, step: Ends, changed: Mapping[str, str]) -> None:
        """A revert changes the results too, but it ends an incident and must not open another."""
        previous, commit = step
        new = sorted(changed.keys() - self._store_restored(step, changed))
        records = []
        for case in new:
            records.append(
                ResultChanged(commit, previous, case, self.report.target, changed[case], author=AUTHOR)
            )
        self.session.project.store.add_records(records)
        self.report.changed += new

    def _store_restored(self, step: Ends, cases: Collection[str]) -> set[str]:
        """Returns the cases that have their old results back."""
        previous, commit = step
        undone = self._undone_at(commit, cases)
        self.session.flush()
        self.session.project.store.add_records(
            ResultRestored(commit, previous, change.case, change.target, change.commit, author=AUTHOR)
            for change in undone
        )
        return cases_of(undone)

    def _undone_at(self, commit: str, cases: Collection[str]) -> list[ResultChange]:
        """The open changes of these cases, from the oldest whose earlier results this commit gives again."""
        target, positions = self.report.target, self.history.trunk.positions
        self.history.refresh()
        by_start: dict[str, list[ResultChange]] = defaultdict(list)
        for incident in self.history.incidents(None, [target]):
            for change in incident.unrestored if incident.state is State.OPEN else ():
                is_earlier = positions[change.commit] < positions[commit]
                if is_earlier and change.target == target and change.case in cases:
                    by_start[change.previous].append(change)
        restored: set[str] = set()
        undone = []
        for start in sorted(by_start, key=positions.__getitem__):
            if in_doubt := cases_of(by_start[start]) - restored:
                for found in self.pairs.compare((start, commit), in_doubt, glance=True).differences:
                    if found.outputs in (Agreement.IDENTICAL, Agreement.CLOSE):
                        restored.add(aliased(found.case, self.session.project.aliases))
            undone += [change for change in by_start[start] if change.case in restored]
        return undone
