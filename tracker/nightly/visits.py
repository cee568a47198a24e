"""Plans a visit to one of the trunk's commits: the cases that it can touch, and no others."""

from collections.abc import Collection
from dataclasses import dataclass

from tracker.footprints.choice import Choice, choose, reconsider
from tracker.footprints.known import NearFootprints
from tracker.measure.run import Selection
from tracker.measure.session import Session
from tracker.model.comparison import FEW_CASES
from tracker.model.work import FirstLook, Listing
from tracker.project.revision import Revision


@dataclass
class Visit:
    previous: str  # the commit since which the others are untouched
    untouched: Collection[str]
    is_in_doubt: bool  # the newest commit must still run some of them
    listing: Listing  # of the files that had to be listed


def plan_visit(
    session: Session,
    target: str,
    previous: Revision,
    revision: Revision,
    selection: Selection,
    *,
    is_newest: bool,
) -> Visit | None:
    """None where the commit needs a whole run. Only the newest must settle what is only in doubt."""
    if not session.footprints.can_serve(revision):
        return None

    def chosen(near: NearFootprints) -> Choice:
        return choose(near, revision, quick=selection.quick, puts_off_doubts=not is_newest)

    choice = chosen(near := session.footprints.near(previous, target))
    if not choice.untouched or (selection.patterns and choice.known <= FEW_CASES):
        return None
    listing = Listing()
    if not choice.spares_everything:
        choice = chosen(
            near := session.footprints.near(previous, target, session.environment_of(target, revision))
        )
        session.spared[revision, target] = choice.spared
        [listing] = session.list_cases(target, [revision], FirstLook.FULL)
        has_lost_cases = not choice.touched <= {case.name for case in listing.cases}
        if has_lost_cases and not listing.problems:  # only a whole plan shows at once that they are gone
            del session.spared[revision, target]
            return None
        reconsider(choice, near, revision, [listing], puts_off_doubts=not is_newest)
    surely = choice if is_newest else choose(near, revision, quick=selection.quick)
    is_sure = (
        choice.untouched.keys() <= surely.untouched.keys() and choice.spared.files <= surely.spared.files
    )
    return Visit(previous.commit, choice.untouched, not is_sure, listing)
