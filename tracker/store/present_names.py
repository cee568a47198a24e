"""The store as if every case had always had its present name."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tracker.model.facts import Attempt
from tracker.model.records import AlarmDecided, AlarmPartDecided, QuarantineDecided
from tracker.names.aliases import aliased, former_names
from tracker.store.columns import Passes
from tracker.store.record_rows import SomeRecord
from tracker.store.store import Choice, Store


class StoreByPresentNames(Store):
    """Applies the aliases to attempts, passes, and decisions on quarantines and alarms."""

    def __init__(self, store: Store, aliases: Mapping[str, str]) -> None:
        vars(self).update(vars(store))  # sharing its reader spares reading every file's footer again
        self._aliases = aliases

    def attempts(self, *, cases: Choice = None, **choices: Any) -> list[Attempt]:
        if not self._aliases:
            return super().attempts(cases=cases, **choices)
        if cases is not None:
            cases = set().union(*(former_names(case, self._aliases) for case in cases))
        attempts = super().attempts(cases=cases, **choices)
        for attempt in attempts:
            attempt.case = aliased(attempt.case, self._aliases)
        return attempts

    def passes(
        self, commits: Collection[str], keys: Collection[tuple[str, str]], environment: Sequence[str] = ()
    ) -> Passes:
        if not self._aliases:
            return super().passes(commits, keys, environment)
        stored_as = {}
        for case, target in keys:
            stored_as[case, target] = {(name, target) for name in former_names(case, self._aliases)}
        stored = super().passes(commits, set().union(*stored_as.values()), environment)
        passes: Passes = {}
        for key, stored_keys in stored_as.items():
            passes[key] = []
            for stored_key in sorted(stored_keys):
                passes[key] += stored[stored_key]
        return passes

    def records(self, *kinds: type[SomeRecord], keys: Choice = None) -> list[SomeRecord]:
        return [self._renamed(record) for record in super().records(*kinds, keys=keys)]

    def _renamed(self, record: SomeRecord) -> SomeRecord:
        if isinstance(record, QuarantineDecided):
            return replace(record, case=aliased(record.case, self._aliases))
        if isinstance(record, AlarmDecided) and record.shown:
            return replace(record, shown=[aliased(case, self._aliases) for case in record.shown])
        if isinstance(record, AlarmPartDecided):
            return replace(record, cases=[aliased(case, self._aliases) for case in record.cases])
        return record
