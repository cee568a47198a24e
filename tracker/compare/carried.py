"""For a stored comparison: the cases that a schedule or a comparison found untouched, and did not run."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence

from tracker.footprints.known import Footprints
from tracker.model.comparison import Side
from tracker.model.facts import Attempt, Purpose
from tracker.model.records import CasesUntouched, CommitVisited
from tracker.project.project import Project
from tracker.project.results import CaseKey, Result, summarise


def untouched_between(project: Project, base: Side, head: Side) -> dict[CaseKey, bool]:
    """As comparisons of these very sides have found. With each, whether its benchmark skips it."""
    found: dict[CaseKey, bool] = {}
    footprints = Footprints(project, is_local=False)
    for record in project.store.records(CasesUntouched, keys=[head.commit]):
        if (record.base, record.snapshot) != (base.commit, head.snapshot):
            continue
        for digest, table in footprints.tables(list(record.cases)).items():
            untouched = int(record.cases[digest], 16)
            for case in table.members(untouched):
                found[case.name, record.target] = False
            for case in table.members(untouched & table.skipped):
                found[case.name, record.target] = True
    return found


class Carrier:
    """Gives a case that a schedule passed over an earlier commit's results.

    It reads for all the sides at once, since they often go back to the same whole run.
    """

    def __init__(
        self,
        project: Project,
        sides: Sequence[Side],
        targets: Collection[str] | None,
        is_chosen: Callable[[str, str], bool] | None,
    ) -> None:
        self._store = project.store
        self._visits: dict[str, dict[str, CommitVisited]] = defaultdict(dict)  # by target and commit
        for visit in project.store_by_present_names.records(CommitVisited):
            if not visit.is_in_doubt and (not targets or visit.target in targets):
                self._visits[visit.target][visit.commit] = visit
        self._attempts: dict[tuple[str, str], list[Attempt]] = defaultdict(list)  # by the same
        for target in self._visits:
            commits = {visit.previous for side in sides for visit in self._chain(target, side)}
            if commits:
                self._read(target, commits, is_chosen)

    def results(self, side: Side, measured: Sequence[Result]) -> list[Result]:
        """Of the cases that were not `measured` there. Each keeps the commit at which it was."""
        carried: list[Result] = []
        for target in self._visits:
            known = {result.case for result in measured if result.target == target}
            for visit in self._chain(target, side):
                known.update(visit.cases)
                earlier = self._attempts[target, visit.previous]
                attempts = [attempt for attempt in earlier if attempt.case not in known]
                carried += summarise(attempts, ())
                known.update(attempt.case for attempt in attempts)
        return carried

    def _read(self, target: str, commits: set[str], is_chosen: Callable[[str, str], bool] | None) -> None:
        cases = None
        if is_chosen:
            cases = [case for case in self._store.cases_at(commits) if is_chosen(case, target)]
        for attempt in self._store.attempts(commits=commits, cases=cases, targets=[target]):
            if not attempt.dirty and attempt.purpose is Purpose.RUN:
                self._attempts[target, attempt.commit].append(attempt)

    def _chain(self, target: str, side: Side) -> Iterator[CommitVisited]:
        """Back to a whole run, or to a commit that left doubts."""
        commit = side.commit
        while not side.snapshot and (visit := self._visits[target].get(commit)):
            yield visit
            commit = visit.previous
