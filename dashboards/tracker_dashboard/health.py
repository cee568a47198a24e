"""What the pages may call well. As in a verdict, whatever is unknown, old or absent is not green."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from tracker.history.commit_view import CommitSummary
from tracker.history.coverage import Coverage
from tracker.history.series_view import SeriesView
from tracker.project.trunk import Trunk
from tracker.series.noise import FEWEST_POINTS
from tracker.units import counted

_MOST_NAMED = 2  # targets with one kind of concern
_STOPPED = 3  # times a series' longest recent gap between points


class Mark(NamedTuple):
    tone: str  # good, quiet, warn, bad, or code
    text: str


class Doubts(NamedTuple):
    alarms: int
    unconfirmed: int
    lost_metrics: int
    damaged_files: int


class Health(NamedTuple):
    tone: str
    headline: str
    concerns: list[str]


def health(trunk: Trunk, opened: int, coverage: Sequence[Coverage], now: float, doubts: Doubts) -> Health:
    counts = [
        (doubts.alarms, "alarm", ""),
        (doubts.unconfirmed, "unconfirmed slowdown", ""),
        (doubts.lost_metrics, "figure", " no longer reported"),
        (doubts.damaged_files, "damaged file", " in the store"),
    ]
    concerns = [counted(count, noun) + rest for count, noun, rest in counts if count]
    concerns += [f"{trunk.branch} was rewritten, and has lost results"] if trunk.dropped else []
    by_kind = defaultdict(list)
    for target in coverage:
        for kind, sentence in _concerns(target, now):
            by_kind[kind].append(sentence)
    for kind, of_kind in by_kind.items():
        concerns += [f"{len(of_kind)} targets are {kind}"] if len(of_kind) > _MOST_NAMED else of_kind
    if opened:
        return Health("bad", f"{counted(opened, 'open incident')} on {trunk.branch}", concerns)
    if concerns:
        return Health("warn", f"No open incident on {trunk.branch}, but not all is well", concerns)
    return Health("good", f"{trunk.branch} is healthy", concerns)


def target_mark(target: Coverage, now: float) -> Mark:
    kind = next((kind for kind, _ in _concerns(target, now)), None)
    if kind == "behind":
        return Mark("warn", f"{counted(target.behind, 'commit')} behind")
    return Mark("warn", kind) if kind else Mark("good", "✓ up to date")


def _concerns(coverage: Coverage, now: float) -> Iterator[tuple[str, str]]:
    """Each one's kind and sentence, the gravest first. Accepting an alarm ends none of them."""
    if not (coverage.passed or coverage.failed):
        yield "without results", f"nothing ran on {coverage.target}"
    elif coverage.is_silent(now):
        yield "silent", f"{coverage.target} is silent"
    if coverage.behind:
        yield "behind", f"{coverage.target} is {counted(coverage.behind, 'commit')} behind"
    if coverage.failed:
        yield "failing", f"{counted(coverage.failed, 'case')} failing on {coverage.target}"
    if absent := coverage.missing + len(coverage.lost):
        yield "incomplete", f"{counted(absent, 'case')} missing on {coverage.target}"
    if 0 < len(coverage.measured) < FEWEST_POINTS:
        yield "too new to judge", f"{coverage.target} has too few commits to show a slowdown"


def silent_targets(position: int, trunk: Trunk, coverage: Sequence[Coverage], now: float) -> list[Coverage]:
    """Those that had fallen silent by this commit."""
    silent = [covered for covered in coverage if covered.is_silent(now)]
    return [
        covered
        for covered in silent
        if not covered.measured or trunk.positions[covered.measured[-1]] < position
    ]


def commit_marks(
    summary: CommitSummary, trunk: Trunk, coverage: Sequence[Coverage], silent: Sequence[Coverage]
) -> list[Mark]:
    """What was checked and found well, and what could not be checked."""
    cells, steps = summary.cells.values(), summary.steps.values()
    marks = list(_visit_marks(summary.commit.id, coverage))
    if not any(cell.passed or cell.failed for cell in cells):
        return marks
    targets = {target for _, target in summary.cells}
    absent = sum(not problem.has_failed for problem in summary.problems)
    position = trunk.positions[summary.commit.id]
    if summary.movements and not (summary.changes or summary.suspected):
        measured = [
            [trunk.positions[c] for c in covered.measured]
            for covered in coverage
            if covered.target in targets
        ]
        if all(len(positions) >= FEWEST_POINTS and positions[-1] > position for positions in measured):
            marks.append(Mark("quiet", "✓ no lasting change found in its figures"))
        else:
            marks.append(Mark("quiet", "? too early to rule out a lasting change"))
    if absent == len(summary.problems):
        is_whole = not absent and len(targets) == len(coverage)
        marks.append(Mark("quiet", "✓ no failure" if is_whole else "✓ no failure among those that ran"))
    marks += [Mark("warn", f"{covered.target} is silent") for covered in silent]
    if absent:
        marks.append(Mark("warn", f"{counted(absent, 'case')} did not run"))
    elif not silent and all(
        summary.commit.id in covered.complete for covered in coverage if covered.target in targets
    ):
        marks.append(Mark("quiet", "✓ every planned case has an outcome"))
    codes = [same for step in steps for same in step.same_code.values()]
    if codes:
        words = f"{codes.count(False):,} of {counted(len(codes), 'fingerprinted case')} changed GPU code"
        marks.append(Mark("quiet" if all(codes) else "code", words))
    if steps and not any(step.shifts for step in steps):
        known = len(steps) == len(targets) and all(step.environment_known for step in steps)
        marks.append(Mark("quiet", "✓ same environment as before" if known else "? environment unknown"))
    return marks


def _visit_marks(commit: str, coverage: Sequence[Coverage]) -> Iterator[Mark]:
    for covered in coverage:
        if (visit := covered.visits.get(commit)) and commit not in covered.complete:
            cases = f"{counted(visit.untouched, 'case')} on {covered.target}"
            if visit.is_in_doubt:
                yield Mark("quiet", f"? {cases} left to a later commit's run")
            else:
                yield Mark("quiet", f"{cases} untouched, and not run")


def series_mark(view: SeriesView, trunk: Trunk, coverage: Sequence[Coverage]) -> Mark | None:
    """Why the last value does not speak for the trunk's newest commit. None where it does."""
    last = view.points[-1].position
    if since := [failed for failed in view.failed_points if failed.position > last]:
        outcome = since[-1].outcome
        alike = [failed for failed in since if failed.outcome is outcome]
        words = f"{outcome.replace('_', ' ')} for {counted(len(alike), 'commit')}"
        return Mark("bad" if outcome.is_failure else "warn", words)
    if not (age := len(trunk.commits) - 1 - last):
        return None
    visits = next((covered.visits for covered in coverage if covered.target == view.series.target), {})
    commit = trunk.commits[-1].id
    while (visit := visits.get(commit)) and not visit.is_in_doubt and view.series.case not in visit.cases:
        commit = visit.previous
    if trunk.positions.get(commit, last + 1) <= last:
        return Mark("quiet", f"untouched for {counted(age, 'commit')}")
    recent = [point.position for point in view.points[-10:]]
    gap = max((later - earlier for earlier, later in pairwise(recent)), default=1)
    return Mark("warn" if age >= _STOPPED * max(gap, 1) else "quiet", f"{counted(age, 'commit')} old")
