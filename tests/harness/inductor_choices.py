"""Has Inductor's real code make each kind of choice with random times, and prints what it chose.

Only the last step is a stand-in: the benchmarker's timing of a call. Usage: FOLDER ROWS
"""

import contextlib
import json
import random
import sys
import types
from pathlib import Path
from unittest.mock import Mock

import torch
import triton
import triton.language as tl
from torch._inductor import config, select_algorithm
from torch._inductor.fx_passes import pad_mm
from torch._inductor.runtime import benchmarking, hints, triton_heuristics
from triton.runtime.autotuner import Autotuner

from tracker.harness.tuning.autotune import Autotuning
from tracker.harness.tuning.kept_times import KeptTimes

folder, rows = Path(sys.argv[1]), int(sys.argv[2])
held, timed = [], []


@contextlib.contextmanager
def hold_card():
    held.append(True)
    yield
    held.pop()


def random_time(benchmarker, call, **_):
    timed.append(bool(held))
    return random.SystemRandom().uniform(1, 2)


type(benchmarking.benchmarker).benchmark_gpu = benchmarking.Benchmarker.benchmark_cpu = random_time
Autotuning(KeptTimes(folder, "card", hold_card), lambda *_, **__: None)


def padding():
    pad_mm.is_mm_compute_bound = lambda *_: True
    pad_mm.should_exclude_padding_time = lambda match, name: name == "mat2"
    pad_mm.is_padded_faster = lambda key, plain, padded: [plain, padded]
    one, other, bias = torch.ones(rows, 33), torch.ones(33, 35), torch.ones(35)
    aten = torch.ops.aten
    return [
        pad_mm._should_pad(None, one, other, aten.mm),
        pad_mm._should_pad(None, one, other, aten.addmm, bias),
        pad_mm._should_pad(None, one[None], other[None], aten.bmm),
    ]


def triton_poi_fused_0(x, xnumel, XBLOCK: tl.constexpr):
    tl.store(x + tl.arange(0, XBLOCK), 0.0)


class Launcher:
    cache_hash = ""

    def __init__(self, config):
        self.config, self.n_regs, self.n_spills, self.shared = config, 0, 0, 0


def descent():
    device = hints.DeviceProperties("cpu", 0, 1, 0, warp_size=32, max_threads_per_block=1024)
    configs = [triton.Config({"XBLOCK": size}) for size in (16, 32)]
    tuner = triton_heuristics.CachingAutotuner(
        triton.JITFunction(triton_poi_fused_0),
        triton_meta={"device": device, "signature": {"x": "*fp32"}, "constants": {}},
        configs=configs,
        save_cache_hook=None,
        mutated_arg_names=[],
        optimize_mem=False,
        heuristic_type=hints.HeuristicType.POINTWISE,
        size_hints={"x": rows * 64},
        inductor_meta={},
    )
    tuner.launchers = list(map(Launcher, configs))
    tuner._precompile_config = lambda config: types.SimpleNamespace(make_launcher=lambda: Launcher(config))
    raced = tuner.benchmark_all_configs()
    best = tuner.coordinate_descent_tuning(min(raced, key=raced.get))
    return [*tuner.coordesc_tuner.cached_benchmark_results.values(), str(best.config)]


def templates():
    found = []
    lookup = select_algorithm.AlgorithmSelectorCache.lookup

    def noted(*args, **kwargs):
        timings = lookup(*args, **kwargs)
        found[:] = timings.values()
        return timings

    select_algorithm.AlgorithmSelectorCache.lookup = noted
    layer = torch.nn.Linear(64, 64, bias=False)
    with config.patch(max_autotune=True, freezing=True), torch.no_grad():
        torch.compile(layer)(torch.ones(rows, 64))
    return found[:2]


def eager_launches():
    """Tuners that compiled code launches from a function which Dynamo leaves alone."""
    kernel = types.SimpleNamespace(
        src="", cache_key="", fn=lambda x: None, run=torch.compiler.disable(Mock())
    )
    tuners = [Autotuner(kernel, ["x"], [], [], None, None) for _ in range(12)]

    @torch.compiler.disable(recursive=False)
    def launch(x):
        for tuner in tuners:
            tuner[(1,)](x)

    with torch._dynamo.config.patch(fail_on_recompile_limit_hit=True):
        torch.compile(lambda x: (launch(x), x.sin()), backend="eager")(torch.ones(1))


eager_launches()
chosen = {
    choose.__name__: choose() for choose in (padding, descent, templates) if choose.__name__ in sys.argv
}
raced = list(timed)
by_a_benchmark = [benchmarking.benchmarker.benchmark_gpu(torch.ones) for _ in range(2)]
print(json.dumps({"chosen": chosen, "held": raced, "by_a_benchmark": by_a_benchmark}))
