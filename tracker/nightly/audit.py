"""After a whole run, checks that the cases which footprints ruled out are indeed as they were."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence

from tracker.compare.explain import environment_changes
from tracker.compare.paired import compare_cases
from tracker.compare.samples import same_code
from tracker.footprints.choice import choose
from tracker.measure.session import Session
from tracker.model.facts import Attempt, Outcome, Purpose
from tracker.model.outputs import Agreement
from tracker.model.records import SkipRefuted
from tracker.names.commit_ids import short_commit
from tracker.nightly.backlog import Backlog
from tracker.nightly.pairs import AUTHOR
from tracker.project.revision import Revision
from tracker.units import counted

_log = logging.getLogger(__name__)

Passes = dict[str, list[Attempt]]  # by case


def audit(
    session: Session,
    target: str,
    backlog: Backlog,
    line: Sequence[str],
    revision_of: Callable[[str], Revision],
) -> None:
    """`line` goes from the last whole run to this one."""
    newest = revision_of(line[-1])
    if not session.footprints.can_serve(newest):
        return
    unchecked = _passes(backlog.attempts(line[-1]))
    for commit in reversed(line[:-1]):
        suspects = set()
        for case, before in _passes(backlog.attempts(commit)).items():
            if case in unchecked and _seems_changed(before, unchecked.pop(case)):
                suspects.add(case)
        if suspects:
            earlier = revision_of(commit)
            suspects &= choose(session.footprints.near(earlier, target), newest).untouched.keys()
            _confirm(session, target, earlier, revision_of(line[-1]), suspects)


def _passes(attempts: Sequence[Attempt]) -> Passes:
    passes = defaultdict(list)
    for attempt in attempts:
        if attempt.outcome is Outcome.PASSED:
            passes[attempt.case].append(attempt)
    return passes


def _seems_changed(before: Sequence[Attempt], after: Sequence[Attempt]) -> bool:
    """Outputs count only where each side repeats its own."""
    old, new = ({attempt.facts.outputs for attempt in side} for side in (before, after))
    has_other_outputs = len(old) == len(new) == 1 and old != new
    return (has_other_outputs or same_code(before, after) is False) and not environment_changes(before, after)


def _confirm(
    session: Session, target: str, earlier: Revision, newest: Revision, cases: Collection[str]
) -> None:
    """In pairs: an autotuner that has chosen anew changes a fingerprint too."""
    if not cases:
        return
    _log.info(
        "%s: auditing %s since %s.", target, counted(len(cases), "skipped case"), short_commit(earlier.commit)
    )
    with session.measuring_for(target, Purpose.COMPARE):
        differences = compare_cases(session, earlier, newest, target, cases, glance=True).differences
    changed = {
        found.case for found in differences if found.same_code is False or found.outputs is Agreement.DIFFERS
    }
    if changed:
        record = SkipRefuted(target, newest.commit, earlier.commit, sorted(changed), author=AUTHOR)
        session.project.store.add_record(record)
