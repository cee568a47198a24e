"""Finds the commit behind a slowdown or a failure."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

from tracker.analysis.bisection import Mark, search
from tracker.comparison import Bisection, Comparison, Difference, Side, Verdict
from tracker.errors import InfraError, InputError
from tracker.history.comparing import judge_results
from tracker.history.decisions import confirm_bisection
from tracker.history.project import Project
from tracker.history.trials import Quantity
from tracker.model import Commit, Purpose
from tracker.patterns import matches
from tracker.pipeline.bench import Bench
from tracker.pipeline.compare import Contest
from tracker.pipeline.pairing import Entrant, Pair, measure
from tracker.pipeline.probes import FINAL_DOUBT, FailureTester, Line, SlowdownTester, fault_of
from tracker.pipeline.session import Session, open_session
from tracker.pipeline.sources import commit_source
from tracker.report.comparison_words import interval_text
from tracker.report.text import printable, short_commit
from tracker.scheduling.jobs import Case
from tracker.units import counted, format_change

_log = logging.getLogger(__name__)
_HUNT = 30  # attempts at the bad end, which find a failure of one in ten 96 times in 100
_SIGHTINGS = 4  # of a failure, to know roughly how often it happens
_MOST_OF_IT = 0.8


def bisect_commits(
    project: Project,
    good: str,
    bad: str,
    patterns: Sequence[str],
    *,
    target: str | None = None,
    suites_from: str | None = None,
    address: str | None = None,
) -> Bisection:
    """Commits are given by id. Of several cases that match, the one that fared worst is bisected."""
    if len(_commits_between(project, good, bad)) < 2:
        return Bisection(summary="Both ends are the same commit: nothing to bisect.")
    with open_session(project, address=address, purpose=Purpose.BISECT) as session:
        targets = session.targets([target] if target else None)
        if len(targets) != 1:
            raise InputError(f"A bisect runs on one target: choose among {', '.join(targets)} with --target.")
        found = bisect(session, good, bad, targets[0], lambda case: matches(case.name, patterns), suites_from)
        if not suites_from:
            confirm_bisection(project.store, found, author="tracker bisect")
        return found
    return Bisection(summary="The bisect was interrupted. Run it again: it reuses what was measured.")


def bisect(
    session: Session,
    good: str,
    bad: str,
    target: str,
    chosen: Callable[[Case], bool],
    suites_from: str | None = None,
) -> Bisection:
    """In a session that is open. It compares the ends first, so it also confirms a suspicion."""
    project = session.project
    commits = _commits_between(project, good, bad)
    source_of = cache(lambda commit: commit_source(project, commit, suites_from))
    contest = Contest(session, source_of(good), source_of(bad))
    contest.measure([target], chosen)
    ends = contest.judge()
    pairs = [pair for pair in contest.pairs[target] if pair.base and pair.head]
    if ends.missing and not ends.compared:
        raise InfraError(f"The ends could not be measured: {ends.missing[0].reason}.")
    if not contest.pairs[target]:
        raise InputError(f"Neither end has such a case on {target}: `tracker list` shows the cases.")
    if not pairs:
        return Bisection(summary="Only one end has the case. --suites-from runs one benchmark on both.")

    def line(pair: Pair) -> Line:
        return Line(project, session, target, pair.case, commits, source_of)

    broken = [pair for pair in pairs if pair.head and not pair.head.passes]
    if found := _first_failure(broken, line):
        return found
    regressions = ends.having(Verdict.REGRESSED)
    for slower in regressions[:1]:
        pair = next(pair for pair in pairs if pair.case.name == slower.case)
        if slower.gates or not any(_faults(pair) for pair in pairs):
            found = _bisect_slowdown(line(pair), pair, slower)
            return replace(found, notes=(*found.notes, *_left_over(regressions)))
    passing = [pair for pair in pairs if pair.head and pair.head.passes]
    _hunt(session, target, passing)
    return _first_failure(passing, line) or _no_difference(ends, pairs, target)


def _left_over(regressions: Sequence[Difference]) -> list[str]:
    others = [d for d in regressions if d.gates and d.case != regressions[0].case]
    if not others:
        return []
    count = counted(len({d.case for d in others}), "other case")
    return [f"{count} also got slower, perhaps at another commit. The worst is {_change_text(others[0])}."]


def _commits_between(project: Project, good: str, bad: str) -> list[Commit]:
    repository = project.require_repository("A bisect")
    if not repository.is_ancestor(good, bad):
        swapped = " The older commit comes first." if repository.is_ancestor(bad, good) else ""
        raise InputError(f"{short_commit(good)} is not an ancestor of {short_commit(bad)}.{swapped}")
    later = repository.first_parents(bad, after=good)
    # Where the good commit came in by a merge, the line's commits before that merge do not hold it.
    while later and not repository.is_ancestor(good, later[0].id):
        del later[0]
    return [*repository.commits([good]), *later]


def _faults(pair: Pair) -> list[str]:
    """The ways in which the bad end fails, commonest first."""
    faults = Counter(filter(None, map(fault_of, pair.head.attempts if pair.head else ())))
    return [fault for fault, _ in faults.most_common()]


def _hunt(session: Session, target: str, pairs: Sequence[Pair]) -> None:
    """An intermittent failure may have spared the first few processes."""
    heads = {pair.case.name: pair.head for pair in pairs if pair.head}

    def work(bench: Bench, cases: Sequence[Case]) -> None:
        for size in range(10, _HUNT + 1, 10):
            if not any(map(_faults, pairs)):
                measure(bench, [(heads[c.name], size - len(heads[c.name].attempts)) for c in cases])

    if heads and not any(map(_faults, pairs)):
        _log.info("The bad end is no slower. Looking for an intermittent failure.")
        session.spread(target, [head.case for head in heads.values()], work)


def _first_failure(pairs: Sequence[Pair], line: Callable[[Pair], Line]) -> Bisection | None:
    attempts = (_bisect_failure(line(pair), pair, fault) for pair in pairs for fault in _faults(pair))
    return next(filter(None, attempts), None)


def _bisect_failure(line: Line, ends: Pair, fault: str) -> Bisection | None:
    """None where the good end fails like that too."""
    assert ends.base and ends.head
    worst, last = ends.head, len(line.commits) - 1
    tester = FailureTester(line, fault, {0: ends.base, last: worst})

    def learn_rate(bench: Bench) -> None:
        for _ in range(_HUNT // 5):
            if worst.passes and tester.shows(worst.attempts) < _SIGHTINGS:
                measure(bench, [(worst, 8)])

    if not tester.shows(ends.base.attempts):
        line.on_device(learn_rate)
    if tester.settle(0, FINAL_DOUBT) is not Mark.GOOD:
        tester.always = True
        if not tester.confirm(0, last):
            return None
    example = next(attempt for attempt in worst.attempts if fault_of(attempt) == fault)
    summary = (
        f"{line.case.name} on {line.target}: {example.outcome} in {tester.shows(worst.attempts)} of "
        f"{counted(len(worst.attempts), 'attempt')} at the bad end ({example.message})."
    )
    _log.info("%s", printable(summary))
    good, bad = search(len(line.commits), tester)
    evidence = (
        f"Confirmed: the last good commit passed {_tally(tester.entrants[good])}, "
        f"and the first bad one {_tally(tester.entrants[bad])}."
    )
    return _bisection(line, summary, good, bad, [evidence])


def _tally(entrant: Entrant) -> str:
    return f"{len(entrant.passes)} of {counted(len(entrant.attempts), 'attempt')}"


def _bisect_slowdown(line: Line, ends: Pair, whole: Difference) -> Bisection:
    summary = f"{_change_text(whole)} between the ends."
    _log.info("%s", printable(summary))
    tester = SlowdownTester(line, Quantity(whole.metric, whole.timer, whole.unit, whole.better), ends)
    good, bad = search(len(line.commits), tester)
    pair = tester.confirmations.get((good, bad), ends)
    assert pair.base and pair.head
    sides = _side(line.commits[good]), _side(line.commits[bad])
    results = [pair.base.result(line.target)], [pair.head.result(line.target)]
    judged = judge_results(line.project.config, *sides, *results, (), looks=tester.looks)
    step = next(d for d in judged.differences if (d.metric, d.timer) == (whole.metric, whole.timer))
    notes = []
    if step.size < _MOST_OF_IT * whole.size:
        notes.append("That is only a part of the change between the ends: bisect either side for the rest.")
    if any(position not in line.obstacles for position in range(good + 1, bad)):
        notes.append(
            "No narrower step could be confirmed: the slowdown is gradual, or small beside the noise."
        )
    return replace(_bisection(line, summary, good, bad, notes), difference=step)


def _change_text(found: Difference) -> str:
    change = f"{format_change(found.change)} ({interval_text(found)})"
    return f"{found.case} on {found.target}: {found.metric} {change}"


def _side(commit: Commit) -> Side:
    return Side(commit=commit.id, subject=commit.subject)


def _bisection(line: Line, summary: str, good: int, bad: int, notes: Sequence[str]) -> Bisection:
    obstacles = [
        f"{short_commit(line.commits[position].id)} could not be tested: {obstacle}"
        for position, obstacle in sorted(line.obstacles.items())
        if good < position < bad
    ]
    return Bisection(
        summary=summary,
        case=line.case.name,
        target=line.target,
        first_bad=_side(line.commits[bad]),
        last_good=_side(line.commits[good]),
        untested=tuple(map(_side, line.commits[good + 1 : bad])),
        notes=(*notes, *obstacles),
    )


def _no_difference(ends: Comparison, pairs: Sequence[Pair], target: str) -> Bisection:
    notes = [f"{gap.case}: {gap.reason}." for gap in ends.gaps]
    notes += [f"{_change_text(d)}, {d.verdict}. {d.note}".rstrip() for d in ends.differences if d.gates]
    notes += [f"{pair.case.name} fails at the good end too." for pair in pairs if _faults(pair)]
    summary = (
        "The bad end is neither measurably slower than the good end nor newly failing: nothing to bisect."
    )
    if not any(pair.base and pair.base.passes for pair in pairs):
        summary = "The case does not pass at the good end: choose a commit where it does."
    return Bisection(summary=summary, target=target, notes=tuple(notes))
