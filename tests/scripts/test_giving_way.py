"""A script that outgrows what another leaves starts again later, and loses nothing by it."""

from collections import Counter
from pathlib import Path

from tracker.store import Store

CONFIG = '[scripts.all]\nfiles = ["early.py", "late.py"]\n'
SCRIPT = """
    import torch, card, ops
    from triton.testing import do_bench

    card.note("{name}")
    for n in (1, 2, 3):
        card.{name}(n)
        x = torch.ones(n)
        do_bench(lambda: ops.{name}(x))
"""
# A CPU counts no memory, so each script says that it has come to need most of the machine's.
CARD = """
    import os, time
    from tracker.harness.process.messages import MemoryUse
    from tracker.harness.timing.hardware import Hardware

    def note(word):
        print(word, os.getpid(), file=open(os.environ["NOTES"], "a"))
    def noted(word):
        return [line.split()[1] for line in open(os.environ["NOTES"]) if line.split()[0] == word]
    def grow():
        Hardware.memory_use = lambda _: MemoryUse(peak=80 << 30)
    def early(n):
        if n == 2:
            while not noted("late"):
                time.sleep(0.02)
            grow()
        if n == 3:
            note("claimed")
            while os.path.exists(f"/proc/{noted('late')[0]}"):
                time.sleep(0.02)
    def late(n):
        if n == 2:
            while not noted("claimed"):
                time.sleep(0.02)
            grow()
"""
OPS = "def early(x):\n    return x + 1\ndef late(x):\n    return x + 2\n"


def test_it_keeps_its_attempts_and_gets_its_footprints(make_library):
    scripts = {f"{name}.py": SCRIPT.format(name=name) for name in ("early", "late")}
    library = make_library(CONFIG, scripts | {"card.py": CARD, "ops.py": OPS, "README.md": "Kernels"})
    library.env["TEST_LARGE_MACHINE"] = "1"
    library.tracker("run", "--processes", 1)
    notes = Counter(line.split()[0] for line in Path(library.env["NOTES"]).read_text().splitlines())
    assert (notes["early"], notes["late"]) == (1, 2)
    attempts = Store(str(library.root / ".tracker")).attempts()
    assert len({attempt.case for attempt in attempts}) == len(attempts) == 6
    assert all(attempt.measurement("time") for attempt in attempts)
    library.write("README.md", "Quick kernels")
    assert [case["untouched"] for case in library.json("compare", "main")["cases"]] == [True] * 6
