"""`tracker init`: a configuration for the scripts that a project has, or else an example suite."""

import json
from pathlib import Path

from tracker.config import FILE_NAME
from tracker.errors import InputError
from tracker.project.build_inputs import proposal_line
from tracker.project.find_scripts import FoundScripts
from tracker.project.project import Project

_CONFIG = """\
branch = {branch}
{suites}
# build = "python setup.py build_ext --inplace"   # run once for each commit, in a copy of it
"""
_SCRIPTS = """\
# baselines = ["provider=torch"]   # the cases to hold their siblings against; `tracker list` shows the names

[scripts.benchmarks]
files = {files}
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
    suites = found.suites if found.files else ["benchmarks/*.py"]
    config = _CONFIG.format(branch=_toml(branch), suites=f"suites = {_toml(suites)}\n" if suites else "")
    config += proposal_line(project)
    if found.files:
        config += _SCRIPTS.format(files=_toml(found.patterns))
        config += f"timers = {_toml(found.timers)}\n" if found.timers else ""
    files = {} if found.files else {project.root / "benchmarks" / "example.py": _SUITE}
    files[project.root / FILE_NAME] = config
    written = [path for path in files if not path.exists()]
    for path in written:
        try:
            path.parent.mkdir(exist_ok=True)
            path.write_text(files[path], encoding="utf-8")
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    return written


def _toml(value: str | list[str]) -> str:
    return json.dumps(value, ensure_ascii=False, indent=4 if len(str(value)) > 90 else None)
