"""The private names that we use in other libraries, and the versions that we accept."""

import inspect
import sys
import tomllib
from pathlib import Path
from pkgutil import resolve_name
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement

from tests.conftest import NO_COMPILERS, REPOSITORY
from tracker.cluster.ray import driver_process, versions
from tracker.harness.process.compiler_state import forget_compilations
from tracker.harness.process.versions import OLDEST


@pytest.mark.parametrize("name", ["ray", "streamlit"])
def test_libraries_whose_private_names_we_use_have_an_upper_bound(name):
    listed = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["dependencies"]
    [requirement] = [own for own in map(Requirement, listed) if own.name == name]
    assert "<" in {bound.operator for bound in requirement.specifier}


def test_the_range_of_ray_is_the_one_that_is_tested_and_that_messages_name():
    oldest, after_newest = "{}.{}".format(*versions.OLDEST), f"{versions.NEWEST[0]}.{versions.NEWEST[1] + 1}"
    assert f'"ray>={oldest},<{after_newest}"' in (REPOSITORY / "pyproject.toml").read_text()
    assert f"RAY ?= {oldest}.0" in (REPOSITORY / "Makefile").read_text()
    assert "ray=={}.{}.".format(*versions.NEWEST) in (REPOSITORY / "infra/constraints.txt").read_text()


@pytest.mark.parametrize(
    ("ray", "python", "advice"),
    [
        ("2.58.2", "3.11.7", ". Install the cluster's Ray here: pip install 'ray==2.58.2'"),
        ("2.61.0", "3.12.11", ". Run Kernel Tracker with Python 3.12.11."),
        (
            "2.9.0",
            "3.11.7",
            ". Kernel Tracker works with Ray 2.54 to 2.61, so install ray==2.61.0 on the cluster.",
        ),
    ],
)
def test_a_mismatch_names_the_version_to_install(ray, python, advice):
    complaint = f"The cluster has:\n Ray: {ray}\n Python: {python}\nThis has:\n Ray: 2.61.0\n Python: 3.11.7"
    assert versions.version_advice(complaint) == advice


@pytest.mark.parametrize(
    "name",
    [
        # We replace these, which would go unnoticed if they were gone.
        "ray._private.node:Node.start_monitor",
        "ray._private.node:Node.start_log_monitor",
        "ray._private.node:Node.start_api_server",
        "streamlit.net_util:get_external_ip",
        "streamlit.net_util:get_internal_ip",
        # We call these.
        "ray.scripts.scripts:start",
        "streamlit.web.bootstrap:load_config_options",
        "streamlit.web.bootstrap:run",
    ],
)
def test_a_private_name_is_still_there(name):
    assert callable(resolve_name(name))


def test_ray_still_reads_its_private_arguments_and_the_variables_that_keep_it_at_home():
    import ray

    assert all(
        f'"{name}"' in inspect.getsource(ray._private.worker) for name in ("_temp_dir", "_node_ip_address")
    )
    folders = [Path(ray.__file__).with_name(name) for name in ("_private", "_common")]
    source = b"".join(file.read_bytes() for folder in folders for file in folder.rglob("*.py"))
    variables = [name for name in driver_process._environment(None, Path("/")) if name.startswith("RAY_")]
    read_by_python = [name for name in variables if name.isupper()]
    assert read_by_python and [name for name in read_by_python if name.encode() not in source] == []


@pytest.mark.parametrize("setting", ["fail_on_recompile_limit_hit", "fail_on_cache_limit_hit"])
def test_dynamo_is_told_to_fail_at_its_limit_under_either_name(monkeypatch, setting):
    """The second is torch 2.6's. A setting that Dynamo does not know raises an error."""
    config = type("Config", (), {"__slots__": (setting, "suppress_errors")})()
    setattr(config, setting, False)
    monkeypatch.setitem(sys.modules, "torch._dynamo", SimpleNamespace(reset=lambda: None, config=config))
    forget_compilations()
    assert getattr(config, setting)


def test_an_older_torch_is_refused_before_anything_is_measured(subject):
    subject.write(
        "old/torch.py", "from types import SimpleNamespace as S\n__version__, version = '2.5.1', S(hip=None)"
    )
    subject.write("python", f'#!/bin/sh\nPYTHONPATH="{subject.root}/old" exec {sys.executable} "$@"').chmod(
        0o755
    )
    subject.write("tracker.toml", 'python = "python"')
    subject.env |= NO_COMPILERS
    assert "has torch 2.5.1, and benchmarks need 2.6 or newer" in subject.tracker("list", code=2).stderr


def test_the_readme_names_the_oldest_versions():
    readme = (REPOSITORY / "README.md").read_text().lower()
    assert all(f"{name} {major}.{minor} " in readme for name, (major, minor) in OLDEST.items())


def test_a_command_reads_the_store_without_pandas_and_a_debugged_case_may_use_it(subject):
    subject.write("results.csv", "commit,case,value,unit\na,k,1,s\n")
    imports = subject.tracker("import", "results.csv", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "pyarrow.lib" in imports and "pandas.core" not in imports
    subject.write("tracker.toml", 'suites = ["suite.py"]')
    subject.write(
        "suite.py",
        """
        from tracker import Workload, benchmark
        @benchmark
        def uses_pandas(device):
            import pandas
            return Workload(lambda: 1)
        """,
    )
    subject.tracker("debug", "uses_pandas", "--target", "cpu", env=NO_COMPILERS)
