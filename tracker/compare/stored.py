"""Compares two commits by their stored attempts alone."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import starmap
from typing import NamedTuple

from tracker.compare.carried import Carrier, untouched_between
from tracker.compare.coverage import gaps_in_base, is_imported
from tracker.compare.damage import damaged_since, gaps_of_lost_imports, with_damage
from tracker.compare.judge import judge_results
from tracker.failures.classify_results import classify_failures
from tracker.machine.garbage_collection import without_garbage_collection
from tracker.model.comparison import Comparison, FailureClass, Side, Verdict, untouched_case
from tracker.model.facts import Attempt, Commit, Plan, Purpose
from tracker.names.aliases import aliased
from tracker.names.patterns import matches, selection_options
from tracker.project.one_environment import in_one_environment
from tracker.project.project import Project
from tracker.project.results import CaseKey, Result, by_case, narrowed, summarise
from tracker.project.slow_lines import SlowLines
from tracker.project.trunk import load_trunk

HISTORY_DEPTH = 40  # commits


class _Covered(NamedTuple):
    """The targets on which one side was run in full, and those for which it was imported."""

    planned: set[str]
    imported: set[str]

    def could_hold(self, other_side: Result) -> bool:
        """Whether this side would have that case if it existed here. If not, it was just not measured."""
        return other_side.target in self.planned or (
            other_side.target in self.imported and is_imported(other_side)
        )


@without_garbage_collection()  # it would scan every attempt again and again, to find no garbage
def compare_stored(
    project: Project,
    base: str,
    head: str,
    *,
    head_snapshot: str = "",
    targets: Sequence[str] | None = None,
    patterns: Sequence[str] | None = None,
    pull_request: int | None = None,
    only: Callable[[str, str], bool] | None = None,
) -> Comparison:
    """`base` and `head` are the ids that results are filed under: see `Project.resolve_stored`.

    `only` narrows the cases by their name and target, as `patterns` does by their name.
    """
    known = project.store.commits()
    base_side, head_side = (
        Side(commit=commit, snapshot=snapshot, subject=known[commit].subject if commit in known else "")
        for commit, snapshot in ((base, ""), (head, head_snapshot))
    )
    aliases = project.config.aliases

    @cache
    def chosen(case: str, target: str) -> bool:
        named = matches(case, patterns) or matches(aliased(case, aliases), patterns)
        return named and (only is None or only(case, target))

    cases = _worth_reading(project, [base, head], chosen) if patterns or only else None
    attempts = project.store.attempts(commits=[base, head], cases=cases, targets=targets or None)
    plans = project.store.plans(commits=[base, head], targets=targets or None)
    plans = [narrowed(plan, chosen) for plan in plans]
    # Later reads are of other commits, and a file that was found damaged only then holds neither side.
    damaged = _damaged_files(project, [known.get(base), known.get(head)])
    before, base_covers = _results(base_side, attempts, plans)
    after, head_covers = _results(head_side, attempts, plans)
    carrier = Carrier(project, [base_side, head_side], targets, chosen if patterns or only else None)
    before += carrier.results(base_side, before)
    after += carrier.results(head_side, after)
    before, after = ([r for r in side if chosen(r.case, r.target)] for side in (before, after))
    untouched = [] if base_side == head_side else _same_results(before, after)
    left_out = set(untouched)
    at_head = {(result.case, result.target) for result in after}
    for (case, target), is_skipped in untouched_between(project, base_side, head_side).items():
        if (case, target) not in at_head and chosen(case, target) and (not targets or target in targets):
            left_out.add((case, target))
            untouched += [] if is_skipped else [(case, target)]
    before, after = ([r for r in side if (r.case, r.target) not in left_out] for side in (before, after))
    before, after = _in_one_environment(before, after, aliases)
    failures = classify_failures(project, before, after, pull_request=pull_request)
    old, new = by_case(before, aliases), by_case(after, aliases)
    before += [
        _unmeasured(r, base_side)
        for key, r in new.items()
        if key not in old and not base_covers.could_hold(r)
    ]
    after += [
        _unmeasured(r, head_side)
        for key, r in old.items()
        if key not in new and not head_covers.could_hold(r)
    ]
    history, earlier = _history(
        project, base, head, [old[key] for key in old if key in new] + list(new.values())
    )
    comparison = judge_results(
        project.config,
        base_side,
        head_side,
        before,
        after,
        failures,
        history=history,
        in_pull_request=pull_request is not None,
        slow_lines=SlowLines(project),
    )
    added = {key: r for key, r in new.items() if key not in old and base_covers.could_hold(r)}
    gaps = gaps_in_base(added, base_covers.planned, history, earlier)
    gaps += [] if damaged else gaps_of_lost_imports(project.store, base, head)
    comparison = replace(comparison, gaps=(*comparison.gaps, *gaps))
    comparison = replace(comparison, untouched=tuple(starmap(untouched_case, untouched)))
    if base_side == head_side:
        comparison = _against_itself(comparison)
    notes = [
        f"Nothing {'that matches ' if patterns or targets or only else ''}is stored for the {role}. "
        "Measure or import it, or compare without --stored."
        for role, results in (("base", old), ("head", new))
        if not (results or untouched)
    ]
    command = ["tracker", "compare", base, *([] if head_snapshot else [head]), "--stored"]
    command += selection_options(targets, patterns)
    comparison = replace(comparison, notes=(*notes, *comparison.notes), reproduce=shlex.join(command))
    return with_damage(comparison, damaged)


def _same_results(before: Sequence[Result], after: Sequence[Result]) -> list[CaseKey]:
    """The cases that nothing between the sides has touched, so that one run stands for both."""
    runs = {
        (result.case, result.target, result.commit, result.snapshot) for result in before if result.passes
    }
    return [(r.case, r.target) for r in after if (r.case, r.target, r.commit, r.snapshot) in runs]


def _in_one_environment(
    before: Sequence[Result], after: Sequence[Result], aliases: Mapping[str, str]
) -> tuple[list[Result], list[Result]]:
    """Each side in one, and both in the same where they can be."""
    old = by_case(before, aliases)
    new = {key: result.in_one_environment(old.get(key)) for key, result in by_case(after, aliases).items()}
    return [result.in_one_environment(new.get(key)) for key, result in old.items()], list(new.values())


def _against_itself(comparison: Comparison) -> Comparison:
    """Both sides are the very same attempts, so there is no noise to weigh, and no failure is new."""
    same = (
        replace(d, verdict=Verdict.UNCHANGED, low=d.change, high=d.change, note="")
        for d in comparison.differences
    )
    failures = (
        replace(f, classification=FailureClass.BROKEN_TRUNK, evidence="it is the base's own failure")
        if f.blocks
        else f
        for f in comparison.failures
    )
    note = "The base and the head are the same commit, so their results are the same."
    return replace(comparison, differences=tuple(same), failures=tuple(failures), notes=(note,))


def _damaged_files(project: Project, sides: Sequence[Commit | None]) -> list[str]:
    """All but those written before either commit was made. A plain label's time proves nothing."""
    times = []
    for commit in sides:
        if not (commit and commit.in_git and commit.time):
            return damaged_since(project.store, 0)
        times.append(commit.time)
    return damaged_since(project.store, min(times))


def _worth_reading(project: Project, commits: Sequence[str], chosen: Callable[[str, str], bool]) -> set[str]:
    """The chosen cases, and one more from each run, to learn which targets that run covered."""
    runs = project.store.cases_by_run(commits).items()
    return {
        case for (*_, target), cases in runs for case in cases if case == cases[0] or chosen(case, target)
    }


def _results(side: Side, attempts: Sequence[Attempt], plans: Sequence[Plan]) -> tuple[list[Result], _Covered]:
    place = side.commit, side.snapshot
    at_commit = [a for a in attempts if (a.commit, a.snapshot) == place and a.purpose is not Purpose.CI_JOB]
    # Attempts made for a fork's pull request are used only if the commit has no others.
    at_commit = [attempt for attempt in at_commit if attempt.purpose is not Purpose.FORK] or at_commit
    runs = {attempt.run for attempt in at_commit}
    planned = [
        plan
        for plan in plans
        if (plan.commit, plan.snapshot) == place and (plan.purpose is not Purpose.FORK or plan.run in runs)
    ]
    covered = _Covered(
        planned={plan.target for plan in planned if plan.complete},
        imported={attempt.target for attempt in at_commit if attempt.purpose is Purpose.IMPORT},
    )
    return summarise(at_commit, planned), covered


def _unmeasured(like: Result, side: Side) -> Result:
    return replace(like, commit=side.commit, snapshot=side.snapshot, attempts=())


def _history(
    project: Project, base: str, head: str, results: Collection[Result]
) -> tuple[dict[CaseKey, list[list[Attempt]]], list[str]]:
    """The attempts at the stored trunk commits nearest the base, other than the head, commit by commit.

    Also returns those of the commits that come before the base, oldest first.
    """
    if not results:
        return {}, []
    trunk, stored = load_trunk(project), project.store.commits()
    centre = trunk.positions.get(base, len(trunk.commits))
    others = [commit.id for commit in trunk.commits if commit.id in stored and commit.id != head]
    nearest = sorted(others, key=lambda commit: abs(trunk.positions[commit] - centre))[:HISTORY_DEPTH]
    cases, targets = {result.case for result in results}, {result.target for result in results}
    series: dict[CaseKey, dict[int, list[Attempt]]] = defaultdict(lambda: defaultdict(list))
    attempts = project.store_by_present_names.attempts(commits=nearest, cases=cases, targets=targets)
    for attempt in filter(trunk.holds, attempts):
        series[attempt.case, attempt.target][trunk.positions[attempt.commit]].append(attempt)
    history = {
        key: [list(in_one_environment(by_position[at])) for at in sorted(by_position)]
        for key, by_position in series.items()
    }
    measured = {position for commits in series.values() for position in commits}
    return history, [trunk.commits[position].id for position in sorted(measured) if position < centre]
