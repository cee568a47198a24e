"""Each built-in timing function on a real card, where its call is captured, replayed and fingerprinted."""

from collections import Counter

import pytest

from tracker.measure.listing import local_target
from tracker.store import Store

pytestmark = pytest.mark.skipif(local_target() == "cpu", reason="needs a GPU")

SCRIPT = """
    import torch
    from torch.utils.benchmark import Timer
    from triton.testing import Benchmark, do_bench, do_bench_cudagraph, perf_report

    def bench(timer):
        x = torch.randn(1 << 22, device="cuda", requires_grad=timer == "backward")
        if timer == "plain":
            return do_bench(lambda: x.sin())
        if timer == "graph":
            return do_bench_cudagraph(lambda: x.sin())
        if timer == "backward":
            y = x.sum()
            return do_bench(lambda: y.backward(retain_graph=True), grad_to_none=[x])
        return Timer("x.sin()", globals={"x": x}).blocked_autorange().median

    @perf_report(Benchmark(["offset"], [0, 1 << 40, 1], "kind", ["take"], ["take"], "take", {}))
    def report(offset, kind):
        x, at = torch.randn(1 << 20, device="cuda"), torch.arange(1 << 10, device="cuda") + offset
        return do_bench(lambda: x[at])

    for timer in ("plain", "graph", "backward", "statement"):
        print(1 / bench(timer))
    report.run()
"""


@pytest.fixture(scope="module")
def results(make_committed):
    subject = make_committed('retries = 0\n[scripts.all]\nfiles = ["timers.py"]', {"timers.py": SCRIPT})
    return {own["case"]: own for own in subject.json("run", "--processes", "2", code=1)["results"]}


def of_timer(results, timer):
    [found] = [own for case, own in results.items() if f"timer={timer}" in case]
    return found


def test_a_crash_on_the_card_costs_one_case(results):
    failed = [case for case, own in results.items() if own["outcome"] != "passed"]
    assert (failed, len(results)) == ([f"timers.report[kind=take,offset={1 << 40}]"], 7)


def test_every_timer_sees_the_same_kernel(results):
    found = [of_timer(results, timer) for timer in ("plain", "graph", "statement")]
    assert [own["metrics"]["launches"]["value"] for own in found] == [1, 1, 1]
    assert len({own["kernels"][0]["name"] for own in found}) == 1
    assert found[0]["details"]["fingerprint"] == found[2]["details"]["fingerprint"]


def test_peak_memory_is_that_of_the_call_alone(results):
    assert of_timer(results, "plain")["metrics"]["peak_memory"]["value"] == 4 << 22


def test_gradients_are_not_accumulated(results):
    assert not any("add" in own["name"].lower() for own in of_timer(results, "backward")["kernels"])


TUNED = """
    import os, torch, triton, triton.language as tl

    # The first needs more shared memory than any card has, and the second is far the slower of the rest.
    CANDIDATES = [(512, 64), (16, 4096), (16, 1)]

    def note_racer(arguments, exception):
        if arguments["STEPS"] == 4096:
            open(f"{os.environ['RACERS']}/{os.getpid()}", "w").close()

    CONFIGS = [triton.Config({"K": k, "STEPS": n}, num_stages=4) for k, n in CANDIDATES]

    @triton.autotune(CONFIGS, key=[], post_hook=note_racer)
    @triton.jit
    def product(x, y, K: tl.constexpr, STEPS: tl.constexpr):
        side, inner = tl.arange(0, 64), tl.arange(0, K)
        total = tl.zeros((64, 64), tl.float32)
        for step in range(STEPS):
            left = tl.load(x + step % 2 * 64 + side[:, None] * K + inner[None, :])
            total += tl.dot(left, tl.load(x + step % 2 * 64 + inner[:, None] * 64 + side[None, :]))
        tl.store(y + side[:, None] * 64 + side[None, :], total)

    x, y = torch.randn(1 << 17, device="cuda").half(), torch.empty(64, 64, device="cuda")
    shifted = torch.compile(lambda x: x.sin() + 1)
    for name, call in {"triton": lambda: product[(1,)](x, y), "inductor": lambda: shifted(x)}.items():
        call()
        triton.testing.do_bench(call)
"""


def test_a_race_in_the_set_up_is_run_once_and_its_candidates_are_no_cases(make_committed, tmp_path):
    subject = make_committed('[scripts.all]\nfiles = ["tuned.py"]', {"tuned.py": TUNED})
    found = subject.json("run", "--processes", "2", env={"RACERS": str(tmp_path)})["results"]
    assert len(found) == 2 and any("K=16, STEPS=1," in own["details"].get("autotune", "") for own in found)
    assert len(list(tmp_path.iterdir())) == 1


AS_WRITTEN = """
    import gc, torch
    from triton.testing import do_bench, do_bench_cudagraph

    def by_events(fn):
        fn()
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        start.record()
        for _ in range(3):
            fn()
        end.record()
        end.synchronize()
        return start.elapsed_time(end) / 3

    x = torch.randn(1 << 26, device="cuda", requires_grad=True)

    def without_collector():
        assert not (torch.cuda.is_current_stream_capturing() and gc.isenabled())
        return x.detach().cos()

    # A compiled backward pass gives its buffers away, unless its first call keeps the graph.
    compiled = torch.compile(lambda x: x.sin().exp().sin().sum())
    y = compiled(x)
    do_bench(lambda: y.backward(retain_graph=True), grad_to_none=[x])
    compiled(x).backward()
    do_bench_cudagraph(without_collector)
    ours, own = do_bench(lambda: x.detach().sin()), by_events(lambda: x.detach().neg())
    assert 0.2 < own / ours < 5, (own, ours)  # our measurement inside its span would make that hundreds
"""


def test_a_compiled_backward_pass_a_graph_and_a_timer_of_events_run_as_written(make_committed):
    subject = make_committed(
        '[scripts.all]\nfiles = ["written.py"]\ntimers = ["written.by_events"]', {"written.py": AS_WRITTEN}
    )
    found = subject.json("run", "--processes", "2")["results"]
    assert [own["outcome"] for own in found] == ["passed"] * 4


OWN_GRAPHS = """
    import torch

    def by_graphs(calls):
        graphs = []
        for call in calls.values():
            stream = torch.cuda.Stream()
            with torch.cuda.stream(stream):
                call()
            torch.cuda.current_stream().wait_stream(stream)
            graphs.append(torch.cuda.CUDAGraph())
            with torch.cuda.graph(graphs[-1]):
                call()
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        start.record()
        for graph in graphs:
            graph.replay()
        end.record()
        end.synchronize()
        return start.elapsed_time(end)

    x = torch.randn(1024, device="cuda")
    by_graphs({"sin": lambda: x.sin(), "cos": lambda: x.cos()})
"""


def test_every_process_measures_the_graphs_of_a_librarys_timer_alike(make_committed):
    subject = make_committed(
        '[scripts.all]\nfiles = ["graphs.py"]\ntimers = ["graphs.by_graphs"]', {"graphs.py": OWN_GRAPHS}
    )
    subject.tracker("run", "--processes", "3")
    attempts = Store(str(subject.root / ".tracker")).attempts()
    kinds = Counter((attempt.case, attempt.facts.fingerprint) for attempt in attempts)
    assert list(kinds.values()) == [3, 3] and all(fingerprint for _, fingerprint in kinds)


REPLACING = """
    import torch
    from triton.testing import do_bench

    def refuse(*args, **kwargs):
        raise RuntimeError("this operator is the library's")

    def bench(provider):
        x, library = torch.randn(1 << 22, device="cuda"), torch.library.Library("aten", "IMPL")
        if provider == "replacing":
            library.impl("sin", lambda x: x.cos().cos(), "CUDA")
            for name in ("sum", "sum.dim_IntList", "bitwise_not_", "sign_", "cat", "clone", "copy_"):
                library.impl(name, refuse, "CUDA")
        do_bench(lambda: x.sin())
        library._destroy()

    for provider in ("replacing", "torch"):
        bench(provider)
"""


def test_replaced_operators_are_timed_and_do_none_of_the_timers_work(make_committed):
    subject = make_committed(
        'retries = 0\n[scripts.all]\nfiles = ["replacing.py"]', {"replacing.py": REPLACING}
    )
    replacing, plain = subject.json("run", "--processes", "1")["results"]
    assert replacing["metrics"]["launches"]["value"] == 2
    assert plain["metrics"]["launches"]["value"] == 1
