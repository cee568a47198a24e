"""Compares two commits by their stored attempts alone."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cache
from itertools import compress

from tracker.analysis.aliases import aliased
from tracker.comparison import Comparison, Side
from tracker.history.comparing import CaseKey, by_case, judge_results
from tracker.history.failures import classify_failures
from tracker.history.project import Project
from tracker.history.results import Result, summarise
from tracker.history.trunk import load_trunk
from tracker.model import Attempt, Plan, Purpose
from tracker.patterns import matches

HISTORY_DEPTH = 40  # commits


def compare_stored(
    project: Project,
    base: str,
    head: str,
    *,
    head_snapshot: str = "",
    targets: Sequence[str] | None = None,
    patterns: Sequence[str] | None = None,
    pull_request: int | None = None,
) -> Comparison:
    """`base` and `head` are the ids that results are filed under: see `Project.resolve_stored`."""
    known = project.store.commits()
    base_side, head_side = (
        Side(commit=commit, snapshot=snapshot, subject=known[commit].subject if commit in known else "")
        for commit, snapshot in ((base, ""), (head, head_snapshot))
    )
    aliases = project.config.aliases

    @cache
    def chosen(case: str) -> bool:
        return matches(case, patterns) or matches(aliased(case, aliases), patterns)

    cases = _worth_reading(project, [base, head], chosen) if patterns else None
    attempts = project.store.attempts(commits=[base, head], cases=cases, targets=targets or None)
    plans = project.store.plans(commits=[base, head], targets=targets or None)
    for plan in plans:
        kept = list(map(chosen, plan.cases))
        plan.cases, plan.suites = list(compress(plan.cases, kept)), list(compress(plan.suites, kept))
    before, base_covers = _results(base_side, attempts, plans)
    after, head_covers = _results(head_side, attempts, plans)
    before, after = ([result for result in side if chosen(result.case)] for side in (before, after))
    failures = classify_failures(project, before, after, pull_request=pull_request)
    old, new = by_case(before, aliases), by_case(after, aliases)
    before += [
        _unmeasured(r, base_side) for key, r in new.items() if key not in old and key[1] not in base_covers
    ]
    after += [
        _unmeasured(r, head_side) for key, r in old.items() if key not in new and key[1] not in head_covers
    ]
    history = _history(project, base, head, [old[key] for key in old if key in new] + list(new.values()))
    comparison = judge_results(project.config, base_side, head_side, before, after, failures, history=history)
    notes = [
        f"Nothing {'that matches ' if patterns or targets else ''}is stored for the {role}. "
        "Measure or import it, or compare without --stored."
        for role, results in (("base", old), ("head", new))
        if not results
    ]
    command = ["tracker", "compare", base, *([] if head_snapshot else [head]), "--stored"]
    command += [word for target in targets or () for word in ("--target", target)]
    command += [word for pattern in patterns or () for word in ("-k", pattern)]
    return replace(comparison, notes=(*notes, *comparison.notes), reproduce=shlex.join(command))


def _worth_reading(project: Project, commits: Sequence[str], chosen: Callable[[str], bool]) -> set[str]:
    """The chosen cases, and any one more of each run, which tells what that run covered."""
    runs = project.store.cases_by_run(commits).values()
    return {case for cases in runs for case in (cases[0], *filter(chosen, cases))}


def _results(side: Side, attempts: Sequence[Attempt], plans: Sequence[Plan]) -> tuple[list[Result], set[str]]:
    """Also the targets that were measured in full, where a case that is not there does not exist."""
    place = side.commit, side.snapshot
    own = [a for a in attempts if (a.commit, a.snapshot) == place and a.purpose is not Purpose.CI_JOB]
    # What was measured beside a fork's code speaks only for a commit that has nothing better.
    own = [attempt for attempt in own if attempt.purpose is not Purpose.FORK] or own
    runs = {attempt.run for attempt in own}
    planned = [
        plan
        for plan in plans
        if (plan.commit, plan.snapshot) == place and (plan.purpose is not Purpose.FORK or plan.run in runs)
    ]
    covered = {plan.target for plan in planned if plan.complete}
    covered |= {attempt.target for attempt in own if attempt.purpose is Purpose.IMPORT}
    return summarise(own, planned), covered


def _unmeasured(like: Result, side: Side) -> Result:
    return replace(like, commit=side.commit, snapshot=side.snapshot, attempts=())


def _history(
    project: Project, base: str, head: str, results: Collection[Result]
) -> dict[CaseKey, list[list[Attempt]]]:
    """The attempts at the trunk's stored commits nearest the base, commit by commit. The head has no say."""
    if not results:
        return {}
    trunk, stored = load_trunk(project), project.store.commits()
    centre = trunk.positions.get(base, len(trunk.commits))
    others = [commit.id for commit in trunk.commits if commit.id in stored and commit.id != head]
    nearest = sorted(others, key=lambda commit: abs(trunk.positions[commit] - centre))[:HISTORY_DEPTH]
    cases, targets = {result.case for result in results}, {result.target for result in results}
    series: dict[CaseKey, dict[int, list[Attempt]]] = defaultdict(lambda: defaultdict(list))
    for attempt in filter(trunk.holds, project.store.attempts(commits=nearest, cases=cases, targets=targets)):
        key = aliased(attempt.case, project.config.aliases), attempt.target
        series[key][trunk.positions[attempt.commit]].append(attempt)
    return {key: [commits[position] for position in sorted(commits)] for key, commits in series.items()}
