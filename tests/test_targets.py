import subprocess
import sys

import pytest

from tracker.names.patterns import matches
from tracker.targets import canonical_target, device_serves, name_of_device, target_named


@pytest.mark.parametrize(
    ("device", "target"),
    [
        ("NVIDIA H100 80GB HBM3", "h100"),
        ("NVIDIA H100 PCIe", "h100-pcie"),
        ("NVIDIA H100 NVL", "h100-nvl"),
        ("NVIDIA H200", "h200"),
        ("NVIDIA A100-SXM4-40GB", "a100-40gb"),
        ("NVIDIA GeForce RTX 4090", "rtx-4090"),
        ("AMD Instinct MI300X", "mi300x"),
        ("AMD Instinct MI300X VF", "mi300x"),
    ],
)
def test_a_device_names_its_target(device, target):
    assert name_of_device(device) == canonical_target(device) == canonical_target(target) == target


@pytest.mark.parametrize("name", ["H100", "nvidia-h100", "NVIDIA_H100_80GB_HBM3", "H100 80GB HBM3"])
def test_other_spellings_of_a_card_are_one_target(name):
    assert canonical_target(name) == "h100"


@pytest.mark.parametrize(
    "name", ["nvidia", "amd-gpu", "nvidia-ci1", "AMD EPYC 7763", "Lab", "h100-Lab", "V1", ""]
)
def test_a_name_of_the_users_own_is_left_alone(name):
    assert canonical_target(name) == name


def test_a_suffix_tells_pools_apart_but_not_hardware():
    assert device_serves("cpu", "cpu-a")
    assert device_serves("h100-pcie", "h100-pcie-lab")
    assert not device_serves("h100", "h100-pcie")
    assert not device_serves("h100-pcie", "h100")
    assert not device_serves(name_of_device("NVIDIA H100 80GB HBM3 MIG 1g.10gb"), "h100")


def test_fp8_follows_the_architecture():
    assert [target_named(name).fp8 for name in ("h100", "mi300x-b", "cpu")] == [
        "float8_e4m3fn",
        "float8_e4m3fnuz",
        None,
    ]


def test_only_the_star_is_special_in_a_pattern():
    assert matches("softmax[dtype=bf16,n=1024]", ["max[dtype*n=1024]"])
    assert not matches("softmax[n=1]", ["soft.ax", "[nm]", "n=1*soft"])


def test_the_api_and_the_help_load_nothing_heavy():
    heavy = "{'torch', 'ray', 'pyarrow', 'numpy', 'scipy', 'httpx', 'streamlit'}"
    script = f"import sys, tracker, tracker.cli; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"
