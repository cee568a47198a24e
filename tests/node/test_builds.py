"""A build is reused while its inputs and toolchain stay, and each side still runs its own files."""

import json
import os
import random
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.conftest import NO_COMPILERS, WITHOUT_RAY
from tracker.project.build_inputs import propose_build_inputs

INPUTS = ["csrc/**"]
FILES = {"csrc/op.c": "1", "lib/__init__.py": "", "lib/op.py": "SIDE = 'base'\n", "notes.md": ""}


def configure(subject, build, inputs=INPUTS, files=FILES, more=""):
    listed = "" if inputs is None else f"build_inputs = {json.dumps(inputs)}"
    subject.write("tracker.toml", f"build = {json.dumps(f'echo >> $NOTES; {build}')}\n{listed}\n{more}")
    for name, text in files.items():
        subject.write(name, text)
    return subject.commit()


def builds():
    return len(Path(os.environ["NOTES"]).read_text())


def contents(checkout):
    """With its own place left out."""
    found = {}
    for path in checkout.tree.rglob("*"):
        if path.is_file() and ".git" not in path.parts:
            text = path.read_text().replace(str(checkout.tree), "HERE")
            found[str(path.relative_to(checkout.tree))] = text, os.access(path, os.X_OK)
    return found


def test_commits_and_the_working_tree_share_a_build_until_an_input_changes(subject, installed):
    installed(configure(subject, "cp csrc/op.c lib/op.bin"))
    subject.write("lib/op.py", "SIDE = 'head'")
    installed(subject.commit())
    subject.write("lib/op.py", "SIDE = 'edited'")
    edited = contents(installed())
    assert (builds(), edited["lib/op.bin"][0], edited["lib/op.py"][0]) == (1, "1", "SIDE = 'edited'")
    subject.write("csrc/op.c", "2")
    assert (contents(installed())["lib/op.bin"][0], builds()) == ("2", 2)
    subject.write("csrc/op.c", "1")
    subject.write("notes.md", "back again")
    assert (contents(installed())["lib/op.bin"][0], builds()) == ("1", 2)


@pytest.mark.parametrize(
    "build",
    [
        'cat csrc/* > op.bin; chmod +x op.bin; pwd > place.pth; mkdir out; ln -s "$PWD/lib/op.py" out/link',
        "mkdir out; cp -r lib out",
        "sed s/SIDE/SIDE/ lib/o*.py | cat - csrc/op.c > joined.py",
        "sed -i s/SIDE/NAME/ lib/*.py; rm -f note*.md",
        "mv lib moved; echo made > csrc/made.py; echo made > extra.py",
    ],
)
def test_a_reused_build_leaves_what_a_new_one_would(subject, installed, build):
    chance = random.Random(build)
    installed(configure(subject, build))
    edits = ["lib/op.py", "lib/new.py", "notes.md", "other.txt", "extra.py", "csrc/op.c"]
    chance.shuffle(edits)
    for name in edits:
        subject.write(name, f"SIDE = {chance.random()}\n")
        reusing = installed(subject.commit())
        fresh = Path(subject.root.parent, "fresh")
        commands = f"rm -rf '{fresh}'; cp -r '{subject.root}' '{fresh}'; cd '{fresh}'; {build}"
        assert os.system(commands) == 0
        assert contents(reusing) == contents(SimpleNamespace(tree=fresh)), name
    assert builds() <= len(edits)


@pytest.mark.parametrize(
    ("build", "path"),
    [
        ("python -m zipfile -c lib.whl lib", "lib.whl"),
        ("python -m compileall -qb lib; mkdir -p out/lib; mv lib/*.pyc out/lib", "out"),
        ('pwd > place; mkdir out; ln -s "$PWD/lib" out/lib', "out"),
    ],
)
def test_a_side_never_imports_the_other_sides_python(subject, installed, build, path):
    installed(configure(subject, build))
    subject.write("lib/op.py", "SIDE = 'head'\n")
    ending = installed().run(f"PYTHONPATH={path} python -P -c 'import lib.op; print(lib.op.SIDE)'", 60)
    assert ending.log == "head"


def test_a_pattern_that_matches_nothing_reuses_nothing(subject, installed, caplog):
    installed(configure(subject, "cat csrc/* > op.bin", ["crsc/**", "notes.md"]))
    subject.write("csrc/op.c", "2")
    assert contents(installed())["op.bin"][0] == "2"
    assert "'crsc/**' in 'build_inputs' matches no file" in caplog.text


def test_an_input_is_followed_through_its_link(subject, installed):
    subject.write("shared/op.h", "1")
    subject.write("csrc/op.c", "")
    (subject.root / "csrc/shared").symlink_to("../shared")
    installed(configure(subject, "wc -c csrc/shared/*.h > op.bin"))
    subject.write("shared/op.h", "123")
    assert contents(installed())["op.bin"][0].startswith("3")


@pytest.mark.parametrize("inputs", [None, INPUTS])
def test_both_sides_are_built_by_one_toolchain(subject, installed, monkeypatch, tmp_path, inputs):
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}/site-packages")
    commit = configure(subject, "sh make.sh", inputs, FILES | {"make.sh": "echo $OWN_SWITCH > op.bin"})
    upgrades = [
        lambda: monkeypatch.setenv("CFLAGS", "-O1"),
        lambda: monkeypatch.setenv("OWN_SWITCH", "on"),
        lambda: subject.write(tmp_path / "bin/nvcc", "12").chmod(0o755),
        lambda: subject.write(tmp_path / "bin/nvcc", "13"),
        lambda: subject.write(tmp_path / "site-packages/pybind11-3.0.dist-info/METADATA", ""),
        lambda: subject.write(tmp_path / "site-packages/torch/version.py", "cuda = '13.0'"),
    ]
    installed(commit)
    for count, upgrade in enumerate(upgrades, 2):
        upgrade()
        installed(commit)
        assert builds() == count
    for name in ("CUDA_VISIBLE_DEVICES", "MAX_JOBS", "UNRELATED"):
        monkeypatch.setenv(name, "3")
    installed(commit)
    assert builds() == count


def test_another_command_or_interpreter_builds_again(subject, installed, tmp_path):
    (tmp_path / "python").symlink_to(sys.executable)
    installed(configure(subject, "true"))
    installed(configure(subject, "true; true"))
    installed(configure(subject, "true", more=f'python = "{tmp_path}/python"'))
    assert builds() == 3


def test_extensions_that_torch_compiles_do_not_outlive_their_compiler(subject, installed, monkeypatch):
    commit = subject.commit()
    earlier = installed(commit).variables["TORCH_EXTENSIONS_DIR"]
    assert installed(commit).variables["TORCH_EXTENSIONS_DIR"] == earlier
    monkeypatch.setenv("CXX", "another-compiler")
    assert installed(commit).variables["TORCH_EXTENSIONS_DIR"] != earlier


def test_a_comparison_on_ray_uses_the_build_that_listing_made(subject, installed):
    run = "printf 'case,metric,value\\nop,time,%s\\n' $(cat op.bin lib/digits) > op.csv"
    command = f'[commands.op]\nrun = {json.dumps(run)}\nresults = "op.csv"\nunit = "ms"'
    configure(subject, "cat csrc/* > op.bin", files=FILES | {"lib/digits": "0"}, more=command)
    subject.env |= NO_COMPILERS | {"NOTES": os.environ["NOTES"]}
    subject.tracker("list", "--target", "cpu")
    subject.write("lib/digits", "5")
    [case] = subject.json("compare", "HEAD", "--target", "cpu", code=1)["cases"]
    assert (case["change"], builds()) == (pytest.approx(0.5), 1)


@pytest.mark.parametrize(
    ("setting", "says"),
    [
        ('build_inputs = ["csrc/**"]', "needs 'build'"),
        ('build = "make"\nbuild_inputs = [3]', "must be text"),
        ('build = "make"\nbuild_inputs = [""]', "a path in the repository"),
        ('build = "make"\nbuild_inputs = ["/usr/include"]', "a path in the repository"),
        ('build = "make"\nbuild_inputs = ["csrc/../../other"]', "a path in the repository"),
        ('build = "make"\nbuild_inputs = ["csrc/**.cu"]', "** alone"),
        ('build = "make"\nbuild_inputs = ["!docs"]', "cannot leave files out"),
    ],
)
def test_bad_inputs_are_refused(subject, setting, says):
    subject.write("tracker.toml", setting)
    assert says in subject.tracker("list", "--target", "cpu", code=2).stderr


@pytest.mark.parametrize(
    ("paths", "proposed"),
    [
        ("setup.py lib/__init__.py README.md", ""),
        ("setup.py csrc/a/op.cu csrc/generate.py lib/__init__.py docs/index.md", "csrc/** setup.py"),
        ("pyproject.toml src/lib/__init__.py src/lib/csrc/op.cpp", "pyproject.toml src/lib/csrc/**"),
        ("Makefile op.c lib/__init__.py lib/fast.pyx", "*.c Makefile lib/**/*.pyx"),
    ],
)
def test_inputs_are_proposed_from_what_can_be_compiled(paths, proposed):
    assert propose_build_inputs(paths.split()) == proposed.split()


def test_no_case_is_skipped_where_the_build_copies_python(subject):
    suite = "import lib.op, tracker\ntracker.benchmark(name='op')(lambda _: tracker.Workload(int))"
    settings = 'suites = ["suite.py"]\npythonpath = ["out"]\nprocesses = 1\nretries = 0'
    configure(subject, "mkdir out; cp -r lib out", files=FILES | {"suite.py": suite}, more=settings)
    subject.env |= WITHOUT_RAY | {"NOTES": os.devnull}
    subject.tracker("run", "--target", "cpu")
    subject.write("lib/op.py", "raise KeyError")
    assert subject.json("compare", "HEAD", "--target", "cpu", code=1)["failures"][0]["class"] == "new"


def test_init_proposes_inputs_that_can_be_switched_on(subject):
    subject.write("setup.py", "")
    subject.write("csrc/op.cu", "")
    subject.commit()
    subject.tracker("init")
    text = (subject.root / "tracker.toml").read_text().replace("# build", "build")
    assert tomllib.loads(text)["build_inputs"] == ["csrc/**", "setup.py"]
