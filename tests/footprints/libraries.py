"""Writes small libraries from the habits of real ones, each with a suite and two scripts that measure it."""

import itertools
import textwrap

# A module for each. `@` is its number, and each `?` becomes a number of its own. `first` and `second` are
# measured. Files after `# file` belong to it too.
HABITS = {
    "plain": """
        SCALE = ?
        def helper(x, offset=?):
            \"\"\"Shifts.\"\"\"
            return x + offset + ?
        def unused(x: int):
            return x - ?
        def first(x):
            return helper(x) * ?
        def second(x):
            return abs(x * SCALE) + ?
    """,
    "classes": """
        class Base:
            WIDTH = ?
            def __call__(self, x):
                return self.forward(x) + ?
            def forward(self, x):
                return x * ?
        class Wide(Base):
            def forward(self, x):
                return x * self.WIDTH + ?
        class Plain(Base):
            @staticmethod
            def spare(x):
                return x + ?
        def first(x):
            return Wide()(x)
        def second(x):
            return Plain()(x)
    """,
    "cached": """
        import functools
        def build():
            return ?
        BUILDERS = {"only": build}
        @functools.lru_cache(maxsize=?)
        def table(name):
            return BUILDERS[name]() + ?
        LOOK_UP = [table]
        def first(x):
            return x + table("only") + ?
        def second(x):
            return x * LOOK_UP[0]("only") + ?
    """,
    "memo": """
        KEPT = {}
        def build():
            return ?
        def remember(name, make):
            if name not in KEPT:
                KEPT[name] = make()
            return KEPT[name]
        def first(x):
            return x + remember("a", build) + ?
        def second(x):
            return x * remember("a", build) + ?
    """,
    "singleton": """
        from functools import cached_property
        class Plan:
            @cached_property
            def size(self):
                return self.work_out() + ?
            def work_out(self):
                return ?
        PLAN = Plan()
        def first(x):
            return x + PLAN.size + ?
        def second(x):
            return x * PLAN.size + ?
    """,
    "data": """
        from pathlib import Path
        import outside
        HERE = Path(__file__).parent
        def first(x):
            return x + int((HERE / "table@.txt").read_text())
        def second(x):
            return x + outside.read_natively(HERE / ("weights@" + ".bin"))
        # file lib/table@.txt
        ?
        # file lib/weights@.bin
        ?
    """,
    "tuned": """
        import os
        def first(x):
            path = os.path.join(os.path.dirname(__file__), f"tuned{x}.json")
            return x + (? if os.path.exists(path) else ?)
        def second(x):
            return x + len(os.listdir(os.path.join(os.path.dirname(__file__), "shapes@")))
        # file lib/shapes@/one.txt
        ?
    """,
    "optional": """
        def first(x):
            try:
                from lib import fast
            except ImportError:
                return x + ?
            return fast.SPEED
        def second(x):
            from lib import late@
            return x + late@.TOTAL
        # file lib/late@.py
        def add_up():
            return ?
        TOTAL = add_up() + ?
    """,
    "threads": """
        from concurrent.futures import ThreadPoolExecutor
        POOL = ThreadPoolExecutor()
        POOL.submit(int).result()
        def work(x):
            return x * ?
        def other_work(x):
            return x + ?
        def first(x):
            return POOL.submit(work, x).result()
        def second(x):
            with ThreadPoolExecutor() as pool:
                return pool.submit(other_work, x).result()
    """,
    "kernels": """
        import triton
        import outside
        from lib import inner@
        @triton.jit
        def near(x):
            return x + ?
        @triton.jit
        def kernel(x):
            return near(x) * inner@.far(x) + ?
        @triton.jit
        def other_kernel(x):
            return x - ?
        def first(x):
            return outside.launch(kernel, x)
        def second(x):
            return outside.launch(other_kernel, x) + ?
        # file lib/inner@.py
        import triton
        @triton.jit
        def far(x):
            return x * ?
    """,
    "launchers": """
        import triton
        import outside
        class Launcher:
            def __init__(self, kernel):
                self.kernel = kernel
            def __call__(self, x):
                return outside.launch(self.kernel, x) + ?
        @triton.jit
        def near(x):
            return x + ?
        @Launcher
        @triton.jit
        def kernel(x):
            return near(x) * ?
        @Launcher
        @triton.jit
        def other_kernel(x):
            return x - ?
        def first(x):
            return kernel(x)
        def second(x):
            return other_kernel(x) + ?
    """,
    "compiled": """
        import torch
        import outside
        def inlined(x):
            return x * ?
        STEPS = {"step": inlined}
        @torch.compile(backend="eager")
        def fused(x):
            return STEPS["step"](x) + ?
        def first(x):
            return int(fused(outside.tensor(x)))
        def second(x):
            return int(fused(outside.tensor(x))) + ?
    """,
    "language": """
        import outside
        def tile(x):
            return x + ?
        @outside.Kernel
        def kernel(x):
            return tile(x) * ?
        def first(x):
            return kernel(x)
        def second(x):
            return kernel(x) + ?
    """,
    "registry": """
        REGISTRY = {}
        def register(name, weight):
            def add(function):
                REGISTRY[name] = lambda x: function(x) * weight
                return function
            return add
        @register("a", ?)
        def a(x):
            return x + ?
        @register("b", ?)
        def b(x):
            return x - ?
        def first(x):
            return REGISTRY["a"](x)
        def second(x):
            return REGISTRY["b"](x)
    """,
    "warming": """
        import itertools
        CALLS = itertools.count()
        def steady(x):
            return x * ?
        def first(x):
            return x + ? if next(CALLS) < len("warm") else steady(x)
        def second(x):
            return x + ?
    """,
    "warming_elsewhere": """
        import collections
        SEEN = collections.Counter()
        def is_warm(name):
            SEEN[name] += 1
            return SEEN[name] > len("warm")
        def steady(x):
            return x * ?
        def first(x):
            return steady(x) if is_warm("first") else x + ?
        def second(x):
            return x + ?
    """,
    "shared": """
        from lib import settings
        LAST = ?
        def pick():
            return ?
        def keep(value):
            global LAST
            LAST = value
        def first(x):
            keep(pick())
            return x + ?
        def second(x):
            return x + LAST + settings.LEVEL
    """,
    "by_name": """
        import sys
        def usual(x):
            return x + ?
        def first(x):
            return getattr(sys.modules[__name__], "ex" + "tra", usual)(x)
        def second(x):
            return sum(step for step in steps(x))
        def steps(x):
            yield x + ?
            yield ?
    """,
    "exported": """
        from lib.one@ import apply
        from lib.two@ import apply
        import lib.one@
        def first(x):
            return apply(x)
        def second(x):
            return lib.one@.apply(x)
        # file lib/one@.py
        def apply(x):
            return x + ?
        # file lib/two@.py
        def apply(x):
            return x * ?
    """,
}
_SHARED = {
    "lib/settings.py": "LEVEL = 3\n",
    "README.md": "# A library of 1 kind\n",
    "docs/guide.txt": "Step 1.\n",
    "tests/test_nothing.py": "def test_nothing():\n    assert 1\n",
    "tracker.toml": 'suites = ["suites/*.py"]\n[scripts.all]\nfiles = ["scripts/*.py"]\n',
}
# Installed beside the library. Under the tracker no kernel's body runs as Python; the oracle runs them all.
OUTSIDE = """
    import ctypes, inspect, os
    INTERPRETS = "ORACLE" in os.environ
    def launch(kernel, x):
        return kernel(x) if INTERPRETS else 0
    def tensor(x):
        import torch
        return x if INTERPRETS else torch.tensor(x)
    class Kernel:
        def __init__(self, function):
            self._function, self._source = function, None
        def __call__(self, x):
            if INTERPRETS:
                return self._function(x)
            self._source = self._source or inspect.getsource(self._function)
            return 0
    def read_natively(path):
        libc, text = ctypes.CDLL(None), ctypes.create_string_buffer(32)
        descriptor = libc.open(os.fsencode(path), 0)
        libc.read(descriptor, text, 31)
        libc.close(descriptor)
        return int(text.value)
"""


def write_library(random):
    """Its files, by path."""
    files, numbers = dict(_SHARED), itertools.count(2)
    modules = []
    for number, habit in enumerate(random.sample(sorted(HABITS), 9)):
        text = textwrap.dedent(HABITS[habit]).replace("@\n", "§\n").replace("\n@", "\n§").replace(" @", " §")
        text = text.replace("§\n", "@\n").replace("@", str(number)).replace("§", "@")
        while "?" in text:
            text = text.replace("?", str(next(numbers)), 1)
        for part in f"lib/{habit}.py{text}".split("# file "):
            path, _, content = part.partition("\n")
            files[path] = content
        modules.append(habit)
    # Some libraries import all their operators, whichever is asked for.
    files["lib/__init__.py"] = "".join(
        f"from lib import {module}\n" for module in modules[: random.choice([0, 9])]
    )
    files["suites/suite.py"] = _suite(_calls(random, modules[:3]), modules[:3])
    files["scripts/flat.py"] = _flat_script(_calls(random, modules[3:6]), modules[3:6])
    files["scripts/nested.py"] = _nested_script(_calls(random, modules[6:]), modules[6:])
    return files


def _calls(random, modules):
    calls = [(module, function) for module in modules for function in ("first", "second")]
    return random.sample(calls, len(calls))


def _suite(calls, modules):
    text = f"from tracker import Workload, benchmark\nfrom lib import {', '.join(modules)}\n"
    for module, function in calls:
        text += f"@benchmark()\ndef {module}_{function}(device):\n"
        text += f"    return Workload(lambda: {module}.{function}(7))\n"
    return text


def _flat_script(calls, modules):
    """The first call's result is the last one's input, and the script ends with a check of its own."""
    text = f"from triton.testing import do_bench\nfrom lib import {', '.join(modules)}\nx = 7\n"
    for place, (module, function) in enumerate(calls[:-1]):
        if place == len(calls) - 2:
            text += "x = {}.{}(7) % 5\n".format(*calls[0])
        text += f"{module}_{function} = do_bench(lambda: {module}.{function}(x))\n"
    return text + "assert {}.{}(7) is not None\n".format(*calls[-1])


def _nested_script(calls, modules):
    listed = ", ".join(f"'{module}.{function}'" for module, function in calls)
    functions = ", ".join(f"'{module}.{function}': {module}.{function}" for module, function in calls)
    return textwrap.dedent(f"""\
        from triton.testing import do_bench
        from lib import {", ".join(modules)}
        FUNCTIONS = {{{functions}}}
        def measure(provider):
            function = FUNCTIONS[provider]
            x = function(7) % 5
            return do_bench(lambda: function(x))
        def main():
            times = []
            for provider in [{listed}]:
                times.append(measure(provider))
        main()
    """)
