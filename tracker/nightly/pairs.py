"""The paired measurements with which a round follows up on one target."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from tracker.bisect.run import bisect
from tracker.compare.paired import compare_cases
from tracker.measure.session import Session
from tracker.model.changes import Member
from tracker.model.comparison import Bisection, Comparison
from tracker.model.facts import Purpose
from tracker.names.commit_ids import short_commit
from tracker.nightly.report import TargetReport
from tracker.output.text import printable
from tracker.project.revision import patterns_for, revision_at
from tracker.units import counted

_log = logging.getLogger(__name__)
AUTHOR = "tracker schedule"

Ends = tuple[str, str]


@dataclass
class Pairs:
    session: Session
    report: TargetReport
    suites_from: str | None

    def bisect(self, ends: Ends, name: str, *, only_results: bool = False) -> Bisection:
        target = self.report.target
        _log.info("%s: bisecting %s over %s..%s.", target, printable(name), *map(short_commit, ends))
        patterns = patterns_for(self.session.project, [name])
        with self.session.measuring_for(target, Purpose.BISECT):
            found = bisect(
                self.session,
                *ends,
                target,
                lambda case: case.name == name,
                self.suites_from,
                patterns,
                only_results=only_results,
            )
        self.session.require_device(target)
        if found.first_bad:
            self.report.bisected.append(name)
        return found

    def compare(self, ends: Ends, names: Collection[str], *, glance: bool = False) -> Comparison:
        session, target = self.session, self.report.target
        _log.info(
            "%s: checking %s between %s and %s.",
            target,
            counted(len(names), "suspect"),
            *map(short_commit, ends),
        )
        patterns = patterns_for(session.project, names)
        base, head = (revision_at(session.project, end, self.suites_from, patterns) for end in ends)
        with session.measuring_for(target, Purpose.COMPARE):
            comparison = compare_cases(session, base, head, target, names, glance=glance)
        session.require_device(target)
        return comparison


def cases_of(members: Sequence[Member]) -> set[str]:
    return {member.case for member in members}
