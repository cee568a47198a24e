"""The table of private names has all that the harness uses, and what is installed has all that it lists."""

import ast
import importlib
import json
import re
from pathlib import Path

import pytest
import torch

from tests.conftest import WITHOUT_RAY
from tracker import harness
from tracker.harness.process.private_names import PRIVATE_NAMES, lacking_names

PRIVATE = re.compile(r"(torch|triton)(\.\w+)*\._[a-zA-Z][\w.]*|triton\.(runtime|compiler|backends)[\w.]*")


def names_in(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Attribute):
            yield ast.unparse(node)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.Constant):
            yield str(node.value)


def test_the_table_has_every_private_name_in_the_harness():
    listed = {own.module for own in PRIVATE_NAMES if not own.names}
    listed |= {f"{own.module}.{name}" for own in PRIVATE_NAMES for name in own.names.split()}
    members = {f"{own.module}.{name}." for own in PRIVATE_NAMES for name in own.names.split()}
    used = {name for file in Path(harness.__file__).parent.rglob("*.py") for name in names_in(file)}
    unlisted = [
        name
        for name in filter(PRIVATE.fullmatch, used)
        if not (name.startswith(tuple(members)) or any(f"{own}.".startswith(f"{name}.") for own in listed))
    ]
    assert "torch.cuda._sleep" in used and unlisted == []


def test_the_installed_versions_have_them_all():
    pytest.importorskip("triton")
    assert lacking_names() == {}  # from the source, where a module is not imported yet
    for private in PRIVATE_NAMES:
        importlib.import_module(private.module)
    assert lacking_names() == {}
    declared = Path(torch.__file__).with_name("_C").joinpath("__init__.pyi").read_text()
    assert all(f"def {own.names}(" in declared for own in PRIVATE_NAMES if own.needs_gpu)


def test_doctor_and_a_run_tell_of_one_that_has_gone(subject):
    subject.write("tracker.toml", 'suites = ["suite.py"]')
    subject.write("suite.py", "import tracker\ntracker.benchmark(name='k')(lambda _: tracker.Workload(int))")
    subject.env |= WITHOUT_RAY | {"TEST_AFTER_TORCH": "del torch.cuda._sleep"}
    done = subject.tracker("doctor", "--target", "cpu", "--json", code=None)
    [check] = [check for check in json.loads(done.stdout)["checks"] if check["name"] == "internals"]
    assert check["found"] == "cpu lacks torch.cuda._sleep (for timing on a GPU)"
    assert "this torch or Triton lacks torch.cuda._sleep" in done.stderr
