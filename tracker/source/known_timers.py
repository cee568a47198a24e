"""The timing functions that need no entry under `timers`, by the names under which they are defined."""

TRITON_TIMERS = (
    "triton.testing.do_bench",
    "triton.testing.do_bench_cudagraph",
    "triton.testing.do_bench_proton",
    "triton.testing.do_bench_cudagraph_proton",
)
BENCHMARKERS = "torch._inductor.runtime.benchmarking"
INDUCTOR_TIMERS = (
    "torch._inductor.utils.do_bench_using_profiling",
    f"{BENCHMARKERS}.Benchmarker.benchmark",
    f"{BENCHMARKERS}.Benchmarker.benchmark_cpu",
    f"{BENCHMARKERS}.Benchmarker.benchmark_gpu_with_cuda_graph",
    f"{BENCHMARKERS}.TritonBenchmarker.benchmark_gpu",
    f"{BENCHMARKERS}.InductorBenchmarker.benchmark_gpu",
    f"{BENCHMARKERS}.TorchProfilerBenchmarker.benchmark_gpu",
)


def is_built_in(name: str) -> bool:
    """Inductor's benchmarker is mostly used through its instance, so any name for its methods counts."""
    if name.startswith(f"{BENCHMARKERS}."):
        return any(name.endswith(timer[timer.rindex(".") :]) for timer in INDUCTOR_TIMERS)
    return name in TRITON_TIMERS or name in INDUCTOR_TIMERS
