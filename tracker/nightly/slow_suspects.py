"""Where a case looks slower at a commit that touched it, though its GPU code and outputs may be the same.

Few commits touch a case, so its series can be too short for any step to show.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence

from tracker.compare.samples import samples_of
from tracker.config import Config
from tracker.history.history import History
from tracker.model.changes import ResultChange, Span
from tracker.model.facts import Attempt
from tracker.nightly.result_suspects import newest_measured
from tracker.thresholds import SCREEN_THRESHOLD

TouchedAt = Callable[[str], Collection[str]]  # gives a commit's cases


def slow_suspects(history: History, target: str, touched_at: TouchedAt) -> list[ResultChange]:
    """Each is held against the case's last pass before that commit. Oldest first."""
    steps = _unexplained(history, target, _touched_steps(history, target, touched_at))
    commits = {end for step in steps for end in (step.previous, step.commit)}
    stored = history.project.store_by_present_names.attempts(
        commits=commits, cases={step.case for step in steps}, targets=[target]
    )
    attempts = defaultdict(list)
    for attempt in filter(history.trunk.holds, stored):
        attempts[attempt.commit, attempt.case].append(attempt)
    suspects = []
    for step in steps:
        before, after = attempts[step.previous, step.case], attempts[step.commit, step.case]
        if _looks_slower(before, after, target, history.project.config):
            suspects.append(step)
    return suspects


def _touched_steps(history: History, target: str, touched_at: TouchedAt) -> list[ResultChange]:
    positions = history.trunk.positions
    measured = newest_measured(history, target)
    touched = {commit: sorted(touched_at(commit)) for commit in measured[1:]}
    keys = {(case, target) for cases in touched.values() for case in cases}
    passes = history.project.store_by_present_names.passes(measured, keys)
    steps = []
    for commit, cases in touched.items():
        for case in cases:
            earlier = [passed for passed, *_ in passes[case, target] if positions[passed] < positions[commit]]
            if not earlier:
                continue
            previous = max(earlier, key=positions.__getitem__)
            span = Span.between(positions[previous], positions[commit])
            steps.append(ResultChange(case=case, target=target, commit=commit, previous=previous, span=span))
    return steps


def _unexplained(history: History, target: str, steps: Sequence[ResultChange]) -> list[ResultChange]:
    """A regression that the history shows has its own following up."""
    shown = defaultdict(list)
    for change in history.changes(None, [target]):
        if change.blocks and change.verdict == "regressed" and change.kind == "step":
            shown[change.case].append(change.reach)
    return [step for step in steps if not any(map(step.span.overlaps, shown[step.case]))]


def _looks_slower(before: Sequence[Attempt], after: Sequence[Attempt], target: str, config: Config) -> bool:
    """The two come from separate runs, whose noise would pass a finer threshold than the screen's."""
    for samples in samples_of(before, after, target, config).values():
        if samples.gates and samples.worsening > max(samples.threshold, SCREEN_THRESHOLD):
            return True
    return False
