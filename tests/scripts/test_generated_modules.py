"""A library that writes a module to one place on both sides, and imports it: each side runs its own."""

import pytest

CONFIG = 'max_processes = 4\nretries = 0\nmetrics.time.blocks = false\nscripts.all.files = ["bench.py"]'
BENCH = """
    import inspect, torch, library
    from triton.testing import do_bench

    def bench(writing, reading):
        work, x = library.generate(writing, reading).work, torch.ones(4)
        if reading == "source":  # as Triton compiles
            library.meet(f"{writing} imported")
            exec(inspect.getsource(work), found := {})
            work = found["work"]
        do_bench(lambda: work(x))

    for writing in ("replace", "rename", "write"):
        for reading in ("code", "source"):
            bench(writing, reading)
"""
LIBRARY = """
    import importlib.util, os, time
    from pathlib import Path

    STEP = {step}
    SHARED = Path(os.environ["NOTES"])
    SHARED.mkdir(exist_ok=True)

    def wait_for(mark):
        while not (SHARED / mark).exists():
            time.sleep(0.01)

    def meet(mark):
        (SHARED / f"{{mark}} {{STEP}}").touch()
        wait_for(f"{{mark}} {{3 - STEP}}")

    def generate(writing, reading):
        path = SHARED / f"{{writing}}_{{reading}}.py"
        text = f"def work(x):\\n    return x + {{STEP}}\\n"
        if writing == "write":  # in turns, and with one date, so that only bytecode and source can be stale
            if STEP == 2:
                wait_for(f"{{path.stem}} loaded")
            with open(SHARED / "lock", "w") as lock:
                os.lockf(lock.fileno(), os.F_LOCK, 0)
                path.write_text(text)
                os.utime(path, (4e9, 4e9))
                module = load(path)
            (SHARED / f"{{path.stem}} loaded").touch()
            return module
        draft = SHARED / str(os.getpid())
        draft.write_text(text)
        getattr(draft, writing)(path)
        meet(path.stem)
        return load(path)

    def load(path):
        spec = importlib.util.spec_from_file_location("generated", path)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        return module
"""


@pytest.fixture(scope="module")
def compared(make_library):
    library = make_library(CONFIG, {"bench.py": BENCH, "library.py": LIBRARY.format(step=1)})
    library.env |= {"TEST_LARGE_MACHINE": "1", "PYTHONDONTWRITEBYTECODE": ""}
    library.write("library.py", LIBRARY.format(step=2))
    return library.json("compare", "HEAD", code=None)


@pytest.mark.parametrize("writing", ["replace", "rename", "write"])
@pytest.mark.parametrize("reading", ["code", "source"])
def test_a_change_to_the_generator_is_seen(compared, writing, reading):
    changed = {result["case"]: result["how"] for result in compared["changed_results"]}
    assert "it is 3 and was 2" in changed[f"bench.bench[reading={reading},writing={writing}]"]
