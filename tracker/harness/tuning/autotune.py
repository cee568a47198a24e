"""Pins the tuners of one process, and says what they have done for the case in hand."""

import contextlib

from tracker.harness.fingerprint.cupti import CuptiRecorder
from tracker.harness.fingerprint.launches import Recorder
from tracker.harness.tuning.autotune_candidates import Note
from tracker.harness.tuning.cudnn_races import CudnnRaces
from tracker.harness.tuning.inductor_timing import InductorTiming
from tracker.harness.tuning.kept_times import KeptTimes
from tracker.harness.tuning.triton_tuners import TritonTuners


class Autotuning:
    def __init__(self, times: KeptTimes, note: Note, recorder: Recorder | None = None) -> None:
        self.times = times
        self.triton = TritonTuners(times, note)
        inductor = InductorTiming(times)
        pins = [
            _hide_from_dynamo,
            self.triton.pin,
            inductor.pin_benchmarker,
            inductor.pin_configs,
            inductor.pin_templates,
        ]
        if isinstance(recorder, CuptiRecorder):
            pins.append(CudnnRaces(times, recorder).pin)
        for pin in pins:
            with contextlib.suppress(ImportError, AttributeError):  # the table of private names tells of it
                pin()

    def reset(self) -> None:
        self.triton.reset()
        self.times.were_recalled = False


def _hide_from_dynamo() -> None:
    """It would compile our wrappers anew for each tuner, until it reached its limit."""
    from torch._dynamo import trace_rules

    trace_rules.add("tracker.harness")
