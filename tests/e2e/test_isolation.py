"""Cases do not touch each other, and each side runs its own copy of the project."""

import pytest

from tests.conftest import importing_from

pytestmark = pytest.mark.usefixtures("without_ray")

LEAKS = {
    "tf32": "torch.backends.cuda.matmul.allow_tf32 = True",
    "precision": "torch.set_float32_matmul_precision('medium')",
    "new_precision": "torch.backends.cudnn.conv.fp32_precision = 'ieee'",
    "autograd": "torch.set_grad_enabled(False)",
    "inference": "KEPT.append(torch.inference_mode()); KEPT[-1].__enter__()",
    "autocast": "torch.set_autocast_enabled('cpu', True)",
    "dtype": "torch.set_default_dtype(torch.float64)",
    "default_device": "torch.set_default_device('meta')",
    "threads": "torch.set_num_threads(2)",
    "attention": "torch.backends.cuda.enable_flash_sdp(False)",
    "environment": "os.environ['KERNEL_IMPL'] = 'other'",
    "folder": "os.chdir('/')",
    "stdout": "sys.stdout.close()",
    "patch": "torch.nn.functional.gelu = torch.relu",
    "flag": "library.FAST = True",
}
SUITE = """
import os, sys, torch, library
from tracker import Workload, benchmark

KEPT = []

def state():
    print("still open")
    x, backends = torch.ones(2, 2, requires_grad=True), torch.backends
    y = x @ x
    facts = y.requires_grad, y.dtype, y.device, torch.get_num_threads(), torch.get_float32_matmul_precision()
    flags = backends.cudnn.conv.fp32_precision, backends.cuda.flash_sdp_enabled(), library.FAST
    return str((facts, flags, os.environ.get("KERNEL_IMPL"), os.getcwd(), torch.nn.functional.gelu.__name__))

@benchmark(cases=[{{"leak": leak, "looks": looks}} for leak in ["none", *{leaks}] for looks in (False, True)])
def case(device, leak, looks):
    if looks:
        return Workload(run=int, variant=state())
    exec({leaks}.get(leak, ""))
    return Workload(run=int)
"""


def test_nothing_that_a_case_leaves_behind_reaches_the_next(subject):
    subject.env["TEST_ONE_CORE"] = "1"
    subject.write("tracker.toml", 'suites = ["a.py", "b.py"]\nprocesses = 1')
    subject.write("library.py", "FAST = False")
    subject.write(
        "a.py",
        "import torch\ntorch.set_grad_enabled(False)\n"
        + SUITE.format(leaks={}).replace("def case", "def first"),
    )
    subject.write("b.py", SUITE.format(leaks=LEAKS))
    results = subject.json("run", "--target", "cpu")["results"]
    seen = {r["case"]: r["details"]["variant"] for r in results if "looks=True" in r["case"]}
    assert seen.pop("first[leak=none,looks=True]").startswith("((False")  # a suite's own settings hold
    clean = seen["case[leak=none,looks=True]"]
    assert clean.startswith("((True") and seen == dict.fromkeys(seen, clean) and len(seen) == len(LEAKS) + 1


def test_a_process_outlives_a_library_that_sets_a_variable_as_it_is_imported(subject, tmp_path):
    setting = "import os\nos.environ[__name__] = 'set'"
    subject.write(tmp_path / "site-packages/installed.py", setting)
    subject.write("own.py", setting)
    env = importing_from(tmp_path / "site-packages") | {"TEST_ONE_CORE": "1"}
    subject.write("tracker.toml", 'suites = ["suite.py"]\nprocesses = 1')
    subject.write(
        "suite.py",
        """
        import os, tracker

        @tracker.benchmark(grid={"name": ["installed", "sys", "own", "os"]})
        def case(device, name):
            __import__(name)
            return tracker.Workload(int, variant=f"{os.getpid()} {os.environ.get('own')}")
        """,
    )
    seen = {r["case"]: r["details"]["variant"].split() for r in subject.json("run", env=env)["results"]}
    assert seen["case[name=installed]"][0] == seen["case[name=sys]"][0]
    assert (seen["case[name=own]"][1], seen["case[name=os]"][1]) == ("set", "None")


@pytest.mark.parametrize(
    ("library", "subject_sets", "is_preloaded"),
    [
        ("", "", True),
        ("", "os.environ['PYTHONHASHSEED'] = '42'", True),
        ("", "os.environ['MODE'] = 'own'", False),
        ("torch.set_grad_enabled(False)", "", False),
    ],
)
def test_a_large_library_is_imported_once_for_all_workers_if_nothing_could_tell(
    subject, tmp_path, library, subject_sets, is_preloaded
):
    for number in range(100):
        subject.write(tmp_path / f"site-packages/large/part{number}.py", "")
    text = f"""
        import os, torch
        from large import {", ".join(f"part{number}" for number in range(100))}
        IMPORTER, MODE = os.getpid(), os.environ.get("MODE")
        {library}
    """
    subject.write(tmp_path / "site-packages/large/__init__.py", text)
    subject.env |= importing_from(tmp_path / "site-packages")
    subject.write("tracker.toml", 'suites = ["suite.py"]\nprocesses = 2')
    for line in ("", subject_sets):
        variant = "f'{large.IMPORTER != os.getpid()} {large.MODE}'"
        case = f"tracker.benchmark(name='k')(lambda _: tracker.Workload(int, variant={variant}))"
        subject.write("suite.py", f"import os, tracker\n{line}\nimport large\n{case}")
        subject.commit()
    subject.git(
        "tag", "first", subject.git("commit-tree", "-m", "Empty", "4b825dc642cb6eb9a060e54bf8d69288fbee4904")
    )
    last = subject.json("run", "first..HEAD", "--target", "cpu")["results"][-1]
    assert last["details"]["variant"] == f"{is_preloaded} {'own' if 'MODE' in subject_sets else None}"


@pytest.mark.parametrize(
    ("files", "installed", "imported"),
    [
        (["python/kernels/__init__.py", "python/kernels/ops.py"], "a copy", "kernels.ops"),
        (["lib/deep/kernels.py"], "a copy", "kernels"),
        (["python/company/kernels/__init__.py"], "a copy", "company.kernels"),
        (["python/company/kernels/__init__.py"], "editable", "company.kernels"),
        (["python/company/ops.py"], "editable", "company.ops"),
    ],
)
def test_an_installed_copy_of_the_project_is_refused(subject, tmp_path, files, installed, imported):
    folder = files[0].partition(imported.partition(".")[0])[0]
    for file in files:
        subject.write(file, "VERSION = 2")
        subject.write(tmp_path / "installed" / file.removeprefix(folder), "VERSION = 1")
    subject.env |= importing_from(tmp_path / "installed" if installed == "a copy" else subject.root / folder)
    subject.write(
        "suite.py",
        f"import {imported}, tracker\ntracker.benchmark(name='k')(lambda _: tracker.Workload(int))",
    )
    subject.write("tracker.toml", 'suites = ["suite.py"]\nprocesses = 1')
    subject.commit()
    [result] = subject.json("run", "HEAD", "--target", "cpu", code=3)["results"]
    assert result["outcome"] == "infra" and "`pythonpath`" in result["message"]


def test_a_namesake_of_a_dependency_is_no_copy(subject):
    for file in (
        "tools/torch/__init__.py",
        "third_party/typing_extensions.py",
        "src/kernels/numpy/__init__.py",
        "src/kernels/__init__.py",
    ):
        subject.write(file, "")
    subject.write(
        "suite.py", "import kernels, tracker\ntracker.benchmark(name='k')(lambda _: tracker.Workload(int))"
    )
    subject.write("tracker.toml", 'suites = ["suite.py"]\nprocesses = 1')
    subject.commit()
    assert subject.json("run", "HEAD", "--target", "cpu")["results"][0]["outcome"] == "passed"
