"""A comparison of a few cases leaves a script after the last of them, where that is known to be safe."""

import pytest

from tests.conftest import WITHOUT_RAY

CONFIG = 'max_processes = 4\n[metrics.time]\nthreshold = 0.9\n[scripts.all]\nfiles = ["bench.py"]\n'
SCRIPT = """
    import os, torch
    from triton.testing import do_bench
    import ops
    def bench(n):
        x = torch.ones(n)
        do_bench(lambda: ops.work(x))
    for n in ops.sizes():
        bench(n)
    print("ended", file=open(os.environ["NOTES"], "a"))
"""
OPS = """
    import os, time
    def work(x):
        time.sleep(0.001)
        return x * 2
    def sizes():
        return [1, 2, 3, 4] + [20] * ("MORE" in os.environ)
"""
ASKED = "-k", "n=2"


@pytest.fixture(scope="module")
def measured(make_subject):
    subject = make_subject()
    subject.env |= WITHOUT_RAY | {"TEST_WITH_TRITON": "1", "NOTES": str(subject.root.parent / "notes")}
    for name, text in {"tracker.toml": CONFIG, "bench.py": SCRIPT, "ops.py": OPS}.items():
        subject.write(name, text)
    subject.commit()
    subject.tracker("run", "--processes", 1)
    return subject


@pytest.fixture
def library(measured):
    measured.reset_to_main()
    return measured


def compare(library, *options, base="main", env=None):
    """Also says whether the script ran to its end."""
    notes = library.root.parent / "notes"
    notes.write_text("")
    found = library.json("compare", base, *ASKED, *options, code=None, env=env)
    return found, bool(notes.read_text())


def test_the_rest_is_not_run_and_the_verdict_is_the_same(library):
    library.write("ops.py", OPS.replace("0.001", "0.01").replace("x * 2", "x * 3"))
    for options in ([], ["--no-skip"]):
        found, has_ended = compare(library, *options)
        [time] = [case for case in found["cases"] if case["metric"] == "time"]
        assert (time["verdict"], time["outputs"], has_ended) == ("regressed", "differs", bool(options))
        assert not (found["gaps"] or found["failures"])


def test_a_part_of_a_script_is_not_taken_for_all_its_cases(library):
    library.write("ops.py", OPS.replace("0.001", "0.0011"))
    head = library.commit()
    assert not compare(library, head)[1]
    library.write("README.md", "Operators.\n")
    assert len({case["case"] for case in library.json("compare", head, code=None)["cases"]}) == 4


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("bench.py", "ops.sizes():", "ops.sizes() + [20]:"),
        ("ops.py", "[1, 2, 3, 4]", "[5, 1, 2, 3, 4, 20]"),
        ("ops.py", "[1, 2, 3, 4]", "[1, 2, 20, 3, 4]"),
        ("ops.py", "[1, 2, 3, 4]", "[1, 3, 4, 2]"),
    ],
)
def test_an_edited_script_or_other_cases_so_far_run_whole(library, file, old, new):
    library.write(file, {"bench.py": SCRIPT, "ops.py": OPS}[file].replace(old, new))
    found, has_ended = compare(library)
    assert has_ended and not found["gaps"]


def test_cases_that_the_base_has_gained_since_its_footprints_are_compared(library):
    library.write("ops.py", OPS.replace("0.001", "0.0011"))
    assert compare(library, env={"MORE": "1"})[0]["compared"] == 2
    library.write("ops.py", longer := OPS.replace("3, 4]", "3, 4, 21]"))
    base = library.commit()
    library.write("ops.py", longer.replace("0.001", "0.0011"))
    assert compare(library, base=base)[0]["compared"] == 2
