"""Turns what a listing and its attempts have shown into tables."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from tracker.footprints.table import FootprintTable, KnownCase
from tracker.model.footprints import Footprint
from tracker.model.work import Case, Listing, ScriptListing


def tables_of(listing: Listing, footprints: Mapping[str, Footprint]) -> Iterator[tuple[str, FootprintTable]]:
    """By file. `footprints` are those of the suites' cases."""
    by_file = defaultdict(list)
    for case in listing.cases:
        by_file[case.file].append(case)
    for file, at_import in listing.suite_footprints.items():
        yield file, FootprintTable.of(_known(by_file[file]), at_import, footprints, shared=at_import)
    for file, script in listing.scripts.items():
        if table := table_of_script(script):
            yield file, table


def table_of_script(script: ScriptListing) -> FootprintTable | None:
    """None for one that did not run to its end."""
    if script.footprint is None:
        return None
    return FootprintTable.of(_known(script.cases), script.footprint, script.case_footprints)


def _known(cases: Iterable[Case]) -> list[KnownCase]:
    return [KnownCase(case.name, case.quick, case.call.locator if case.call else "") for case in cases]
