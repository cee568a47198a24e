"""A library that launches its kernels itself, past Triton's launcher: an edit touches all their cases."""

import textwrap

import pytest

from tests.conftest import WITHOUT_RAY
from tracker.footprints.choice import choose
from tracker.footprints.known import Footprints
from tracker.project.project import Project
from tracker.project.revision import revision_at, working_tree

LAUNCHERS = """
    import triton

    class Launcher:
        def __init__(self, kernel):
            self.kernel = kernel
        def __call__(self, x):
            return x

    class Entry(triton.KernelInterface):
        def __init__(self, kernel):
            self.fn = kernel
        def run(self, x, **_):
            return x

    class ByType:
        def __init__(self, kernel):
            self.kernels = {"fp32": kernel}
        def launch(self, x):
            return x

    def launching(kernel):
        def launch(x):
            return kernel and x
        return launch

    def launch_kept(kernel, x):
        return x

    tuned = triton.autotune([triton.Config({})], key=[])
"""
# What wraps the kernel, and how a case calls it.
HABITS = {
    "instance": ("Launcher", "KERNELS['NAME'](x)"),
    "subclass": ("Entry", "KERNELS['NAME'][(1,)](x)"),
    "nested": ("lambda kernel: Launcher(Entry(tuned(kernel)))", "KERNELS['NAME'](x)"),
    "table": ("ByType", "KERNELS['NAME'].launch(x)"),
    "closure": ("launching", "KERNELS['NAME'](x)"),
    "argument": ("tuned", "launch_kept(KERNELS['NAME'], x)"),
}
KERNEL = """
@triton.jit
def NAME_helper(x):
    return x + "NAME"
@triton.jit
def NAME_kernel(x):
    return NAME_helper(x)
KERNELS["NAME"] = (WRAP)(NAME_kernel)
def NAME(x):
    return CALL
"""
SCRIPT = f"""
    import torch, kernels
    from triton.testing import do_bench

    def bench(habit, n):
        x, function = torch.ones(n), getattr(kernels, habit)
        do_bench(lambda: function(x))

    for habit in {list(HABITS)}:
        for n in (1, 2):
            bench(habit, n)
"""


def kernels_text():
    text = textwrap.dedent(LAUNCHERS) + "KERNELS = {}\n"
    for name, (wrap, call) in HABITS.items():
        text += KERNEL.replace("WRAP", wrap).replace("CALL", call).replace("NAME", name)
    return text


@pytest.fixture(scope="module")
def library(make_subject):
    subject = make_subject()
    subject.env |= WITHOUT_RAY | {"TEST_WITH_TRITON": "1"}
    subject.write("tracker.toml", 'scripts.all.files = ["bench/all.py"]')
    subject.write("bench/all.py", SCRIPT)
    subject.write("kernels.py", kernels_text())
    subject.commit()
    subject.tracker("run", "--processes", 1, "--target", "cpu")
    return subject


@pytest.mark.parametrize("habit", HABITS)
def test_an_edit_to_a_kernel_touches_its_cases_and_no_others(library, habit, monkeypatch):
    for name in ("PYTHONPATH", "TEST_WITH_TRITON", "TRACKER_CACHE"):
        monkeypatch.setenv(name, library.env[name])
    library.write("kernels.py", kernels_text().replace(f'x + "{habit}"', "x"))
    project = Project.open(folder=library.root)
    base = revision_at(project, project.repository.resolve("HEAD"))
    choice = choose(Footprints(project, is_local=True).near(base, "cpu"), working_tree(project))
    others = {f"all.bench[habit={other},n={n}]" for other in HABITS.keys() - {habit} for n in (1, 2)}
    assert choice.untouched.keys() == others


def test_looking_for_kernels_keeps_no_earlier_input_of_a_generator_alive(subject):
    subject.env |= WITHOUT_RAY | {"TEST_WITH_TRITON": "1"}
    subject.write("tracker.toml", 'scripts.all.files = ["bench.py"]')
    subject.write(
        "bench.py",
        """
        import gc, weakref, torch
        from triton.testing import do_bench

        class Input:
            pass

        def inputs():
            for _ in range(3):
                made = Input()
                yield weakref.ref(made)

        earlier = []
        for reference in inputs():
            gc.collect()
            assert not any(reference() for reference in earlier)
            earlier.append(reference)
        do_bench(lambda: torch.ones(1))
        """,
    )
    subject.commit()
    [result] = subject.json("run", "--processes", 1)["results"]
    assert result["outcome"] == "passed"
