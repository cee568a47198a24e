"""Splits a run's cases into batches, by how long each usually takes and where it usually runs."""

import contextlib
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from tracker.errors import InfraError
from tracker.model.facts import Attempt, Outcome, Purpose
from tracker.model.work import Case, DeviceId
from tracker.store import Store

_RECENT_COMMITS = 4
_BATCHES_PER_DEVICE = 4
_MOST_SHARE = 1.1
_UNKNOWN_DURATION = 1.0
_SCRIPT_START = 3.0


@dataclass(frozen=True, eq=False)
class Batch:
    cases: list[Case]
    # Ray treats devices as alike, but two of one model can differ by more than the change sought.
    usual_device: DeviceId | None = None
    avoid_node: str = ""  # its id
    cut_offs: int = 0  # how often a device has failed while measuring this very case
    failed_on: DeviceId | None = None  # set for the last retry of cases that failed there


class CaseTimings:
    """How long each case usually takes on a target, and on which device it usually runs."""

    def __init__(self) -> None:
        self.durations: dict[str, float] = {}
        self._visits: dict[str, Counter[str]] = defaultdict(Counter)
        self._suites: dict[str, set[str]] = defaultdict(set)  # each one's cases
        self._recalled = False

    def note(self, attempt: Attempt) -> None:
        self._suites[attempt.suite].add(attempt.case)
        if attempt.duration:
            self.durations[attempt.case] = attempt.duration
        if attempt.outcome is Outcome.PASSED and attempt.purpose is Purpose.RUN:
            self._visits[attempt.case][attempt.environment.get("card", "")] += 1

    def add_up_scripts(self, scripts: Sequence[Case]) -> None:
        """A first pass takes as long as all its cases, and runs where they usually do."""
        for script in scripts:
            cases = self._suites[script.suite] - {script.name}
            self.durations[script.name] = _SCRIPT_START + sum(self.durations.get(case, 0) for case in cases)
            if visits := sum((self._visits.get(case, Counter()) for case in cases), Counter[str]()):
                self._visits[script.name] = visits

    def recall(self, store: Store, target: str) -> None:
        """Reads the store, once. If it is away, cases are shared out by their number."""
        if not self._recalled:
            self._recalled = True
            with contextlib.suppress(InfraError):
                plans = store.plans(targets=[target])
                # A bisect's plans are many and narrow, and say nothing of the other cases.
                widest = max((len(plan.cases) for plan in plans[-100:]), default=0)
                commits = [plan.commit for plan in plans if 2 * len(plan.cases) >= widest]
                recent = list(dict.fromkeys(reversed(commits)))[:_RECENT_COMMITS]
                for attempt in store.attempts(commits=recent, targets=[target]):
                    self.note(attempt)

    def usual_devices(self, nodes: Collection[str]) -> dict[str, DeviceId]:
        """Each case's commonest device, if it is on a node of one of these names."""
        usual = {
            case: DeviceId.from_stored(max(reversed(visits), key=visits.__getitem__))
            for case, visits in self._visits.items()
        }
        return {case: device for case, device in usual.items() if device.node in nodes}


def split_among(
    cases: Sequence[Case],
    devices: int,
    durations: Mapping[str, float],
    usual_devices: Mapping[str, DeviceId] | None = None,
    longest: float = math.inf,
) -> list[Batch]:
    """Batches of about equal duration, longest first. Devices take the next batch as they fall idle.

    A case stays on its usual device, unless that one has clearly more than its share.
    """
    commands: dict[str, list[Case]] = defaultdict(list)
    for case in cases:
        commands[case.command].append(case)
    cases = commands.pop("", [])
    # One run of a command serves all its cases.
    whole = [Batch(cases, (usual_devices or {}).get(cases[0].name)) for cases in commands.values()]
    usual = sum(durations.values()) / len(durations) if durations else _UNKNOWN_DURATION
    costs = [durations.get(case.name) or usual for case in cases]
    share = sum(costs) / max(devices, 1)
    groups: dict[DeviceId | None, list[int]] = defaultdict(list)
    loads: dict[DeviceId | None, float] = defaultdict(float)
    for index in sorted(range(len(cases)), key=costs.__getitem__, reverse=True):
        device = usual_devices.get(cases[index].name) if usual_devices else None
        if device and loads[device] and loads[device] + costs[index] > share * _MOST_SHARE:
            device = None
        groups[device].append(index)
        loads[device] += costs[index]
    size = min(longest, share / _BATCHES_PER_DEVICE if devices > 1 else share)
    packed = [
        (load, device, members)
        for device, group in groups.items()
        for load, members in _stretches(sorted(group), costs, math.ceil(loads[device] / size - 1e-6))
    ]
    packed.sort(key=lambda batch: -batch[0])
    return whole + [Batch([cases[index] for index in members], device) for _, device, members in packed]


def _stretches(listed: Sequence[int], costs: Sequence[float], count: int) -> list[tuple[float, list[int]]]:
    """Neighbours stay together, since each file in a batch costs new processes, and a script its set-up."""
    size = sum(costs[index] for index in listed) / max(1, count)
    members: dict[int, list[int]] = defaultdict(list)
    start = 0.0
    for index in listed:
        members[int((start + costs[index] / 2) / size)].append(index)
        start += costs[index]
    return [(sum(costs[index] for index in indexes), indexes) for indexes in members.values()]
