"""For a stored comparison: a case that a schedule found untouched has an earlier commit's results."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from tracker.model.comparison import Side
from tracker.model.facts import Purpose
from tracker.model.records import CommitVisited
from tracker.project.project import Project
from tracker.project.results import Result, summarise

Visits = Mapping[tuple[str, str], CommitVisited]  # by target and commit


def sure_visits(project: Project) -> Visits:
    visits = project.store_by_present_names.records(CommitVisited)
    return {(visit.target, visit.commit): visit for visit in visits if not visit.is_in_doubt}


def carried_results(
    project: Project, side: Side, own: Sequence[Result], visits: Visits, targets: Collection[str] | None
) -> list[Result]:
    """Each keeps the commit at which it was measured."""
    carried: list[Result] = []
    for target in {target for target, commit in visits if commit == side.commit and not side.snapshot}:
        if targets and target not in targets:
            continue
        chain = list(_chain(visits, target, side.commit))
        by_commit = defaultdict(list)
        for attempt in project.store.attempts(commits=[visit.previous for visit in chain], targets=[target]):
            if not attempt.dirty and attempt.purpose is Purpose.RUN:
                by_commit[attempt.commit].append(attempt)
        known = {result.case for result in own if result.target == target}
        for visit in chain:
            known.update(visit.cases)
            attempts = [attempt for attempt in by_commit[visit.previous] if attempt.case not in known]
            carried += summarise(attempts, ())
            known.update(attempt.case for attempt in attempts)
    return carried


def _chain(visits: Visits, target: str, commit: str) -> Iterator[CommitVisited]:
    """Back to a whole run, or to a commit that left doubts."""
    while visit := visits.get((target, commit)):
        yield visit
        commit = visit.previous
