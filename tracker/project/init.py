"""`tracker init`: a configuration for the scripts that a project has, or else an example suite."""

from pathlib import Path

from tracker.config import FILE_NAME
from tracker.errors import InputError
from tracker.project.build_inputs import proposal_line
from tracker.project.find_scripts import FoundScripts
from tracker.project.found_report import script_tables, toml_value
from tracker.project.project import Project

_CONFIG = """\
branch = {branch}
{suites}
# build = "python setup.py build_ext --inplace"   # run once for each commit, in a copy of it
"""
_BASELINES = """\
# baselines = ["provider=torch"]   # the cases to hold their siblings against; `tracker list` shows the names
"""

_SUITE = '''\
"""An example suite. Replace `softmax` with an import of your own kernel."""

import torch

from tracker import Workload, benchmark


def softmax(x: torch.Tensor) -> torch.Tensor:
    return x.softmax(-1)


@benchmark(grid={"n": [256, 1024]})
def row_softmax(device: torch.device, n: int) -> Workload:
    x = torch.randn(n, n, device=device)
    return Workload(run=lambda: softmax(x), reference=lambda: x.double().softmax(-1), bytes=2 * x.nbytes)
'''


def scaffold(project: Project, found: FoundScripts) -> list[Path]:
    """Returns the files written. It never replaces one."""
    if (project.root / FILE_NAME).exists():
        raise InputError(f"{project.root / FILE_NAME} already exists, so nothing was written.")
    branch = project.trunk_branch()
    files, suites = {}, found.suites
    if not found.has_benchmarks:
        files[project.root / "benchmarks" / "example.py"] = _SUITE
        suites = ["benchmarks/*.py"]
    # With neither suites nor scripts, the bundled suites would run.
    suites_line = f"suites = {toml_value(suites)}\n" if suites or not found.tracks_any else ""
    config = _CONFIG.format(branch=toml_value(branch), suites=suites_line)
    config += proposal_line(project)
    if tables := script_tables(found):
        config += _BASELINES + tables
    files[project.root / FILE_NAME] = config
    written = [path for path in files if not path.exists()]
    for path in written:
        try:
            path.parent.mkdir(exist_ok=True)
            path.write_text(files[path], encoding="utf-8")
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    return written
