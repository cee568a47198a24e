"""A machine whose NVIDIA driver is older than PyPI's torch needs."""

import subprocess

import pytest

from tests.amd.machine import Machine
from tests.conftest import REPOSITORY

VERSION = (
    "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  {}  Release Build\nGCC version:  gcc 12.3.0"
)


def machine_with_driver(folder, version):
    machine = Machine(folder)
    machine.write("dev/nvidiactl")
    machine.write("proc/driver/nvidia/version", VERSION.format(version))
    return machine


def test_make_names_the_driver_and_takes_another_index(subject, tmp_path):
    def planned(version, *arguments):
        command = ["make", "--dry-run", "--always-make", "-C", REPOSITORY, "run", *arguments]
        env = subject.env | machine_with_driver(tmp_path / f"{version}{len(arguments)}", version).env()
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        return done.stdout + done.stderr

    assert ".[kernels]" in planned("580.65.06")
    refusal = planned("535.183.01")
    assert (
        "driver here is 535.183.01" in refusal and "580 or newer" in refusal and "TORCH_INDEX=URL" in refusal
    )
    for version in ("535.183.01", "580.65.06"):
        steps = planned(version, "TORCH_INDEX=https://wheels.invalid/cu126")
        assert "--index-url 'https://wheels.invalid/cu126'" in steps and "kernels" not in steps


@pytest.mark.parametrize(("cuda", "is_named"), [("13.0", True), ("12.6", False)])
def test_a_torch_that_cannot_start_names_the_driver_if_that_is_the_cause(
    tmp_path, monkeypatch, cuda, is_named
):
    from tracker.errors import InfraError
    from tracker.harness.timing.gpu import Gpu

    def refuse():
        raise RuntimeError("CUDA driver initialization failed")

    monkeypatch.setattr("tracker.gpus.kfd.ROOT", machine_with_driver(tmp_path, "550.54").root)
    monkeypatch.setattr("torch.version.cuda", cuda)
    monkeypatch.setattr("torch.cuda.init", refuse)
    with pytest.raises(InfraError) as raised:
        Gpu()
    assert ("driver here is 550.54" in str(raised.value)) == is_named
