"""Footprints of what only a card runs: kernels, their helpers, compiled code and autograd's own thread."""

import pytest

from tracker.measure.listing import local_target

pytestmark = pytest.mark.skipif(local_target() == "cpu", reason="needs a GPU")

LIBRARY = """
    import torch, triton, triton.language as tl

    @triton.jit
    def helper(x):
        return x * 2

    @triton.jit
    def scale(x, y):
        at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
        tl.store(y + at, helper(tl.load(x + at)))

    KERNELS = {"scale": scale}

    def launch(x):
        x = x.contiguous()
        y = torch.empty(x.shape, device=x.device)
        KERNELS["scale"][(x.numel() // 1024,)](x, y)
        return y

    def inlined(x):
        return x + 3

    compiled = torch.compile(lambda x: inlined(x).sin())

    class Sine(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.sin()

        @staticmethod
        def backward(ctx, gradient):
            return gradient * 4
"""
SCRIPT = """
    import torch, library
    from triton.testing import do_bench

    def bench(provider):
        x = torch.randn(1024, 1024, device="cuda", requires_grad=provider == "backward")
        if provider == "backward":
            y = library.Sine.apply(x)
            return do_bench(lambda: y.backward(x.detach(), retain_graph=True), grad_to_none=[x])
        function = {"kernel": library.launch, "compiled": library.compiled, "torch": torch.cos}[provider]
        return do_bench(lambda: function(x))

    for provider in ("kernel", "compiled", "backward", "torch"):
        bench(provider)
"""


@pytest.fixture(scope="module")
def library(make_committed):
    subject = make_committed(
        'max_processes = 4\n[scripts.all]\nfiles = ["bench/all.py"]',
        {"library.py": LIBRARY, "bench/all.py": SCRIPT},
    )
    subject.tracker("run", "--processes", 1)
    return subject


def changed_providers(found):
    return sorted(result["case"].rpartition("=")[2].rstrip("]") for result in found["changed_results"])


def test_edits_that_no_python_on_the_main_thread_shows_touch_their_cases_alone(library):
    edited = (
        LIBRARY.replace("x * 2", "x * 5").replace("x + 3", "x + 5").replace("gradient * 4", "gradient * 5")
    )
    library.write("library.py", edited)
    found = library.json("compare", "main", code=1)
    assert changed_providers(found) == ["backward", "compiled", "kernel"]
    assert (found["without_footprint"], sum(case["untouched"] for case in found["cases"])) == (0, 1)


def test_a_dropped_contiguous_blocks_though_the_code_and_the_bits_are_the_same(library):
    library.write("library.py", LIBRARY.replace("x = x.contiguous()", "pass"))
    found = library.json("compare", "main", code=1)
    assert changed_providers(found) == ["kernel"]
    assert sum(case["untouched"] for case in found["cases"]) == 3
