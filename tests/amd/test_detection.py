"""Finding and naming AMD's GPUs, from the driver's files alone."""

import shutil
import subprocess
import threading

import pytest

from tests.amd.machine import MI300X, MI300X_VF, RYZEN_GRAPHICS, Card
from tests.conftest import REPOSITORY
from tracker.errors import InfraError
from tracker.gpus.amd_names import name_by_shape, name_of_gpu
from tracker.gpus.this_host import amd_gpus, describe_gpu, torch_advice
from tracker.harness.timing.sensors import AmdSensors
from tracker.measure.listing import fall_back_to_cpu, local_target
from tracker.node.worker_pool import WorkerPool
from tracker.targets import device_serves, name_of_device, target_named

GB = 1 << 30


@pytest.mark.parametrize(
    ("card", "target", "devices"),
    [
        (MI300X, "mi300x", 1),
        (MI300X_VF, "mi300x", 1),
        (Card(0x74BD), "mi300x", 1),
        (Card(0x74A5, gigabytes=256), "mi325x", 1),
        (Card(0x75A3, 90500, 256, 288), "mi355x", 1),
        (Card(0x74A1, partitions=8), "mi300x-cpx", 8),
        (Card(0x74A1, partitions=8, memory_partition="NPS4"), "mi300x-cpx-nps4", 8),
        (Card(0x74A1, partitions=2), "mi300x-dpx", 2),
        (Card(0x7777, gigabytes=256), "mi325x", 1),  # an id that is new to us
        (Card(0x7777, 120500, 512, 432), "gfx1250-512cu-432gb", 1),
    ],
)
def test_a_card_is_known_by_what_it_is_whatever_rocm_calls_it(machine_with, card, target, devices):
    machine_with(card)
    assert (local_target(), len(amd_gpus())) == (target, devices)
    assert name_of_device(name_of_gpu(amd_gpus()["0"], "AMD Radeon Graphics")) == target


def test_a_name_that_was_right_is_kept_and_so_is_the_old_target_of_an_unnamed_card(machine_with):
    machine_with(MI300X_VF)
    assert name_of_gpu(amd_gpus()["0"], "AMD Instinct MI300X VF") == "AMD Instinct MI300X VF"
    assert device_serves("mi300x", "graphics") and not device_serves("h100", "graphics")


@pytest.mark.parametrize(
    ("properties", "target"),
    [
        (("gfx942", 304, 192 * GB, "AMD Radeon Graphics"), "mi300x"),
        (("gfx942", 38, 24 * GB, "AMD Instinct MI300X"), "mi300x-cpx"),
        (("gfx1100", 48, 24 * GB, "Radeon RX 7900 XTX"), "rx-7900-xtx"),
    ],
)
def test_without_the_drivers_files_torchs_properties_name_the_card(properties, target):
    assert name_of_device(name_by_shape(*properties)) == target


def test_a_part_of_a_card_has_its_own_series_and_its_share_of_the_peaks():
    slice_ = name_of_device("NVIDIA H100 80GB HBM3 MIG 3g.40gb")
    for part, card, share in ((slice_, "h100", 3 / 7), ("mi300x-cpx-nps4", "mi300x", 1 / 8)):
        peak = target_named(card).peak_flops["bf16"]
        assert target_named(part).peak_flops["bf16"] == pytest.approx(share * peak)
        assert not device_serves(card, part) and not device_serves(part, card)
        assert device_serves(part, f"{part}-lab")
    assert target_named(slice_).cache == target_named("h100").cache / 2
    assert target_named("h200-nvl").peak_flops["bf16"] < target_named("h200").peak_flops["bf16"]
    assert target_named("mi325x").peak_bandwidth > target_named("mi300x").peak_bandwidth


@pytest.mark.parametrize(
    ("variables", "serials"),
    [
        ({}, {"1": "01", "2": "02"}),
        ({"HIP_VISIBLE_DEVICES": "2", "CUDA_VISIBLE_DEVICES": "1"}, {"2": "02"}),
        ({"CUDA_VISIBLE_DEVICES": "1,9,2"}, {"1": "01"}),
        ({"ROCR_VISIBLE_DEVICES": "GPU-f330dc4d00dee202"}, {"0": "02"}),
    ],
)
def test_the_choice_of_devices_is_followed_and_a_cpus_graphics_is_left_out(
    machine_with, monkeypatch, variables, serials
):
    machine_with(RYZEN_GRAPHICS, MI300X, MI300X)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert {number: gpu.serial[-2:] for number, gpu in amd_gpus().items()} == serials


def test_device_files_of_another_group_stop_the_run_with_the_remedy(machine_with):
    control = machine_with(MI300X).root / "dev/kfd"
    control.chmod(0o660)
    with pytest.raises(InfraError, match=f"--group-add {control.stat().st_gid}"):
        fall_back_to_cpu(embedded=True)


def test_a_gpu_that_goes_unused_is_never_passed_over_in_silence(machine_with, monkeypatch, caplog):
    def said():
        caplog.clear()
        assert fall_back_to_cpu(embedded=True) == "cpu"
        return caplog.text

    machine = machine_with()
    assert said() == ""
    machine_with(MI300X)
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "7")
    assert "HIP_VISIBLE_DEVICES=7 leaves none" in said()
    shutil.rmtree(machine.root / "dev")
    assert "--device /dev/kfd" in said()
    machine.add_to_bus(1, "0x10de", "0x030200")
    assert "nvidia-smi" in said()


def test_an_nvidia_card_comes_first_and_is_asked_through_its_own_tool(machine_with):
    machine = machine_with(MI300X)
    machine.write("dev/nvidiactl")
    tool = "#!/bin/sh\necho 'NVIDIA H100 80GB HBM3, GPU-12ab, 580.95.05, {}'"
    machine.write("bin/nvidia-smi", tool.format("Disabled")).chmod(0o755)
    assert (amd_gpus(), local_target()) == ({}, "h100")
    assert describe_gpu("0") == {"device": "NVIDIA H100 80GB HBM3", "gpu_id": "12ab", "driver": "580.95.05"}
    machine.write("bin/nvidia-smi", tool.format("Enabled"))
    assert describe_gpu("0") is None  # only torch knows the slice


def test_the_processes_on_a_card_keep_within_its_queues(machine_with, monkeypatch):
    def most():
        pool = WorkerPool(gpu=True, devices_on_node=1, lock=None, stop=threading.Event())
        pool.close()
        return pool.size

    monkeypatch.setattr("tracker.node.worker_pool._available_host_memory", lambda: 999 * GB)
    machine_with()
    assert most() == 10
    machine_with(MI300X)
    assert most() == 4
    monkeypatch.setenv("GPU_MAX_HW_QUEUES", "2")
    assert most() == 8


def test_the_clock_is_read_unless_the_card_sleeps(machine_with):
    machine = machine_with(MI300X)
    sensors = AmdSensors(gpu := amd_gpus()["0"])
    assert (sensors.read().clock_mhz, sensors.driver) == (2100, "6.10.5")
    machine.write(gpu.pci_folder / "pp_dpm_sclk", "S: 95Mhz *\n0: 500Mhz")
    assert sensors.read().clock_mhz is None


def test_an_amd_host_is_given_rocms_torch_and_not_the_kernels_extra(machine_with, subject):
    def planned(*arguments):
        command = ["make", "--dry-run", "--always-make", "-C", REPOSITORY, "run", *arguments]
        done = subprocess.run(command, env=subject.env | machine.env(), capture_output=True, text=True)
        return done.stdout + done.stderr

    machine = machine_with()
    assert ".[kernels]" in planned()
    machine_with(MI300X)
    assert "ROCm's torch" in torch_advice()
    assert "Add TORCH_INDEX=URL" in planned()
    steps = planned("TORCH_INDEX=https://wheels.invalid/rocm")
    assert "--index-url 'https://wheels.invalid/rocm'" in steps and "kernels" not in steps
