"""Stores the footprints that a run takes. A table that the store has is not written again."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Sequence

from tracker.errors import TrackerError
from tracker.footprints.diff import ALL
from tracker.footprints.known import Footprints, NearFootprints
from tracker.footprints.table import FootprintTable
from tracker.footprints.taken import tables_of
from tracker.model.facts import Attempt, Outcome
from tracker.model.footprints import COPIES_PYTHON, Footprint
from tracker.model.records import FootprintsTaken, FootprintTableStored, Record, TableTaken
from tracker.model.work import Listing
from tracker.project.revision import Revision

_log = logging.getLogger(__name__)


class FootprintRecorder:
    def __init__(self, footprints: Footprints, run: str) -> None:
        self._footprints, self._run = footprints, run
        self._listings: dict[Revision, dict[str, Listing]] = defaultdict(dict)  # by target
        self._cases: dict[tuple[Revision, str], dict[str, Footprint]] = defaultdict(dict)
        self._distinct: dict[Footprint, Footprint] = {}  # ten thousand cases may have a dozen

    @property
    def revisions(self) -> list[Revision]:
        return list(self._listings)

    def note_listing(self, revision: Revision, target: str, listing: Listing, *, is_trusted: bool) -> None:
        if (
            is_trusted
            and not (revision.snapshot or revision.is_variant)
            and self._footprints.can_serve(revision)
        ):
            self._listings[revision][target] = listing
        for script in listing.scripts.values():
            self._cases[revision, target] |= script.case_footprints

    def footprint_of(self, revision: Revision, target: str, case: str) -> Footprint:
        """As this run has taken it. A suite's case lacks what its import ran."""
        return self._cases[revision, target].get(case, Footprint())

    def note_case(self, revision: Revision, target: str, case: str, footprint: Footprint) -> None:
        known = self._cases[revision, target]
        footprint |= known.get(case, Footprint())
        known[case] = self._distinct.setdefault(footprint, footprint)

    def release(self, revision: Revision) -> None:
        for key in [key for key in self._cases if key[0] is revision]:
            del self._cases[key]

    def write(self, revision: Revision, attempts: Sequence[Attempt]) -> None:
        """Without footprints cases only run again, so no trouble here may cost a verdict."""
        for target, listing in self._listings.pop(revision, {}).items():
            try:
                self._write(
                    revision, target, listing, [attempt for attempt in attempts if attempt.target == target]
                )
            except TrackerError as error:
                _log.warning("The footprints were not stored: %s", error)

    def _write(self, revision: Revision, target: str, listing: Listing, attempts: Sequence[Attempt]) -> None:
        footprints = self._cases[revision, target]
        environment = next((attempt.environment for attempt in attempts if attempt.process), None)
        if environment is None or environment.get("build") == COPIES_PYTHON:
            return
        near = self._footprints.near(revision, target, environment)
        failed = {attempt.case for attempt in attempts if attempt.outcome.is_failure}
        skipped = {attempt.case for attempt in attempts if attempt.outcome is Outcome.SKIPPED}
        tried = {attempt.case for attempt in attempts}
        texts, taken = {}, {}
        for file, table in tables_of(listing, footprints):
            table.skipped = table.named(skipped)
            table.keep_only(table.named(tried))  # a script's other calls were never made warm
            failing = table.named(failed)
            if file in near.tables:
                lacking = ~table.named(tried) | failing
                table.take_over(near.tables[file].table, lacking, near.holding(file, ALL))
            table.known = self._true_of_the_commit(near, table) & ~failing
            table.stale |= failing  # or one that always fails would be run at every commit of the trunk
            text = table.to_text()
            digest = hashlib.sha256(text.encode()).hexdigest()[:20]
            texts[digest], taken[file] = text, TableTaken(digest, near.setting.values_of(table.variables))
        stored = self._footprints.tables(list(texts))
        records: list[Record] = [FootprintTableStored(*new) for new in texts.items() if new[0] not in stored]
        setting, software = near.setting.digest, near.setting.software(environment)
        records.append(
            FootprintsTaken(
                target,
                self._run,
                revision.commit,
                revision.suites_from,
                setting,
                software,
                listing.files,
                taken,
            )
        )
        self._footprints.project.store.add_records(records)

    def _true_of_the_commit(self, near: NearFootprints, table: FootprintTable) -> int:
        """A working tree's untracked files may have sent a case another way than its commit would."""
        if not near.revision.is_working_tree:
            return table.known
        committed = self._footprints.trees.at(near.revision.commit, "", near.revision)
        return near.diff_from(committed).untouched(table, table.known, table.users)
