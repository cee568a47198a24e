"""Leaves out the suites and scripts in which `-k` is known to match nothing."""

import contextlib

from tracker.errors import InfraError
from tracker.footprints.choice import choose
from tracker.measure.session import Session
from tracker.project.revision import Revision


def spare_unasked_files(session: Session, target: str, first: Revision, last: Revision) -> None:
    """Before they are listed."""
    footprints = session.footprints
    if not (last.patterns and footprints.can_serve(first) and footprints.can_serve(last)):
        return
    with contextlib.suppress(InfraError):  # a run outlasts a store that is away, and lists every file
        if not footprints.near(first, target).tables:  # then no node need be asked
            return
        if environment := session.environment_of(target, first):
            choice = choose(footprints.near(first, target, environment), last)
            session.spared[first, target] = session.spared[last, target] = choice.sparing_no_case().spared
