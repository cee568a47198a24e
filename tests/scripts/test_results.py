"""What the base and the head compute, with no reference: planted errors block, and right rewrites do not."""

import random
import re
import textwrap

import pytest

CONFIG = """
    max_processes = 4
    retries = 0
    suites = ["suite.py"]
    metrics.time.blocks = false
    scripts.all.files = ["bench/*.py"]
"""
PRELUDE = "import torch, library\nfrom triton.testing import do_bench\n"
SEED, DRAWN = 5, 36

# A way to give an answer: the library's function, with `answer(x)` in it, and the benchmark's timed call.
FORMS = {
    "returned": ("def NAME(x): return ANSWER", "lambda: library.NAME(x)"),
    "nested": ("def NAME(x): return {'a': (x.sum(0), Box(ANSWER))}", "lambda: library.NAME(x)"),
    "in_place": ("def NAME(x): x.copy_(ANSWER)", "lambda: library.NAME(x)"),
    "buffer": ("def NAME(x, out): out.copy_(ANSWER)", "lambda: library.NAME(x, out)"),
    "warmed_buffer": (
        "def NAME(x, out): out.copy_(ANSWER)",
        "(library.NAME(x, out), lambda: library.NAME(x, out))[1]",
    ),
    "returned_buffer": (
        "def NAME(x, out): return out.copy_(ANSWER)",
        "(library.NAME(x, out), lambda: library.NAME(x, out))[1]",
    ),
    "gradient": (
        "NAME = with_gradient(lambda x: ANSWER)",
        "lambda: library.NAME(leaf).backward(torch.randn_like(x))",
    ),
    "backward_only": (
        "NAME = with_gradient(lambda x: ANSWER)",
        "(lambda y: lambda: y.backward(x, retain_graph=True))(library.NAME(leaf.clone()))",
    ),
}
BASE = "x * x.float().pow(2).mean(-1, keepdim=True).rsqrt().to(x.dtype)"
REWRITES = [
    BASE,
    "(x.float() / x.float().pow(2).mean(-1, keepdim=True).sqrt()).to(x.dtype)",
    "x * (x.float().flip(-1).pow(2).cumsum(-1)[:, -1:] / x.shape[-1]).rsqrt().to(x.dtype)",
    f"({BASE}).mT.contiguous().mT",
]
ERRORS = [
    "x * 1.0",
    f"spoil({BASE}, (ROW,), 0)",
    f"spoil({BASE}, (ROW, 3), float('nan'))",
    f"spoil({BASE}, (ROW, 3), 9)",
    f"({BASE}).roll(1, 0)",
    f"-({BASE})",
]
HELPERS = """
    import dataclasses, time, torch

    @dataclasses.dataclass
    class Box:
        value: object

    def spoil(y, at, value):
        y[at] = value
        return y

    def with_gradient(answer):
        class Function(torch.autograd.Function):
            forward = staticmethod(lambda context, x: x.clone())
            backward = staticmethod(lambda context, gradient: answer(gradient * 3))
        return Function.apply
"""
DRAWN_BENCHMARK = """
def NAME():
    x = (3 * torch.randn(ROWS, 96)).to(torch.DTYPE)
    leaf, out = x.clone().requires_grad_(), torch.empty_like(x)
    do_bench(CALL)
NAME()
"""
# The base's function, the head's, the timed call, and the answer with some of its words.
NAMED = {
    "other_type": ("x + 1", "(x + 1).double()", "differs", "is fp64, and was fp32"),
    "other_shape": ("x + 1", "(x + 1)[1:]", "differs", "has the shape (63, 96)"),
    "lost_output": ("(x + 1, x + 2)", "(x + 1,)", "differs", "the result[1] is missing"),
    "clobbers_input": ("x + 1", "(x + 1, x.zero_())[0]", "differs", "x is overwritten"),
    "stale_answer": (
        "x + 1",
        "KEPT.setdefault(id(x), x + 1)",
        "differs",
        "same answer when its inputs change",
    ),
    "needs_contiguous": ("x + 1", "x.as_strided(x.shape, (96, 1)) + 1", "differs", "when x is a slice"),
    "always_needed_it": (
        "x.as_strided(x.shape, (96, 1)) + 1",
        "1 + x.as_strided(x.shape, (96, 1))",
        "identical",
    ),
    "refuses_strides": ("x + 1", "x.view(-1).view(x.shape) + 1", "identical"),
    "atomics": ("x[torch.tensor(ORDER.sample(range(64), 64))].sum(0)",) * 2 + ("close",),
    "dropout": ("torch.dropout(x, 0.1, True)", "x * (torch.rand(96, 64).T > 0.1) / 0.9", "close"),
    "cancels": ("(x - x.mean(-1, keepdim=True)).sum(-1)", "x.sum(-1) - x.mean(-1) * 96", "close"),
    "padding": ("padded(x, None)", "padded(x, 7)", "close"),
    "in_place_rewrite": ("x * 2", "x.mul_(2)", "identical"),
    "nothing": ("None", "None", None),
}
NAMED_HELPERS = """
    import random
    KEPT, ORDER = {}, random.Random()

    def padded(x, filling):
        y = torch.empty(64, 128)
        if filling:
            y.fill_(filling)
        y[:, :96] = x
        return y
"""
OTHERS = """
    def other_inputs():
        x = library.make_input()
        do_bench(lambda: library.double(x))

    def strided_gradient():
        x = torch.randn(8, 96, requires_grad=True)
        do_bench(lambda: library.reads_gradient(x).backward(torch.ones(8, 96).cumsum(1)), grad_to_none=[x])

    def remembers():
        x = torch.randn(64)
        do_bench(lambda: library.remembering(x))

    def statement():
        from torch.utils.benchmark import Timer
        Timer("y = f(x)", globals={"f": library.off_by_one, "x": torch.randn(64)}).timeit(3)

    other_inputs(), strided_gradient(), remembers(), statement()
"""
OTHER_KERNELS = """
    make_input = lambda: torch.randn(64) + HEAD
    double = lambda x: x * 2
    off_by_one = lambda x: x + HEAD
    last = []

    class ReadsGradient(torch.autograd.Function):
        forward = staticmethod(lambda context, x: x.clone())
        @staticmethod
        def backward(context, gradient):
            return 2 * (gradient if HEAD else gradient.contiguous()).as_strided((8, 96), (96, 1))
    reads_gradient = ReadsGradient.apply

    def remembering(x):
        if not (HEAD and last and torch.equal(last[0], x)):
            time.sleep(0.02)
            last[:] = x.clone(), x * 2
        return last[1]
"""
SUITE = """
    import torch, library
    from tracker import Workload, benchmark

    @benchmark(grid={"kernel": ["double", "off_by_one"]})
    def unreferenced(device, kernel):
        x = torch.randn(64)
        return Workload(lambda: getattr(library, kernel)(x))
"""


def drawn_cases():
    draw = random.Random(SEED)
    for number in range(DRAWN):
        form, is_wrong, rows = (
            list(FORMS)[number % len(FORMS)],
            number // len(FORMS) % 2,
            draw.choice([5, 300]),
        )
        answer = draw.choice(ERRORS if is_wrong else REWRITES).replace("ROW", str(draw.randrange(rows)))
        yield (
            f"{form}_{number}",
            form,
            answer,
            bool(is_wrong),
            rows,
            draw.choice(["float32", "bfloat16", "float16"]),
        )


def library_text(is_head):
    lines = [textwrap.dedent(text) for text in (HELPERS, NAMED_HELPERS, OTHER_KERNELS)] + [
        f"HEAD = {is_head:d}"
    ]
    for name, form, answer, *_ in drawn_cases():
        lines.append(FORMS[form][0].replace("NAME", name).replace("ANSWER", answer if is_head else BASE))
    lines += [f"def {name}(x): return {sides[is_head]}" for name, sides in NAMED.items()]
    return "\n".join(lines)


def benchmark_text(name, call, rows=64, dtype="float32"):
    text = DRAWN_BENCHMARK.replace("CALL", call).replace("NAME", name)
    return text.replace("ROWS", str(rows)).replace("DTYPE", dtype)


@pytest.fixture(scope="module")
def library(make_library):
    drawn = [benchmark_text(name, FORMS[form][1], *rest[2:]) for name, form, *rest in drawn_cases()]
    named = [benchmark_text(name, "lambda: library.NAME(x)") for name in NAMED]
    files = {
        "bench/drawn.py": PRELUDE + "".join(drawn),
        "bench/named.py": PRELUDE + "".join(named),
        "bench/others.py": PRELUDE + textwrap.dedent(OTHERS),
        "suite.py": SUITE,
        "library.py": library_text(False),
    }
    library = make_library(CONFIG, files)
    library.write("library.py", library_text(True))
    library.commit()
    return library


@pytest.fixture(scope="module")
def compared(library):
    return library.json("compare", "HEAD^", "HEAD", "--target", "cpu", code=1)


def found_for(compared, name):
    """Its answer, and what is said of it."""
    is_it = re.compile(rf"[.=]{name}\b").search
    [answer] = {case["outputs"] for case in compared["cases"] if is_it(case["case"])}
    return answer, " ".join(result["how"] for result in compared["changed_results"] if is_it(result["case"]))


def test_every_planted_error_blocks_and_no_rewrite_does(compared):
    assert not compared["failures"]
    for name, _, answer, is_wrong, *_ in drawn_cases():
        outputs, how = found_for(compared, name)
        assert outputs in (["differs"] if is_wrong else ["identical", "close"]), (name, answer, how)


@pytest.mark.parametrize("name", NAMED)
def test_each_kind_of_change_gets_its_answer(compared, name):
    outputs, how = found_for(compared, name)
    assert outputs == NAMED[name][2] and "".join(NAMED[name][3:]) in how, how


def test_other_inputs_are_not_compared_and_the_report_says_so(compared):
    assert found_for(compared, "other_inputs") == (None, "")
    assert any("Results were not compared in 2" in note for note in compared["notes"])


def test_a_gradient_with_other_strides_counts(compared):
    outputs, how = found_for(compared, "strided_gradient")
    assert outputs == "differs" and "when the incoming gradient is" in how and "the gradient of x" in how


def test_an_answer_that_is_kept_gains_nothing(compared):
    [gap] = compared["gaps"]
    assert gap["lost"] and "remembers" in gap["case"] and "keeps its answer" in gap["reason"]


def test_a_timers_statement_and_a_suite_with_no_reference_are_compared(compared):
    answers = [found_for(compared, name)[0] for name in ("statement", "off_by_one", "double")]
    assert answers == ["differs", "differs", "identical"]


def test_a_changed_result_says_how_to_replay_it_and_to_allow_it(library, compared):
    [result] = [result for result in compared["changed_results"] if "off_by_one]" in result["case"]]
    words = [word.strip("'") for word in result["replay"].split()[1:]]
    said = library.tracker(*words, "-k", "kernel=double", code=1).stdout
    assert "Blocked: 1 changed result" in said and "Results: 1 identical, 1 changed." in said
    assert "--allow-changed" in said and re.search(r"at \[\d+\] it is .* and was", said)
    allowed = library.tracker(*words, "--allow-changed", "off_by_one", "--markdown").stdout
    assert "1 result changed" in allowed and "It does not block." in allowed


def test_a_commit_never_differs_from_itself(library):
    found = library.json("compare", "HEAD", "HEAD", "-k", "named.", "--target", "cpu")
    assert {case["outputs"] for case in found["cases"]} == {"identical", "close", None}


SORTS = """
    from torch.utils.benchmark import Timer

    def bench(timer):
        x = torch.randn(256)
        if timer == "do_bench":
            return do_bench(lambda: library.ordered(x))
        return Timer("ordered(x)", globals={"ordered": library.ordered, "x": x}).timeit(5)

    bench("do_bench"), bench("Timer")
"""
SORT = """
    import time

    def ordered(x):
        if not bool((x[1:] >= x[:-1]).all()):
            time.sleep({})
        return {}
"""


def test_a_call_that_works_in_place_is_timed_on_the_inputs_that_it_was_given(make_library):
    files = {
        "bench.py": PRELUDE + textwrap.dedent(SORTS),
        "library.py": SORT.format(0.003, "x.sort().values"),
    }
    library = make_library('max_processes = 6\nscripts.all.files = ["bench.py"]', files)
    library.write("library.py", SORT.format(0.02, "x.copy_(x.sort().values)"))
    found = library.json("compare", "HEAD", "--target", "cpu", code=1)
    times = [case for case in found["cases"] if case["metric"] == "time"]
    assert [(case["verdict"], case["outputs"]) for case in times] == [("regressed", "identical")] * 2
