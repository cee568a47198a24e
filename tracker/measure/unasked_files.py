"""Leaves out the suites and scripts in which `-k` is known to match nothing."""

import contextlib

from tracker.errors import InfraError
from tracker.footprints.choice import choose
from tracker.measure.session import Session
from tracker.model.work import Case
from tracker.project.revision import Revision


def spare_unasked_files(session: Session, target: str, first: Revision, last: Revision) -> list[Case]:
    """Before they are listed. Returns their cases, from which an error can suggest a name."""
    footprints = session.footprints
    if not (last.patterns and footprints.can_serve(first) and footprints.can_serve(last)):
        return []
    with contextlib.suppress(InfraError):  # a run outlasts a store that is away, and lists every file
        if not footprints.near(first, target).tables:  # then no node need be asked
            return []
        if environment := session.environment_of(target, first):
            near = footprints.near(first, target, environment)
            spared = choose(near, last).sparing_no_case().spared
            session.spared[first, target] = session.spared[last, target] = spared
            tables = (near.tables[file].table for file in spared.files)
            return [Case(case.name, suite="") for table in tables for case in table.cases]
    return []
