"""`tracker init`: a configuration and a suite that run as they are."""

import json
from pathlib import Path

from tracker.config import FILE_NAME
from tracker.errors import InputError
from tracker.history.project import Project

_CONFIG = """\
branch = {branch}
suites = ["benchmarks/*.py"]

# build = "python setup.py build_ext --inplace"   # run once for each commit, in a copy of it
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


def scaffold(project: Project) -> list[Path]:
    """Returns the files written. It never replaces one."""
    if (project.root / FILE_NAME).exists():
        raise InputError(f"{project.root / FILE_NAME} already exists, so nothing was written.")
    branch = project.repository.trunk_branch(None) if project.repository else "main"
    files = {
        project.root / "benchmarks" / "example.py": _SUITE,
        project.root / FILE_NAME: _CONFIG.format(branch=json.dumps(branch, ensure_ascii=False)),
    }
    written = [path for path in files if not path.exists()]
    for path in written:
        try:
            path.parent.mkdir(exist_ok=True)
            path.write_text(files[path], encoding="utf-8")
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    return written
