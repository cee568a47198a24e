"""Keeps apart the results that share a case's name and commit, though their origins differ.

They would pass for reruns: a failure beside a pass for a flake, two times for one noisy time. So the name is
split by the origin's key that differs, as in `test_nan[suite=compiled]`. The split is stored, and holds for
later imports, also of only one of the files. Whichever origin has had the name keeps it, and its series.
A shape, a type or a card splits a name between commits too: another workload is no regression.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from tracker.importers.dedup import ImportedFiles, same_path
from tracker.importers.formats.junit import suite_origin
from tracker.importers.parsing.names import digest, with_parameter
from tracker.importers.parsing.origin import ORIGIN, PATH_KEYS, origin_of
from tracker.importers.parsing.per_run import is_workload
from tracker.importers.pending import PendingFile
from tracker.model.facts import Attempt, Purpose
from tracker.model.records import CasesSplit
from tracker.store import Store

_RECENT_COMMITS = 5  # in which to look for whoever has had a name
_NAME_DIGITS = 12


class _Claim(NamedTuple):
    attempt: Attempt
    pending: PendingFile

    def value(self, key: str) -> str | None:
        return self.pending.folder if key == "folder" else origin_of(self.attempt).get(key)

    def is_renamed_by(self, split: CasesSplit) -> bool:
        return self.value(split.key) not in (None, split.owner)


class Splits:
    def __init__(self, store: Store, imported: ImportedFiles) -> None:
        self._store, self._imported = store, imported
        self._by_case: dict[str, dict[str, CasesSplit]] = defaultdict(dict)  # by a name's digest, then by key
        in_use = imported.splits_in_use()
        for split in store.records(CasesSplit, keys=in_use) if in_use else ():
            for case in split.cases:
                self._by_case[case].setdefault(split.key, split)

    def rename(self, files: Sequence[PendingFile], replaced: Collection[str]) -> None:
        """`replaced` has the stored runs that these files are about to replace."""
        waiting: dict[str, list[_Claim]] = defaultdict(list)
        for pending in files:
            for attempt in pending.attempts:
                waiting[attempt.case].append(_Claim(attempt, pending))
        commits = {attempt.commit for pending in files for attempt in pending.attempts}
        labels: dict[PendingFile, set[tuple[str, str]]] = defaultdict(set)
        made: dict[str, CasesSplit] = {}
        recent = self._imported.recent_commits(_RECENT_COMMITS)
        while waiting:
            settled = self._follow_splits(waiting, labels)
            stored = self._stored(commits, settled, replaced)
            keys = {name: self._differing_key(name, claims, stored[name]) for name, claims in settled.items()}
            described = [name for name, claims in settled.items() if keys[name] or _workload_keys(claims)]
            earlier = self._stored({*recent, *commits}, described, replaced)
            for name in described:
                keys[name] = keys[name] or self._changed_workload(name, settled[name], earlier[name])
            waiting = {name: settled[name] for name, key in keys.items() if key}
            for name, claims in waiting.items():
                owner = self._owner(keys[name], claims, stored[name] or earlier[name])
                id_ = digest(json.dumps([files[0].entry.run, keys[name], owner]), 16)
                split = made.setdefault(id_, CasesSplit(id_, keys[name], [], owner))
                split.cases.append(digest(name, _NAME_DIGITS))
                self._by_case[split.cases[-1]][split.key] = split
                _announce(name, split, claims)
        self._store.add_records(made.values())
        for pending, label in labels.items():
            pending.entry.label = digest(json.dumps(sorted(label)), 16)

    def name_of(self, attempt: Attempt, pending: PendingFile) -> str:
        """By the splits that there are so far."""
        return self._followed(_Claim(attempt, pending))[0]

    def _followed(self, claim: _Claim) -> tuple[str, list[CasesSplit]]:
        name, followed = claim.attempt.case, []
        while applying := [s for s in self._splits_of(name).values() if claim.is_renamed_by(s)]:
            followed.append(applying[0])
            name = with_parameter(name, applying[0].key, claim.value(applying[0].key) or "")
        return name, followed

    def _splits_of(self, name: str) -> Mapping[str, CasesSplit]:
        return self._by_case.get(digest(name, _NAME_DIGITS), {}) if self._by_case else {}

    def _follow_splits(
        self, waiting: Mapping[str, list[_Claim]], labels: dict[PendingFile, set[tuple[str, str]]]
    ) -> dict[str, list[_Claim]]:
        settled: dict[str, list[_Claim]] = defaultdict(list)
        for claim in (claim for claims in waiting.values() for claim in claims):
            attempt, pending = claim
            attempt.case, followed = self._followed(claim)
            for split in followed:
                if split.id not in pending.entry.splits:
                    pending.entry.splits.append(split.id)
                if split.key in PATH_KEYS:
                    labels[pending].add((split.key, claim.value(split.key) or ""))
            settled[attempt.case].append(claim)
        return settled

    def _stored(
        self, commits: Collection[str], cases: Collection[str], replaced: Collection[str]
    ) -> dict[str, list[Attempt]]:
        found = defaultdict(list)
        for attempt in self._store.attempts(commits=commits, cases=cases) if cases else ():
            if attempt.purpose is Purpose.IMPORT and attempt.run not in replaced:
                found[attempt.case].append(attempt)
        return found

    def _differing_key(self, name: str, claims: Sequence[_Claim], stored: Sequence[Attempt]) -> str:
        """The first key in which two results of one commit and target differ. Empty if there is none."""
        if len(claims) + len(stored) < 2:
            return ""
        places: dict[tuple[str, str, str], list[tuple[Mapping[str, str], Attempt]]] = defaultdict(list)
        for attempt, pending in (claim for claim in claims if not claim.pending.is_copy):
            folder = {} if pending.folder is None else {"folder": pending.folder}
            places[attempt.commit, attempt.snapshot, attempt.target].append(
                ({**origin_of(attempt), **folder}, attempt)
            )
        origins = (origin for found in places.values() for origin, _ in found)
        keys = {key for origin in origins for key in origin}
        for attempt in stored:
            if (place := (attempt.commit, attempt.snapshot, attempt.target)) in places:
                places[place].append((_stored_origin(attempt), attempt))
        crowded = [found for found in places.values() if len(found) > 1]
        for key in sorted(keys - self._splits_of(name).keys(), key=_preference):
            if any(_overlap((origin[key], a) for origin, a in found if key in origin) for found in crowded):
                return key
        return ""

    def _changed_workload(self, name: str, claims: Sequence[_Claim], earlier: Sequence[Attempt]) -> str:
        """The first key that says what was run, and differs between commits. Empty if there is none."""
        latest = {attempt.target: attempt.commit for attempt in earlier}
        by_target = defaultdict(list)
        for attempt in earlier:
            if attempt.commit == latest[attempt.target]:
                by_target[attempt.target].append(attempt)
        for claim in claims:
            if not claim.pending.is_copy:
                by_target[claim.attempt.target].append(claim.attempt)
        for key in sorted(_workload_keys(claims) - self._splits_of(name).keys()):
            for attempts in by_target.values():
                results = [(value, a) for a in attempts if (value := origin_of(a).get(key))]
                if _overlap(results) and is_workload(key, {value for value, _ in results}):
                    return key
        return ""

    def _owner(self, key: str, claims: Sequence[_Claim], stored: Sequence[Attempt]) -> str | None:
        """The value that keeps the plain name. None if no series is worth continuing."""
        rivals = [claim for claim in claims if claim.value(key) is not None]
        values = list(dict.fromkeys(claim.value(key) for claim in rivals))
        targets = {claim.attempt.target for claim in rivals}
        stored = [attempt for attempt in stored if attempt.target in targets]
        if not stored:
            return "" if "" in values else None
        latest = [attempt for attempt in stored if attempt.commit == stored[-1].commit]
        known = {value for attempt in latest if (value := _stored_origin(attempt).get(key)) is not None}
        is_rival = any(claim.attempt.commit == latest[0].commit for claim in rivals)
        if len(known) == 1 and (is_rival or is_workload(key, known) or not known.isdisjoint(values)):
            return known.pop()
        # The store does not say, as release 0.1 kept no origins.
        entries = [entry for attempt in latest if (entry := self._imported.entry_of(attempt.run))]
        of_same_file = [c for c in rivals if any(same_path(entry, c.pending.entry) for entry in entries)]
        rivals = of_same_file or rivals
        nearest = {_nearest(attempt, rivals).value(key) for attempt in latest}
        return nearest.pop() if len(nearest) == 1 else None  # else the series was a mixture


def _workload_keys(claims: Sequence[_Claim]) -> set[str]:
    keys = {key for claim in claims for key in origin_of(claim.attempt)}
    return set(filter(_may_be_workload, keys))


@lru_cache(maxsize=4096)
def _may_be_workload(key: str) -> bool:
    return is_workload(key, ())


def _stored_origin(attempt: Attempt) -> Mapping[str, str]:
    return (
        suite_origin(attempt.suite) if attempt.suite and ORIGIN not in attempt.details else origin_of(attempt)
    )


def _preference(key: str) -> tuple[int, bool, str]:
    """What a file says before what its path says."""
    return PATH_KEYS.index(key) if key in PATH_KEYS else -1, key != "suite", key


def _overlap(results: Iterable[tuple[str, Attempt]]) -> bool:
    """Whether two values give the same metric. A case's time and its memory may well come in two files."""
    metrics: dict[str, set[str]] = defaultdict(set)
    for value, attempt in results:
        metrics[value].update([found.metric for found in attempt.measurements] or [""])
    counts = Counter(metric for some in metrics.values() for metric in some)
    return len(metrics) > 1 and ("" in counts or max(counts.values()) > 1)


def _nearest(stored: Attempt, claims: Sequence[_Claim]) -> _Claim:
    """By its first value. For a plain test, the first claim."""

    def distance(claim: _Claim) -> float:
        pairs = ((old, claim.attempt.measurement(old.metric)) for old in stored.measurements)
        return next((abs(new.value - old.value) for old, new in pairs if new), float("inf"))

    return min(claims, key=distance)


def _announce(name: str, split: CasesSplit, claims: Sequence[_Claim]) -> None:
    for claim in claims:
        if claim.is_renamed_by(split):
            example = with_parameter(name, split.key, claim.value(split.key) or "")
            text = f"told cases of one name apart by their {split.key}: {example}."
            if split.key in ("file", "folder"):
                text += " If the files are reruns, forget these runs and import them with one --name."
            claim.pending.file.notice(text, f"split {split.key}")
