"""Runs a library's script by itself, in a copy of the current folder, with another `do_bench`."""

import contextlib
import inspect
import os
import runpy
import shutil
import sys
import traceback
from pathlib import Path

from tracker.harness.cases.scripts.private_copy import write_metadata
from tracker.harness.cases.scripts.tuners import is_in_pinned_autotuner


def run_script(file, pythonpath, args, do_bench):
    """The calls come in the order of the listing."""
    import triton.testing

    real = triton.testing.do_bench

    def unless_autotuning(*args, **kwargs):
        given = inspect.signature(real).bind(*args, **kwargs).arguments
        frames = (frame for frame, _ in traceback.walk_stack(None))
        return real(**given) if is_in_pinned_autotuner(frames) else do_bench(real, given)

    triton.testing.do_bench = unless_autotuning
    os.chdir(shutil.copytree(".", Path("..", str(os.getpid())), ignore=shutil.ignore_patterns(".tracker")))
    file = Path(file).resolve()
    write_metadata(Path.cwd(), Path(".metadata"))  # as if the library were installed
    sys.path[:0] = map(os.path.abspath, [file.parent, *pythonpath, ".metadata"])
    sys.argv[:] = [str(file), *args]
    with contextlib.redirect_stdout(None):
        runpy.run_path(str(file), run_name="__main__")
