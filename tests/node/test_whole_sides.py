"""Each side is whole and runs its own copy, and a full disk is never a finding."""

import json
import os
import resource
import shutil
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import pytest

from tests.conftest import WITHOUT_RAY, importing_from
from tracker.errors import InfraError
from tracker.git import Repository
from tracker.model.work import CommandSpec
from tracker.node.checkouts import Checkout
from tracker.node.commands import run_command
from tracker.project.ignored_extensions import require_like_sides
from tracker.project.project import Project
from tracker.project.revision import revision_at, working_tree

TABLE = "printf 'case,metric,value\\nop,time,%s\\n'"
SUITE = "import tracker\n{}\ntracker.benchmark(name='op')(lambda _: tracker.Workload(int))"
needs_compiler = pytest.mark.skipif(not shutil.which("g++"), reason="needs g++ and make")


@pytest.fixture
def subject(subject):
    subject.env |= WITHOUT_RAY
    return subject


def configure(subject, run, top=""):
    command = f'[commands.op]\nrun = {json.dumps(run)}\nresults = "op.csv"\nunit = "ms"'
    subject.write("tracker.toml", f"{top}\n{command}")


def compare(subject, *sides, code):
    return subject.json("compare", *sides, "--target", "cpu", code=code)


@needs_compiler
def test_a_build_folder_that_commits_share_gives_each_side_its_own_program(subject, tmp_path):
    subject.env["PREFIX"] = str(tmp_path)
    configure(subject, f"{TABLE} $($PREFIX/op) > op.csv", 'build = "make"\nbuild_inputs = "*"')
    subject.write("Makefile", "$(PREFIX)/op: op.sh\n\tinstall op.sh $@\n")
    for level in (1, 9):
        subject.write("op.sh", f"echo {level}")
        subject.commit()
        [result] = subject.json("run", "--target", "cpu")["results"]
        assert result["metrics"]["time"]["value"] == pytest.approx(level / 1000)
    [case] = compare(subject, "HEAD^", "HEAD", code=1)["cases"]
    assert case["change"] == pytest.approx(8)


@needs_compiler
def test_workers_never_share_a_library_that_both_builds_write(subject, tmp_path):
    subject.write("tracker.toml", f'suites = ["suite.py"]\nbuild = "g++ -shared op.cpp -o {tmp_path}/op.so"')
    subject.write("suite.py", SUITE.format(f"import ctypes; ctypes.CDLL('{tmp_path}/op.so')"))
    for level in (1, 9):
        subject.write("op.cpp", f"int level = {level};")
        subject.commit()
    assert "the sides would share one copy" in json.dumps(compare(subject, "HEAD^", "HEAD", code=3))


@pytest.mark.parametrize(
    ("file", "line", "is_loaded"),
    [
        ("lib/_C.cpython-312-x86_64-linux-gnu.so", "from . import _C", True),
        ("lib/_C.abi3.so", "from . import (\n    _C,\n)", True),
        ("lib/_C.abi3.so", "importlib.import_module('lib._C')", True),
        ("lib/native/ops.so", "for file in HERE.glob('native/*.so'): load(file)", True),
        (".out/libops.so.1", "ctypes.CDLL('.out/libops.so.1')", True),
        ("build/libops.so", "find_library('ops')", True),
        ("build/gemm.cubin", "load('build/gemm.cubin')", True),
        ("build/gemm.cubin", "from .kernels import gemm", False),
        ("build/stale.so", "import torch", False),
        ("env/lib/_C.so", "from torch import _C", False),
    ],
)
def test_an_ignored_extension_counts_if_the_code_loads_it(subject, file, line, is_loaded):
    subject.write("tracker.toml", 'suites = ["suite.py"]')
    subject.write(".gitignore", "*.so\nbuild/\n.out\nenv")
    subject.write("env/pyvenv.cfg", "")
    subject.write("lib/__init__.py", line)
    commit = subject.commit()
    subject.write(file, "")
    project = Project.open(folder=subject.root)
    sides = [revision_at(project, commit), working_tree(project)]
    if is_loaded:
        assert file in [path for path, _, _ in sides[1].entries()]
        with pytest.raises(InfraError, match=f"{file}.*`build`"):
            require_like_sides(project.repository, sides)
    else:
        assert require_like_sides(project.repository, sides) is None


def test_an_ignored_extension_gives_no_verdict(subject):
    subject.write("tracker.toml", 'suites = ["suite.py"]')
    subject.write(".gitignore", "*.so")
    subject.write("suite.py", SUITE.format("import _fast"))
    subject.commit()
    subject.write("_fast.so", "")
    for sides in (["HEAD"], ["HEAD", "HEAD", "--no-skip"]):
        said = json.dumps(compare(subject, *sides, code=3))
        assert "_fast.so, since git ignores it. Set `build`" in said


@pytest.mark.parametrize(
    "name", ["tuned.json", "a/b.yaml", "shapes.txt", "op.cc", "FAST", "out.json", ".env"]
)
def test_any_untracked_file_that_may_be_read_makes_the_tree_dirty(subject, name):
    subject.commit()
    repository, snapshots = Repository(subject.root), {""}
    for text in ("", '{\n  "results": [1]}', "2"):
        subject.write(name, text)
        snapshots.add(repository.snapshot())
    assert len(snapshots) == 4


def test_an_untracked_setting_is_measured_and_a_report_is_not_one(subject):
    configure(subject, f"{TABLE} $(cat tuned.json || echo 1) > op.csv", 'build = "true"')
    subject.commit()
    (subject.root / ".tracker").mkdir()
    subject.write("ci.log", "started")
    subject.write("junit.xml", "<?xml version='1.0'?>\n<testsuites></testsuites>")
    subject.write("compared.json", subject.tracker("compare", "HEAD", "--json", "--target", "cpu").stdout)
    subject.write("ran.json", subject.tracker("run", "--json", "--target", "cpu").stdout)
    program = "import pathlib, tracker.git; print(tracker.git.Repository(pathlib.Path()).snapshot())"
    show = f"{sys.executable} -c '{program}'"
    env = subject.env | {"PYTHONPATH": str(Path(__file__).parents[2])}
    subprocess.run(f"{show} 2> said | tee out.txt", shell=True, cwd=subject.root, env=env, check=True)
    assert (subject.root / "out.txt").read_text() == "\n"
    subject.git("clean", "-f", "said", "out.txt")
    subject.write("tuned.json", "9")
    done = subject.tracker("run", "--target", "cpu", "--json")
    assert json.loads(done.stdout)["results"][0]["dirty"] and "untracked tuned.json" in done.stderr
    assert compare(subject, "HEAD", code=1)["cases"][0]["change"] == pytest.approx(8)


@pytest.mark.parametrize("kind", ["editable", "a copy"])
def test_a_command_may_not_import_the_installed_copy(subject, tmp_path, kind):
    subject.write(tmp_path / "site-packages/lib/__init__.py", "LEVEL = 1")
    subject.write("python/lib/__init__.py", "LEVEL = 2")
    subject.env |= importing_from(
        subject.root / "python" if kind == "editable" else tmp_path / "site-packages"
    )
    # The tests' own sitecustomize hides Triton, and must still run.
    run = f"{TABLE} $(python -c 'import lib, sys; print(sys.modules[\"triton\"] or lib.LEVEL)') > op.csv"
    for setting in ("", "", 'pythonpath = ["python"]'):
        configure(subject, run, setting)
        subject.commit()
    [result] = subject.json("run", "HEAD^", "--target", "cpu", code=3)["results"]
    assert result["outcome"] == "infra" and "`pythonpath`" in result["message"]
    assert "`pythonpath`" in json.dumps(compare(subject, "HEAD^", "HEAD", code=3))
    assert subject.json("run", "--target", "cpu")["results"][0]["metrics"]["time"]["value"] == 0.002


@pytest.mark.parametrize(
    ("name", "older", "run", "wanted"),
    [
        ("r.csv", "h\nold\n", "test -f r.csv || echo h > r.csv; echo new >> r.csv", "h\nnew\n"),
        ("r.csv", "h\nold\n", "echo new >> r.csv", "h\nnew\n"),
        ("r.csv", "h\nold\n", "(echo h; echo new; tail -n +2 r.csv) > merged; mv merged r.csv", "h\nnew\n"),
        ("r.csv", "h\nsame\n", "printf 'h\\nsame\\nnew\\n' > r.csv", "h\nsame\nnew\n"),
        ("r.csv", "h\nold\n", "printf 'other\\nnew\\n' > r.csv", "other\nnew\n"),
        ("r.jsonl", "old\n", "cat r.input >> r.jsonl", "new\n"),
    ],
)
def test_only_what_this_run_wrote_counts(subject, installed, name, older, run, wanted):
    subject.write(name, older)
    subject.write("r.input", "new\n")
    commit = subject.commit()
    for _ in range(2):
        output = run_command(installed(commit), CommandSpec("op", run, ("r.*",), 60), {}, None)
        assert output.files == {name: wanted.encode()}


@pytest.mark.parametrize(
    ("settings", "head"),
    [
        ('build = "sh work.sh"', "head -c 900000 /dev/zero > big 2> /dev/null"),
        ('[commands.op]\nrun = "sh work.sh"\nresults = "op.csv"', "head -c 900000 /dev/zero > op.csv; true"),
        (
            'suites = ["work.py"]',
            "try: open('big', 'wb').write(bytes(900000))\nexcept OSError: raise KeyError",
        ),
    ],
)
def test_a_full_cache_is_no_failure_however_it_is_worded(subject, settings, head):
    subject.write("tracker.toml", settings)
    subject.commit()
    subject.write("work.sh", head)
    subject.write("work.py", head)
    limit = resource.RLIMIT_FSIZE, (800_000, 800_000)
    program = "from tests.forked import _main; import os, sys; _main(sys.argv[1:], '.', dict(os.environ), [])"
    path = os.pathsep.join([subject.env["PYTHONPATH"], str(Path(__file__).parents[2])])
    done = subprocess.run(
        [sys.executable, "-c", program, "run", "--target", "cpu", "--json"],
        cwd=subject.root,
        env=subject.env | {"PYTHONPATH": path},
        preexec_fn=lambda: resource.setrlimit(*limit),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 3, done.stderr
    [result] = json.loads(done.stdout)["results"]
    assert result["outcome"] == "infra" and "is full" in result["message"]


def test_results_that_the_store_refuses_are_not_called_stored(subject):
    attempts = subject.root / ".tracker/attempts"
    attempts.parent.mkdir()
    configure(subject, f"touch '{attempts}'; {TABLE} 1 > op.csv")  # after the store was found writable
    subject.commit()
    said = subject.tracker("run", "--target", "cpu", code=3).stderr
    assert "is not stored" in said and "The results wait in" in said and "Stored as" not in said
    attempts.unlink()
    assert [result["attempts"] for result in subject.json("show")["results"]] == [3]


@pytest.mark.parametrize("script_variables", [{}, {"MODE": "fast"}])
def test_a_side_compiled_afresh_finds_no_kernel_and_leaves_none(subject, installed, script_variables):
    subject.write("tracker.toml", "")
    usual = installed(subject.commit())
    afresh = Checkout(replace(usual.spec, afresh="again"), threading.Event())
    assert afresh.is_ready

    def caches_of(checkout):
        variables = checkout.variables_with(script_variables)
        return [Path(variables[name]) for name in ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR")]

    for cache in caches_of(usual) + caches_of(afresh):
        cache.mkdir(parents=True)
    afresh.close()

    assert [cache.exists() for cache in caches_of(usual) + caches_of(afresh)] == [True, True, False, False]
