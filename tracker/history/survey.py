"""The trunk's history at one moment. Each part is worked out when first asked for."""

import json
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracker.analysis.changes import Breakage, Change, Incident
from tracker.analysis.segmentation import SOLVED
from tracker.history import decisions
from tracker.history.cache import Cache
from tracker.history.changes import build_breakages, build_changes, verdicts_by_series
from tracker.history.coverage import Census, Coverage
from tracker.history.incidents import build_incidents, identity
from tracker.history.ledger import Ledger
from tracker.history.project import Project
from tracker.history.scan import SCANNED, Scanner
from tracker.history.trunk import load_trunk
from tracker.model import Record

_MEMBERS_REMEMBERED = 10


class Memory:
    """All that outlives a survey, and is kept in the cache."""

    def __init__(self, project: Project) -> None:
        aliases = json.dumps(project.config.aliases, sort_keys=True)
        self._cache = Cache(project.store.address, aliases)
        document, arrays = self._cache.load() or ({}, {})
        self.ledger = Ledger(self._cache, document.get("ledger"))
        self.found = arrays.get("found", np.zeros(0, SCANNED))
        self.solved = arrays.get("solved", np.zeros(0, SOLVED))
        self.order: list[str] = document.get("order", [])  # of the measured commits
        self.basis: str = document.get("basis", "")  # whatever else detection depends on
        self.incidents: dict[str, dict[str, str]] = document.get("incidents", {})  # as last seen, by id

    def solved_of(self, series: int) -> NDArray[Any]:
        return np.compress(self.solved["series"] == series, self.solved)

    def save(self) -> None:
        document: dict[str, Any] = {"order": self.order, "basis": self.basis, "incidents": self.incidents}
        document["ledger"] = self.ledger.document()
        tables = self.ledger.points, self.ledger.outcomes
        blocks = {name for table in tables for name in table.files.values()}
        self._cache.save(document, {"found": self.found, "solved": self.solved}, blocks)
        for table in tables:
            while table.replaced:
                self._cache.discard(table.replaced.pop())


class Survey:
    def __init__(self, project: Project, memory: Memory) -> None:
        self._project, self._memory = project, memory
        self.trunk = load_trunk(project)
        self.records = project.store.records(*decisions.KINDS)
        self.ledger = ledger = memory.ledger
        changed, touched = ledger.update(project, self.trunk)
        evidence = self._reverted(), self._confirmed()
        self.scanner = Scanner(ledger, project.config.metrics, *evidence)

        order = [commit.id for commit in self.trunk.commits if commit.id in ledger.entries]
        reordered = [c for c in order if c not in changed] != [c for c in memory.order if c not in changed]
        basis = repr((project.config.metrics, evidence))
        if reordered or (basis != memory.basis and order):
            touched = np.arange(len(ledger.names.series.names))
        if changed or len(touched):
            memory.found, memory.solved = self.scanner.rescan(touched, memory.found, memory.solved)
            memory.order, memory.basis = order, basis
            memory.save()

    def _reverted(self) -> list[int]:
        return sorted(
            self.ledger.names.commits.numbers[commit.id]
            for commit, following in pairwise(self.trunk.commits)
            if following.subject.startswith(f'Revert "{commit.subject}') and commit.id in self.ledger.entries
        )

    def _confirmed(self) -> list[tuple[int, int, int]]:
        names, measured = self.ledger.names, self.ledger.entries.keys()
        verdicts = verdicts_by_series(self.records, self._project.config.aliases)
        return sorted(
            (number, names.commits.numbers[record.data["previous"]], names.commits.numbers[record.subject])
            for number, series in enumerate(names.series.names if verdicts else ())
            for record in verdicts.get(series[:3], ())
            if record.kind == decisions.CONFIRMED and {record.data["previous"], record.subject} <= measured
        )

    def changes_of(self, series: int | None = None) -> list[Change]:
        found = self._memory.found
        found = found if series is None else found[found["series"] == series]
        aliases = self._project.config.aliases
        return build_changes(found, self.ledger, self.scanner, self.trunk, self.records, aliases)

    @cached_property
    def changes(self) -> list[Change]:
        return self.changes_of()

    @cached_property
    def breakages(self) -> list[Breakage]:
        return build_breakages(self.ledger, self.trunk, self.census.last_result)

    @cached_property
    def census(self) -> Census:
        return Census(self.ledger, self.trunk)

    @cached_property
    def coverage(self) -> list[Coverage]:
        return self.census.coverage(self._project.config.targets)

    @cached_property
    def incidents(self) -> Sequence[Incident]:
        memory = self._memory
        seen = [
            Record(kind=decisions.INCIDENT, subject=id_, data=data) for id_, data in memory.incidents.items()
        ]
        arrivals = {commit: entry.arrived for commit, entry in self.ledger.entries.items()}
        incidents = build_incidents(
            self.changes,
            self.breakages,
            self.trunk,
            arrivals,
            self.records + seen,
            self._project.config.aliases,
        )
        # Keeping the old order lets the older id win where two incidents merge.
        current = {incident.id: identity(incident, _MEMBERS_REMEMBERED) for incident in incidents}
        remembered = {id_: current[id_] for id_ in (*memory.incidents, *current) if id_ in current}
        if remembered != memory.incidents:
            memory.incidents = remembered
            memory.save()
        return incidents
