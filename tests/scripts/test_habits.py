"""Under the tracker, each timed call sees what it sees when its script runs alone.

The scripts are written at random from the habits of real ones. A timer may make its call any number of
times, so whatever a timed call does here, it may do again with no further effect.
"""

import itertools
import random
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

SEEDS = range(20)
CONFIG = """
    retries = 0

    [scripts.all]
    files = ["bench/*.py"]
    timers = ["timing.clock", "timing.clock_without_grad", "timing.through_triton"]
"""
LIBRARY = {
    "library.py": """
        import contextlib, os, torch

        backend, depth, cache, filled = "eager", 0, [], torch.zeros(2)
        noted = set()

        class Refused(Exception):
            pass

        @contextlib.contextmanager
        def deeper():
            global depth
            depth += 1
            try:
                yield
            finally:
                depth -= 1

        def note(place, *values):
            plain = [value.tolist() if torch.is_tensor(value) else value for value in values]
            modes = torch.is_grad_enabled(), torch.is_autocast_enabled("cpu")
            line = f"{place} {plain} {modes} {backend} {depth} {cache} {filled.tolist()}\\n"
            if line not in noted:
                noted.add(line)
                with open(os.environ["NOTES"], "a") as file:
                    file.write(line)
    """,
    "timing.py": """
        import time, torch, triton.testing

        def clock(fn, *args):
            start = time.perf_counter()
            for _ in range(2):
                result = fn(*args)
            return result, (time.perf_counter() - start) / 2

        def clock_without_grad(fn):
            with torch.no_grad():
                start = time.perf_counter()
                fn()
                return time.perf_counter() - start

        def through_triton(fn):
            return triton.testing.do_bench(fn) * 1000
    """,
}
PRELUDE = """\
import random, time, torch
from torch.utils.benchmark import Timer
from triton.testing import do_bench
import library
from library import note
from timing import clock, clock_without_grad, through_triton

history, n, x = [], 2, torch.rand(2)
"""
ENDING = """
def wanted(size):
    do_bench(lambda: note("ID", x, n, history))
wanted(1)
note("ID.end", random.random(), torch.rand(1))
"""

# In a habit, ID is a name of its own and NUMBER a number of its own. BODY is more habits,
# TIME a timing of the function `call_ID`, and INNER a timed call.
AROUND = {
    "no_grad": "with torch.no_grad():\n    BODY",
    "autocast": 'with torch.autocast("cpu", dtype=torch.bfloat16):\n    BODY',
    "own context": "with library.deeper():\n    BODY",
    "finally": """
        before_ID, library.backend = library.backend, "ID"
        try:
            BODY
        finally:
            library.backend = before_ID
    """,
    "handler": """
        def call_ID():
            note("ID", x, n, history)
            raise library.Refused("refused on purpose")
        try:
            BODY
            TIME
            history.append("not refused")
        except library.Refused:
            history.append("ID")
    """,
    "loop": "for n in (1, 3):\n    x = torch.rand(n)\n    BODY",
    "function": "def bench_ID(n):\n    x = torch.randn(n)\n    BODY\nbench_ID(3)",
    "function that tidies up": """
        def bench_ID(n):
            x = torch.randn(n)
            library.cache.append(n)
            BODY
            library.cache.clear()
        bench_ID(2)
    """,
}
SET_UP = {
    "module grows": "history.append(NUMBER)",
    "module clears": "history.clear()",
    "library grows": "library.cache.append(random.randrange(100))",
    "library clears": "library.cache.clear()",
    "torch seed": "torch.manual_seed(NUMBER)",
    "random seed": "random.seed(NUMBER)",
    "new input": "x = torch.rand(n) + random.random()",
    "input in place": "x.add_(1)",
}
TIMED = {
    "plain": 'def call_ID():\n    note("ID", x, n, history)\nTIME',
    "fills": 'def call_ID():\n    library.filled.fill_(NUMBER)\n    note("ID", x, n, history)\nTIME',
    "nested": 'def call_ID():\n    INNER\n    note("ID", x, n, history)\nTIME',
    "result": """
        def call_ID(given, factor):
            note("ID", given, factor, history)
            return given * factor
        x, seconds = clock(call_ID, x, 2)
    """,
}
# These are never inside a timed call.
OUTERMOST = {
    "draws": """
        drawn_ID = []  # a timer's later calls may draw further numbers
        do_bench(lambda: drawn_ID.append((torch.rand(1), random.random())))
        note("ID", *drawn_ID[0])
    """,
    "choice": """
        def candidate_ID(delay):
            note("ID.candidate", delay)
            time.sleep(delay)
        def tune_ID():
            delays = random.sample([0, 0.04], 2)
            times = {delay: do_bench(lambda: candidate_ID(delay)) for delay in delays}
            return min(times, key=times.get)
        history.append(tune_ID())
        do_bench(lambda: note("ID", x, n, history))
    """,
}
TIMERS = {
    "do_bench": "do_bench(call_ID)",
    "quantiles": "low, high = do_bench(lambda: call_ID(), quantiles=[0.2, 0.8])",
    "Timer": 'Timer("call()", globals={"call": call_ID}).timeit(2)',
    "own clock": "clock(call_ID)",
    "own clock with a context": "clock_without_grad(call_ID)",
    "own timer around do_bench": "through_triton(call_ID)",
}

# Runs each script in a fork, which spares the imports. Triton's own do_bench needs a GPU.
ALONE = """
import os, random, runpy, sys, time
import torch, torch.utils.benchmark, triton.testing

def do_bench(fn, quantiles=None):
    python_state, torch_state = random.getstate(), torch.get_rng_state()
    times = []
    for _ in range(3):
        random.setstate(python_state)
        torch.set_rng_state(torch_state)
        start = time.perf_counter()
        fn()
        times.append(1000 * (time.perf_counter() - start))
    return [min(times)] * len(quantiles) if quantiles else min(times)

triton.testing.do_bench = do_bench
for script in sys.argv[1:]:
    if os.fork() == 0:
        random.seed(0)
        torch.manual_seed(0)
        runpy.run_path(script, run_name="__main__")
        os._exit(0)
    assert os.wait()[1] == 0, script
"""


class Writer:
    def __init__(self, seed):
        self.name = f"script{seed}"
        self.habits = set()
        self._random = random.Random(seed)
        self._numbers = itertools.count(1)
        self.text = PRELUDE + self._body(depth=3) + self._fill(ENDING, depth=0)

    def _choose(self, habits):
        name = self._random.choice(list(habits))
        self.habits.add(name)
        return habits[name]

    def _body(self, depth):
        parts = [self._choose(SET_UP)]
        if depth and self._random.random() < 0.85:
            parts.append(self._choose(AROUND))
        if len(parts) == 1 or self._random.random() < 0.5:
            parts.append(self._choose(TIMED | OUTERMOST))
        self._random.shuffle(parts)
        return "".join(self._fill(part, depth) for part in parts)

    def _fill(self, habit, depth):
        text = ""
        for line in textwrap.dedent(habit).strip().splitlines():
            word = line.strip()
            if word == "BODY":
                lines = self._body(depth - 1)
            elif word == "TIME":
                lines = self._choose(TIMERS) + "\n"
            elif word == "INNER":
                lines = self._fill(TIMED["plain"], depth)
            else:
                lines = word + "\n"
            text += textwrap.indent(lines, line.removesuffix(word))
        number = next(self._numbers)
        return text.replace("ID", f"{self.name}_{number}").replace("NUMBER", str(number))


SCRIPTS = {writer.name: writer for writer in map(Writer, SEEDS)}


def read_notes(library):
    found = {name: set() for name in SCRIPTS}
    for line in Path(library.env["NOTES"]).read_text().splitlines():
        found[line.partition("_")[0]].add(line)
    return found


@pytest.fixture(scope="module")
def library(make_library):
    scripts = {f"bench/{name}.py": writer.text for name, writer in SCRIPTS.items()}
    return make_library(CONFIG, LIBRARY | scripts)


@pytest.fixture(scope="module")
def seen_alone(library):
    Path(library.env["NOTES"]).write_text("")
    command = [sys.executable, "-B", "-c", ALONE, *(f"bench/{name}.py" for name in SCRIPTS)]
    subprocess.run(command, cwd=library.root, env=library.env, check=True, timeout=300)
    return read_notes(library)


@pytest.fixture(scope="module", params=[[], ["-k", "wanted"]], ids=["whole", "filtered"])
def tracked(request, library):
    Path(library.env["NOTES"]).write_text("")
    document = library.json("run", "--processes", "2", *request.param, "--target", "cpu", code=None)
    return document["results"], read_notes(library)


def test_the_scripts_have_every_habit_and_run_to_their_end_alone(seen_alone):
    used = set().union(*(writer.habits for writer in SCRIPTS.values()))
    assert used == {*AROUND, *SET_UP, *TIMED, *OUTERMOST, *TIMERS}
    assert all(any(".end " in line for line in lines) for lines in seen_alone.values())


@pytest.mark.parametrize("script", SCRIPTS)
def test_each_timed_call_sees_what_it_sees_alone(seen_alone, tracked, script):
    _, seen = tracked
    assert seen[script] == seen_alone[script], SCRIPTS[script].text


def test_every_script_is_measured_and_only_calls_that_raise_fail(tracked):
    results, _ = tracked
    passed = {result["case"].partition("[")[0] for result in results if result["outcome"] == "passed"}
    assert passed >= {f"{name}.wanted" for name in SCRIPTS}
    failures = {result["case"]: result["message"] for result in results if result["outcome"] != "passed"}
    assert {case: message for case, message in failures.items() if "refused on purpose" not in message} == {}
