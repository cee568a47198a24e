"""A few samples of a call that is not wanted as a case, for a script that needs its time."""

import time
from collections.abc import Iterator

from tracker.harness.cases.definition import CaseDefinition
from tracker.harness.timing.gpu_timers import NothingRanError
from tracker.harness.timing.hardware import Hardware
from tracker.harness.timing.rounds import Round

_MOST_ROUNDS = 3
_SECONDS = 0.01  # no round begins after this long


def brief_samples(case: CaseDefinition, device: Hardware) -> list[float]:
    """Empty if the call runs nothing on the device."""

    def rounds() -> Iterator[Round]:
        deadline = time.perf_counter() + _SECONDS
        for _ in range(_MOST_ROUNDS):
            yield Round(case, device.torch_device, 0)
            if time.perf_counter() > deadline:
                return

    case.build(device.torch_device)  # a graph is captured before the profiler starts
    try:
        turn = device.take_turn(rounds, first_calls_only=False, brief=True)
    except NothingRanError:
        return []
    return [sample for samples in turn.rounds for sample in samples]
