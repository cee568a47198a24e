"""A package is installed wherever pip has put it, which on Debian and Ubuntu is `dist-packages`."""

import pytest

from tests.conftest import importing_from

PACKAGE = """
    import subprocess
    from triton.testing import do_bench

    def measure(function, unit="ms"):
        subprocess.run(["true"])  # as it might start a compiler
        for attempt in ["only"]:
            return do_bench(function)
"""
SCRIPT = """
    import helper, ops
    def bench(n):
        helper.measure(lambda: ops.used(n))
    bench(2)
"""
OPERATORS = "def used(n): return n\ndef unused(): return 1\n"


@pytest.mark.parametrize("folder", ["site-packages", "dist-packages"])
def test_it_names_no_case_and_spoils_no_footprint(make_library, tmp_path, folder):
    config = 'processes = 1\n[scripts.all]\nfiles = ["bench.py"]'
    library = make_library(config, {"bench.py": SCRIPT, "ops.py": OPERATORS})
    library.write(tmp_path / folder / "helper.py", PACKAGE)
    library.env |= importing_from(tmp_path / folder)
    assert [result["case"] for result in library.json("run")["results"]] == ["bench.bench[call=ops.used,n=2]"]
    library.write("ops.py", OPERATORS.replace("return 1", "return 2"))
    assert [case["untouched"] for case in library.json("compare", "main")["cases"]] == [True]
