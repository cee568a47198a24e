"""Finds the commit behind a slowdown, a failure or a changed result."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from tracker.bisect.reach import reach_of
from tracker.bisect.result_tester import ResultTester
from tracker.bisect.search import Mark, Tester, search
from tracker.bisect.search_tally import SearchTally
from tracker.bisect.testers import FINAL_DOUBT, BisectRange, FailureTester, SlowdownTester, fault_of
from tracker.cluster.remote_device import RemoteDevice
from tracker.compare.judge import judge_results
from tracker.compare.paired import PairedComparison
from tracker.compare.report.phrases import interval_text
from tracker.compare.samples import Quantity
from tracker.compare.sequential import CasePair, CaseSide, measure
from tracker.errors import InfraError, InputError
from tracker.history.decisions import confirm_bisection
from tracker.measure.session import Session, open_session
from tracker.measure.target_choice import choose_targets
from tracker.model.comparison import Bisection, ChangedResult, Comparison, Difference, Side, Verdict
from tracker.model.facts import GUARD_METRICS, Commit, Purpose
from tracker.model.work import Case
from tracker.names.commit_ids import short_commit
from tracker.names.patterns import matches
from tracker.output.text import printable
from tracker.project.project import Project
from tracker.project.revision import Revision, patterns_for, revision_at
from tracker.project.slow_lines import SlowLines
from tracker.units import counted, format_change

_log = logging.getLogger(__name__)
_RARE_FAILURE_ATTEMPTS = 30  # attempts at the bad end, which find a failure of one in ten 96 times in 100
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
        targets = choose_targets(session, [target] if target else None)
        if len(targets) != 1:
            raise InputError(f"A bisect runs on one target: choose among {', '.join(targets)} with --target.")
        found = bisect(
            session, good, bad, targets[0], lambda case: matches(case.name, patterns), suites_from, patterns
        )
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
    patterns: Sequence[str] = (),
    *,
    only_results: bool = False,
) -> Bisection:
    """In a session that is open. It compares the ends first, so it also confirms a suspicion.

    With `only_results`, a slowdown or a failure is passed over.
    """
    project = session.project
    commits = _commits_between(project, good, bad)
    outer = {commit: revision_at(project, commit, suites_from, patterns) for commit in (good, bad)}
    paired = PairedComparison(session, outer[good], outer[bad], wants_every_match=bool(patterns))
    paired.measure([target], chosen)
    if paired.lender and not suites_from:  # the steps between need one version of the script too
        lender = paired.lender.commit
        return bisect(session, good, bad, target, chosen, lender, patterns, only_results=only_results)
    ends = paired.judge()
    pairs = [pair for pair in paired.pairs[target] if pair.base and pair.head]
    if ends.missing and not ends.compared:
        raise InfraError(f"The ends could not be measured: {ends.missing[0].reason}.")
    if not paired.pairs[target]:
        raise InputError(f"Neither end has such a case on {target}: `tracker list` shows the cases.")
    if not pairs:
        return Bisection(summary="Only one end has the case. --suites-from runs one benchmark on both.")

    def commit_range(pair: CasePair) -> BisectRange:
        patterns = patterns_for(project, [pair.case.name])

        def revision_of(commit: str) -> Revision:
            return outer.get(commit) or revision_at(project, commit, suites_from, patterns)

        return BisectRange(project, session, target, pair.case, commits, revision_of)

    broken = [pair for pair in pairs if pair.head and not pair.head.passes]
    if not only_results and (found := _first_failure(broken, commit_range)):
        return found
    named = {pair.case.name: pair for pair in pairs}
    changed = next((result for result in ends.changed_results if result.blocks), None)
    of_results = _bisect_result(commit_range(named[changed.case]), changed) if changed else None
    if only_results:
        return of_results or Bisection(summary="No result differs: nothing to bisect.", target=target)
    regressions = [d for d in ends.having(Verdict.REGRESSED) if d.metric != "error" or d.is_worse]
    regressions.sort(key=lambda d: (not d.gates, d.metric in GUARD_METRICS))  # `time` is measured most finely
    for slower in regressions[:1]:
        pair = named[slower.case]
        if slower.gates or not (of_results or any(_faults(pair) for pair in pairs)):
            found = _bisect_slowdown(commit_range(pair), pair, slower)
            return replace(found, notes=(*found.notes, *_left_over(regressions), *_beside(of_results)))
    if of_results:
        return of_results
    passing = [pair for pair in pairs if pair.head and pair.head.passes]
    _look_for_rare_failure(session, target, passing)
    return _first_failure(passing, commit_range) or _no_difference(ends, pairs, target)


def _left_over(regressions: Sequence[Difference]) -> list[str]:
    others = [d for d in regressions if d.gates and d.case != regressions[0].case]
    if not others:
        return []
    count = counted(len({d.case for d in others}), "other case")
    return [f"{count} also got slower, perhaps at another commit. The worst is {_change_text(others[0])}."]


def _beside(of_results: Bisection | None) -> list[str]:
    if not (of_results and of_results.first_bad):
        return []
    when = "at or before" if of_results.untested else "at"
    return [
        f"The results of {of_results.case} also changed, {when} {short_commit(of_results.first_bad.commit)}."
    ]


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


def _faults(pair: CasePair) -> list[str]:
    """The ways in which the bad end fails, commonest first."""
    faults = Counter(filter(None, map(fault_of, pair.head.attempts if pair.head else ())))
    return [fault for fault, _ in faults.most_common()]


def _look_for_rare_failure(session: Session, target: str, pairs: Sequence[CasePair]) -> None:
    """An intermittent failure may have spared the first few processes."""
    heads = {pair.case.name: pair.head for pair in pairs if pair.head}

    def work(device: RemoteDevice, cases: Sequence[Case]) -> None:
        for size in range(10, _RARE_FAILURE_ATTEMPTS + 1, 10):
            if not any(map(_faults, pairs)):
                measure(device, [(heads[c.name], size - len(heads[c.name].attempts)) for c in cases])

    if heads and not any(map(_faults, pairs)):
        _log.info("The bad end is no slower. Looking for an intermittent failure.")
        session.spread(target, [head.case for head in heads.values()], work)


def _first_failure(
    pairs: Sequence[CasePair], commit_range: Callable[[CasePair], BisectRange]
) -> Bisection | None:
    attempts = (_bisect_failure(commit_range(pair), pair, fault) for pair in pairs for fault in _faults(pair))
    return next(filter(None, attempts), None)


def _bisect_failure(commit_range: BisectRange, ends: CasePair, fault: str) -> Bisection | None:
    """None where the good end fails like that too."""
    assert ends.base and ends.head
    worst, last = ends.head, len(commit_range.commits) - 1
    tester = FailureTester(commit_range, fault, {0: ends.base, last: worst})

    def learn_rate(device: RemoteDevice) -> None:
        for _ in range(_RARE_FAILURE_ATTEMPTS // 5):
            if worst.passes and tester.shows(worst.attempts) < _SIGHTINGS:
                measure(device, [(worst, 8)])

    if not tester.shows(ends.base.attempts):
        commit_range.on_device(learn_rate)
    if tester.settle(0, FINAL_DOUBT) is not Mark.GOOD:
        tester.always = True
        if not tester.confirm(0, last):
            return None
    example = next(attempt for attempt in worst.attempts if fault_of(attempt) == fault)
    summary = (
        f"{commit_range.case.name} on {commit_range.target}: "
        f"{example.outcome} in {tester.shows(worst.attempts)} of "
        f"{counted(len(worst.attempts), 'attempt')} at the bad end ({example.message})."
    )
    _log.info("%s", printable(summary))
    good, bad = _search(commit_range, tester)
    evidence = (
        f"Confirmed: the last good commit passed {_tally(tester.sides[good])}, "
        f"and the first bad one {_tally(tester.sides[bad])}."
    )
    return _bisection(commit_range, summary, good, bad, [evidence])


def _search(commit_range: BisectRange, tester: Tester) -> tuple[int, int]:
    groups, likely = reach_of(commit_range)
    tally = SearchTally(groups)
    with commit_range.session.progress.stage(commit_range.target, tally):
        return search(groups, tester, tally.note, likely)


def _tally(side: CaseSide) -> str:
    return f"{len(side.passes)} of {counted(len(side.attempts), 'attempt')}"


def _bisect_slowdown(commit_range: BisectRange, ends: CasePair, whole: Difference) -> Bisection:
    summary = f"{_change_text(whole)} between the ends."
    _log.info("%s", printable(summary))
    tester = SlowdownTester(commit_range, Quantity(whole.metric, whole.timer, whole.unit, whole.better), ends)
    good, bad = _search(commit_range, tester)
    pair = tester.confirmations.get((good, bad), ends)
    assert pair.base and pair.head
    sides = _side(commit_range.commits[good]), _side(commit_range.commits[bad])
    results = [pair.base.result(commit_range.target)], [pair.head.result(commit_range.target)]
    project = commit_range.project
    judged = judge_results(
        project.config, *sides, *results, (), looks=tester.looks, slow_lines=SlowLines(project)
    )
    step = next(d for d in judged.differences if (d.metric, d.timer) == (whole.metric, whole.timer))
    notes = []
    if step.size < _MOST_OF_IT * whole.size:
        notes.append("That is only a part of the change between the ends: bisect either side for the rest.")
    if commit_range.has_testable_between(good, bad):
        notes.append(
            "No narrower step could be confirmed: the slowdown is gradual, or small beside the noise."
        )
    return replace(_bisection(commit_range, summary, good, bad, notes), difference=step)


def _bisect_result(commit_range: BisectRange, whole: ChangedResult) -> Bisection:
    summary = f"{whole.case} on {whole.target} gives other results at the bad end: {whole.how}."
    _log.info("%s", printable(summary))
    tester = ResultTester(commit_range)
    good, bad = _search(commit_range, tester)
    step = tester.findings.get((good, bad))
    notes = [f"Confirmed on fresh processes: {step.why if step else whole.how}."]
    if commit_range.has_testable_between(good, bad):
        notes.append("No narrower step could be confirmed: the results drift a little at a time.")
    return _bisection(commit_range, summary, good, bad, notes)


def _change_text(found: Difference) -> str:
    change = f"{format_change(found.change)} ({interval_text(found)})"
    return f"{found.case} on {found.target}: {found.metric} {change}"


def _side(commit: Commit) -> Side:
    return Side(commit=commit.id, subject=commit.subject)


def _bisection(
    commit_range: BisectRange, summary: str, good: int, bad: int, notes: Sequence[str]
) -> Bisection:
    obstacles = [
        f"{short_commit(commit_range.commits[position].id)} could not be tested: {obstacle}"
        for position, obstacle in sorted(commit_range.obstacles.items())
        if good < position < bad
    ]
    return Bisection(
        summary=summary,
        case=commit_range.case.name,
        target=commit_range.target,
        first_bad=_side(commit_range.commits[bad]),
        last_good=_side(commit_range.commits[good]),
        untested=tuple(map(_side, commit_range.commits[good + 1 : bad])),
        is_narrowest=not commit_range.has_testable_between(good, bad),
        notes=(*notes, *obstacles),
    )


def _no_difference(ends: Comparison, pairs: Sequence[CasePair], target: str) -> Bisection:
    notes = [f"{gap.case}: {gap.reason}." for gap in ends.gaps]
    notes += [f"{_change_text(d)}, {d.verdict}. {d.note}".rstrip() for d in ends.main]
    notes += [f"{pair.case.name} fails at the good end too." for pair in pairs if _faults(pair)]
    summary = (
        "The bad end is not measurably slower or newly failing, and no result differs: nothing to bisect."
    )
    if not any(pair.base and pair.base.passes for pair in pairs):
        summary = "The case does not pass at the good end: choose a commit where it does."
    return Bisection(summary=summary, target=target, notes=tuple(notes))
