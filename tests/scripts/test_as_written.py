"""A script runs as it was written: its timed calls see what they would see alone, and get true answers."""

import json
import textwrap
from pathlib import Path

import pytest

CONFIG = """
    retries = 0

    [scripts.all]
    files = ["bench/*.py"]
    timers = ["timing.timed", "timing.time_amp", "timing.time_backward"]
"""
PRELUDE = """
import os, time, torch
from torch.utils.benchmark import Timer
from triton.testing import do_bench
from notes import note
"""
SLOW = 0.02
LIBRARY = {
    "notes.py": """
        import os

        noted = set()

        def note(topic, value):
            if (topic, value) not in noted:
                noted.add((topic, value))
                with open(os.environ["NOTES"], "a") as file:
                    file.write(f"{topic} {value}\\n")
    """,
    "backends.py": """
        import contextlib

        current = "eager"

        def choose(name):
            global current
            current = name

        @contextlib.contextmanager
        def using(name):
            choose(name)
            yield
            choose("eager")
    """,
    "tuner.py": """
        import time
        from triton.testing import do_bench

        BEST = {}

        def kernel(x, passes):
            time.sleep(0.02 * (passes - 1))
            return x.sin()

        def op(x):
            if x.shape not in BEST:
                times = {passes: do_bench(lambda: kernel(x, passes), rep=20) for passes in (3, 1, 2)}
                BEST[x.shape] = min(times, key=times.get)
            return kernel(x, BEST[x.shape])
    """,
    "timing.py": """
        import time, torch

        def timed(function, *args, repeats=3):
            start = time.perf_counter()
            for _ in range(repeats):
                result = function(*args)
            return result, (time.perf_counter() - start) / repeats

        def time_amp(fn, *inputs, repeats=3):
            with torch.autocast("cpu", dtype=torch.bfloat16):
                start = time.perf_counter()
                for _ in range(repeats):
                    fn(*inputs)
                return (time.perf_counter() - start) / repeats

        def time_backward(fn, *inputs, repeats=3):
            y = fn(*inputs)
            grad = torch.ones_like(y)
            start = time.perf_counter()
            for _ in range(repeats):
                y.backward(grad, retain_graph=True)
            return (time.perf_counter() - start) / repeats
    """,
}
SCRIPTS = {
    "once": """
        import itertools
        entries = itertools.count()
        def bench(n):
            note("once", f"{os.getpid()} {next(entries)}")
            x = torch.randn(n)
            do_bench(lambda: x.sin())
        note("started", f"{os.getpid()} {time.time_ns()}")
        bench(4), bench(8)
    """,
    "undone": """
        import backends
        def by_finally(backend):
            backends.choose(backend)
            try:
                return do_bench(lambda: note("finally", backends.current))
            finally:
                backends.choose("eager")
        def by_with(backend):
            with backends.using(backend):
                return do_bench(lambda: note("with", backends.current))
        def by_variable(backend):
            current = backend
            try:
                return do_bench(lambda: note("variable", current))
            finally:
                current = "eager"
        by_finally("fused"), by_with("fused"), by_variable("fused")
    """,
    "grows": """
        cache = []
        def bench(blocks):
            cache.extend(torch.randn(8) for _ in range(blocks))
            ms = do_bench(lambda: note("blocks", len(cache)))
            cache.clear()
            return ms
        bench(2)
    """,
    "fills": """
        counts = torch.zeros(4, dtype=torch.int32)
        def route(): counts.fill_(1)
        def experts(): note("routed", int(counts.sum()))
        do_bench(lambda: route())
        do_bench(lambda: experts())
    """,
    "picks": """
        def op(block): time.sleep(0.001 if block == 128 else 0.03)
        def tuned(n):
            times = {block: do_bench(lambda: op(block)) for block in (16, 128, 256)}
            best = min(times, key=times.get)
            note("block", best)
            return do_bench(lambda: op(best))
        tuned(4)
    """,
    "tuned": """
        import tuner
        def bench(provider):
            x = torch.randn(8)
            tuner.op(x)
            note("passes", tuner.BEST[x.shape])
            return do_bench((lambda: tuner.op(x)) if provider == "tuned" else (lambda: tuner.kernel(x, 1)))
        for provider in ("tuned", "by_hand"):
            bench(provider)
    """,
    "warmed": """
        def infer(): time.sleep(0.02 if torch.is_grad_enabled() else 0.001)
        def bench(n):
            timer = Timer("infer()", globals={"infer": infer})
            timer.timeit(2)
            with torch.no_grad():
                return timer.blocked_autorange(min_run_time=0.01)
        bench(4)
    """,
    "times": """
        from timing import timed
        def wait(): time.sleep(0.02)
        def by_triton(): note("do_bench", do_bench(wait) / 1000)
        def by_torch(): note("Timer", Timer("wait()", globals={"wait": wait}).timeit(2).median)
        def by_clock(): note("timed", timed(wait)[1])
        by_triton(), by_torch(), by_clock()
    """,
    "checks": """
        from timing import timed
        def bench(n):
            x = torch.randn(n, 8)
            y, seconds = timed(torch.softmax, x, -1)
            assert torch.allclose(y, x.exp() / x.exp().sum(-1, keepdim=True))
        for n in (16, 32, 64):
            bench(n)
    """,
    "amp": """
        from timing import time_amp
        def op(x): note("autocast", torch.is_autocast_enabled("cpu"))
        def bench(n): return time_amp(op, torch.randn(n))
        bench(8)
    """,
    "training": """
        from timing import time_backward
        class Double(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x): return x * 2
            @staticmethod
            def backward(ctx, grad): time.sleep(0.02); return grad * 2
        def op(x): return Double.apply(x)
        def bench(n): return time_backward(op, torch.randn(n, requires_grad=True))
        bench(8)
    """,
    "handles": """
        def refuse(): raise NotImplementedError("not on this device")
        try:
            do_bench(refuse)
            note("handled", "nothing")
        except NotImplementedError as error:
            note("handled", str(error))
        do_bench(int)
    """,
    "one_tensor": """
        x = torch.ones(3, 2, requires_grad=True)
        x.grad = torch.ones(3, 2)
        do_bench(lambda: note("cleared", x.grad is None), grad_to_none=x)
    """,
}
COMMANDS = {
    "run": ["run", "--processes", "2"],
    "filtered": ["run", "--processes", "2", "-k", "call=experts"],
    "list": ["list"],
}


def notes_in(path):
    found = {}
    for line in Path(path).read_text().splitlines():
        topic, _, value = line.partition(" ")
        found.setdefault(topic, set()).add(value)
    return found


@pytest.fixture(scope="module")
def library(make_library):
    scripts = {f"bench/{name}.py": PRELUDE + textwrap.dedent(text) for name, text in SCRIPTS.items()}
    return make_library(CONFIG, LIBRARY | scripts)


@pytest.fixture(scope="module")
def printed(library):
    """What each command prints. It leaves its notes in a file of its name."""
    found = {}
    for name, words in COMMANDS.items():
        library.env["NOTES"] = str(library.root.parent / name)
        found[name] = library.tracker(*words, "--target", "cpu", "--json", code=None)
    return found


@pytest.fixture(scope="module", params=COMMANDS)
def notes(request, library, printed):
    return notes_in(library.root.parent / request.param)


def results_of(printed, script, command="run"):
    results = json.loads(printed[command].stdout)["results"]
    return [result for result in results if result["suite"] == script]


def seconds_of(result):
    return result["metrics"]["time"]["value"]


def test_a_script_and_its_functions_run_once_in_a_process(notes):
    processes = [start.split()[0] for start in notes["started"]]
    assert len(processes) == len(set(processes))
    assert {entry.split()[1] for entry in notes["once"]} == {"0", "1"}


@pytest.mark.parametrize("way", ["finally", "with", "variable"])
def test_a_call_is_timed_before_its_setting_is_undone(notes, way):
    assert notes.get(way) == {"fused"}


def test_state_that_the_set_up_grows_is_grown_once(notes):
    assert notes.get("blocks") == {"2"}


def test_an_earlier_timed_call_fills_a_later_ones_input(notes):
    assert notes.get("routed") == {"4"}


def test_a_choice_by_time_gets_the_real_winner(notes):
    assert (notes.get("block"), notes.get("passes")) == ({"128"}, {"1"})


@pytest.mark.parametrize("timer", ["do_bench", "Timer", "timed"])
def test_a_timer_returns_a_real_time(notes, timer):
    times = sorted(map(float, notes[timer]))
    assert times[0] >= SLOW and times[-1] < 100 * SLOW


def test_a_call_runs_under_its_own_timers_autocast(notes):
    assert notes.get("autocast") == {"True"}


def test_a_scripts_handler_sees_the_error_of_a_timed_call(notes):
    assert notes.get("handled") == {"not on this device"}


def test_one_tensor_for_grad_to_none_is_iterated_so_its_own_gradient_stays(notes):
    assert notes.get("cleared") == {"False"}


@pytest.mark.parametrize(
    ("script", "cases"),
    {"once": 2, "undone": 3, "grows": 1, "fills": 2, "checks": 3, "amp": 1, "one_tensor": 1}.items(),
)
def test_each_timed_call_is_a_case_that_passes(printed, script, cases):
    assert [result["outcome"] for result in results_of(printed, script)] == ["passed"] * cases


def test_a_filter_leaves_only_the_chosen_case(printed):
    results = results_of(printed, "fills", "filtered")
    assert [(result["case"], result["outcome"]) for result in results] == [("fills[call=experts]", "passed")]


def test_every_script_can_be_listed(printed):
    assert printed["list"].returncode == 0, printed["list"].stderr
    assert {case["suite"] for case in json.loads(printed["list"].stdout)["cases"]} == set(SCRIPTS)


@pytest.mark.parametrize(("script", "cases"), [("picks", 1), ("tuned", 2)])
def test_a_tuners_winner_is_measured_and_its_candidates_are_no_cases(printed, script, cases):
    results = results_of(printed, script)
    assert len(results) == cases, [result["case"] for result in results]
    assert max(map(seconds_of, results)) < SLOW


def test_a_torch_timer_that_is_used_twice_is_measured_at_its_last_use(printed):
    [result] = results_of(printed, "warmed")
    assert seconds_of(result) < SLOW


def test_a_backward_pass_that_an_own_timer_starts_is_a_case(printed):
    backward = [result for result in results_of(printed, "training") if "pass=backward" in result["case"]]
    assert len(backward) == 1
    assert seconds_of(backward[0]) >= SLOW


@pytest.fixture(scope="module")
def silent_library(make_library):
    scripts = {
        "bench/silent.py": 'print("no GPU, so nothing to do")',
        "bench/other.py": "import timing\ntiming.timed(int)",
    }
    return make_library(CONFIG, LIBRARY | scripts)


def test_a_script_that_times_nothing_is_not_blamed_on_another_scripts_timer(silent_library):
    results = silent_library.json("run", "--processes", "1", "--target", "cpu", code=1)["results"]
    [failure] = [failure for result in results for failure in result["failures"]]
    assert "times nothing" in failure["message"] and "never imports" not in failure["message"]
    assert "no GPU, so nothing to do" in failure["log"]


def test_a_script_that_times_nothing_and_runs_alone_shows_its_log(silent_library):
    done = silent_library.tracker("run", "-k", "silent.", "--target", "cpu", code=None)
    said = " ".join((done.stdout + done.stderr).split())
    assert done.returncode != 0 and "silent.py" in said and "never imports" not in said
    assert "no GPU, so nothing to do" in said
