"""Faults that kernel authors have really hit, planted on a GPU and found by the real command."""

import pytest

from tracker.bundled import bundled_folder

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

GROUPED_NODE_FIX_UNDONE = f"""
    import sys
    from unittest import mock

    from torch._inductor.scheduler import ForeachKernelSchedulerNode, GroupedSchedulerNode
    from tracker import Workload, benchmark

    sys.path.append({str(bundled_folder("jobs"))!r})
    import combo_kernels

    combinable = ForeachKernelSchedulerNode.combinable_nodes

    def let_groups_through(nodes):
        return [node for node in nodes if isinstance(node, GroupedSchedulerNode)] + combinable(nodes)

    @benchmark(grid={{"fix": ["kept", "undone"]}})
    def grouped_node(device, fix):
        bundled = combo_kernels.combo_kernels_grouped_scheduler_node(device, combo=True)

        def run_unfixed():
            with mock.patch.object(ForeachKernelSchedulerNode, "combinable_nodes", let_groups_through):
                return bundled.run()

        return bundled if fix == "kept" else Workload(run_unfixed, bundled.reference)
"""

CRASHING_CANDIDATE = """
    import ctypes

    import torch
    import triton
    import triton.language as tl
    from tracker import Workload, benchmark

    @triton.jit
    def double(x, out, BLOCK: tl.constexpr):
        offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(out + offsets, 2 * tl.load(x + offsets))

    def segfault(arguments):
        ctypes.string_at(0)  # on the host, so the card is never at risk

    def tuned(*blocks):
        configs = [triton.Config({"BLOCK": n}, pre_hook=segfault if n == 512 else None) for n in blocks]
        return triton.autotune(configs, key=[])(double)

    KERNELS = {"sound": tuned(256, 1024), "crashing": tuned(256, 512, 1024)}

    @benchmark(grid={"candidates": list(KERNELS)})
    def doubling(device, candidates):
        x = torch.randn(2**20, device=device)

        def run():
            out = torch.empty_like(x)
            KERNELS[candidates][lambda meta: (len(x) // meta["BLOCK"],)](x, out)
            return out

        return Workload(run, lambda: 2 * x)
"""


def run_suite(subject, text):
    subject.write("tracker.toml", 'suites = ["planted.py"]')
    subject.write("planted.py", text)
    subject.commit()
    return {result["case"]: result for result in subject.json("run", code=1)["results"]}


def test_undoing_the_grouped_node_fix_is_caught(subject):
    results = run_suite(subject, GROUPED_NODE_FIX_UNDONE)
    assert results["grouped_node[fix=kept]"]["outcome"] == "passed"
    assert results["grouped_node[fix=undone]"]["outcome"] == "compile_error"
    assert "GroupedSchedulerNode" in results["grouped_node[fix=undone]"]["message"]


def test_an_autotune_candidate_that_crashes_is_named(subject):
    results = run_suite(subject, CRASHING_CANDIDATE)
    assert results["doubling[candidates=sound]"]["outcome"] == "passed"
    assert results["doubling[candidates=crashing]"]["outcome"] == "crashed"
    assert "BLOCK=512" in results["doubling[candidates=crashing]"]["message"]


def test_launches_tell_combo_kernels_on_from_off(subject):
    results = subject.json("run", "-k", "combo_kernels_pointwise*operations=8")["results"]
    assert {result["case"]: result["metrics"]["launches"]["value"] for result in results} == {
        "combo_kernels_pointwise[combo=False,operations=8]": 8,
        "combo_kernels_pointwise[combo=True,operations=8]": 1,
    }


SPOILT_BY_ITS_RACE = """
    import torch, triton, triton.language as tl
    from tracker import Workload, benchmark

    def add_up(x, total, n, BLOCK: tl.constexpr):
        places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.atomic_add(total, tl.sum(tl.load(x + places, places < n, other=0.0)))

    CONFIGS = [triton.Config({"BLOCK": size}) for size in (2048, 4096)]
    KERNELS = {
        "forgets": triton.autotune(CONFIGS, key=["n"])(triton.jit(add_up)),
        "resets": triton.autotune(CONFIGS, key=["n"], reset_to_zero=["total"])(triton.jit(add_up)),
    }

    @benchmark(grid={"tuner": list(KERNELS)})
    def total(device, tuner):
        x = torch.rand(1 << 20, device=device)

        def run():
            found = torch.zeros(1, device=device)
            KERNELS[tuner][lambda meta: (len(x) // meta["BLOCK"],)](x, found, len(x))
            return found

        return Workload(run, reference=lambda: x.double().sum().reshape(1))
"""


def test_the_call_that_autotunes_is_checked_in_every_process(make_committed):
    subject = make_committed('suites = ["tuned.py"]', {"tuned.py": SPOILT_BY_ITS_RACE})
    outcomes = {own["case"]: own["outcome"] for own in subject.json("run", code=1)["results"]}
    assert outcomes == {"total[tuner=forgets]": "wrong_result", "total[tuner=resets]": "passed"}


LEAVES_THE_GRAPH = """
    import torch
    from triton.testing import do_bench_cudagraph

    OTHER = torch.cuda.Stream()

    def on_other_stream(x, out):
        with torch.cuda.stream(OTHER):
            torch.sin(x, out=out)

    def bench(form):
        x, out = torch.randn(2, 1 << 20, device="cuda")
        leaf = torch.randn(1 << 16, device="cuda", requires_grad=True)
        calls = {
            "whole": lambda: on_other_stream(x, out),
            "partly": lambda: (x.cos(), on_other_stream(x, out)),
            "backward": lambda: leaf.tanh().sum().backward(),
        }
        do_bench_cudagraph(calls[form], grad_to_none=[leaf])

    for form in ("whole", "partly", "backward"):
        bench(form)
"""


def test_work_that_leaves_the_graph_is_a_failure(make_committed):
    subject = make_committed(
        'retries = 0\nscripts.all.files = ["graphs.py"]', {"graphs.py": LEAVES_THE_GRAPH}
    )
    whole, partly, backward = subject.json("run", "--processes", "1", code=1)["results"]
    assert all("outside the graph's capture" in result["message"] for result in (whole, partly))
    assert backward["outcome"] == "passed"
