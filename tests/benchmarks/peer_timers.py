"""Other timers, with their own defaults but for a limit on time. Each gives every call's samples, in seconds.

`turn(work)` runs the work while no other process does any.
"""

import json
import tempfile
import warnings
from pathlib import Path

NVBENCH_SECONDS = 0.4  # for each kernel; by default it may take 15
FLASHINFER_MILLISECONDS = 20  # of timed work, which takes it about as long; by default 100


def do_bench(calls, turn):
    from triton.testing import do_bench as timer

    return {name: _seconds(turn(timer, call, return_mode="all")) for name, call in calls.items()}


def flashinfer(calls, turn):
    """Needs the packages flashinfer-python and cupti-python."""
    from flashinfer.testing.utils import bench_gpu_time_with_cupti as timer

    warnings.filterwarnings("error", ".*Falling back")
    limit = {"repeat_time_ms": FLASHINFER_MILLISECONDS}
    return {name: _seconds(turn(timer, call, **limit)) for name, call in calls.items()}


def nvbench(calls, turn):
    """Needs the package cuda-bench. It gives only its summary, with cold caches."""
    import torch
    from cuda import bench

    def measure(state):
        call = calls[state.get_string("case")]

        def launch(_):
            call()

        with torch.cuda.stream(torch.cuda.ExternalStream(state.get_stream().addressof())):
            call()
            torch.cuda.synchronize()
            turn(state.exec, launch, batched=False)

    bench.register(measure).add_string_axis("case", list(calls))
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        bench.run_all_benchmarks(
            ["nvbench", "--quiet", "--timeout", str(NVBENCH_SECONDS), "--json", str(report)]
        )
        states = json.loads(report.read_text())["benchmarks"][0]["states"]
    found = {}
    for name, state in zip(calls, states, strict=True):
        summaries = {summary["tag"]: summary for summary in state["summaries"]}
        summary = summaries.get("nv/cold/time/gpu/median") or summaries["nv/cold/time/gpu/mean"]
        found[name] = [float(summary["data"][0]["value"])]
    return found


def _seconds(milliseconds):
    return [float(sample) / 1000 for sample in milliseconds]


PEERS = {timer.__name__: timer for timer in (do_bench, nvbench, flashinfer)}
