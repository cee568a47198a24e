"""Our reading of line tables, against nvdisasm's."""

import random
import re
import shutil
import subprocess
from dataclasses import replace

import pytest

from tests.harness.cubins import HELPERS, LIBRARY, compile_library
from tests.harness.test_driver_calls import NVIDIA
from tracker.harness.fingerprint.elf import cubin_kernels
from tracker.harness.fingerprint.line_counts import SourceFolders

CUDA = """\
__device__ float inner(float v) { return v * v + 1; }
__device__ float outer(float v) { return inner(v) * 3; }
__device__ __noinline__ float apart(float v) { return outer(v) - 7; }
extern "C" __global__ void first(float* x) { x[threadIdx.x] = outer(x[threadIdx.x]); }
extern "C" __global__ void second(float* x) {
    x[threadIdx.x] = apart(x[threadIdx.x]);
    x[0] = x[1] / x[2];
}
"""


def by_nvdisasm(cubin, folder):
    """By kernel and offset, the lines of each instruction, innermost first."""
    (folder / "a.cubin").write_bytes(cubin)
    listing = subprocess.run([NVIDIA / "bin/nvdisasm", "-gi", "-c", folder / "a.cubin"], capture_output=True)
    kernels, places, is_new = {}, [], True
    for row in listing.stdout.decode().splitlines():
        if found := re.match(r"\.text\.(\w+):", row):
            offsets = kernels[found[1].encode()] = {}
        elif row.startswith("$__internal"):
            places = []
        elif found := re.search(r'## File "(.*?)", line (\d+)', row):
            places = [*([] if is_new else places), (found[1], int(found[2]))]
            is_new = "inlined at" not in row
        elif places and (found := re.match(r"\s+/\*([0-9a-f]+)\*/", row)):
            offsets[int(found[1], 16)] = tuple(places)
    return kernels


def by_us(cubin):
    kernels = {}
    for name, code in cubin_kernels(cubin).items():
        ranges = code.line_table.ranges()
        kernels[name] = {at: found.places for found in ranges for at in range(found.start, found.end, 16)}
    return kernels


@pytest.fixture
def triton_cubin(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "triton"))
    (tmp_path / "helpers.py").write_text(HELPERS)
    (tmp_path / "library.py").write_text(LIBRARY)
    return compile_library(tmp_path).asm["cubin"]


def test_tritons_table(triton_cubin, tmp_path):
    assert by_us(triton_cubin) == by_nvdisasm(triton_cubin, tmp_path) != {b"kernel": {}}


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs the GPU compiler nvcc")
def test_a_module_with_several_kernels_and_functions(tmp_path):
    (tmp_path / "a.cu").write_text(CUDA)
    subprocess.run(["nvcc", "-arch=sm_80", "-lineinfo", "-cubin", "a.cu"], cwd=tmp_path, check=True)
    cubin = (tmp_path / "a.cubin").read_bytes()
    assert by_us(cubin) == by_nvdisasm(cubin, tmp_path)
    assert max(map(len, by_us(cubin)[b"first"].values())) == 3


def test_a_damaged_table_never_raises(triton_cubin):
    table, chance = cubin_kernels(triton_cubin)[b"kernel"].line_table, random.Random(0)
    for _ in range(500):
        name = chance.choice(sorted(table.sections))
        data = bytearray(table.sections[name])
        data[chance.randrange(len(data))] = chance.randrange(256)
        end = chance.choice([None, chance.randrange(len(data))])
        replace(table, sections={**table.sections, name: bytes(data[:end])}).ranges()


@pytest.mark.parametrize(
    ("file", "path"),
    [
        ("/another/checkout/project/ops/norm.py", "project/ops/norm.py"),
        ("/a/scripts/copy/ops/norm.py", "project/ops/norm.py"),
        ("/another/checkout/norm.py", "norm.py"),
        ("../build/../project/ops/norm.py", "project/ops/norm.py"),
        ("/venv/site-packages/project/ops/norm.py", None),
        ("/cache/inductor/ab/cab5xyz.py", None),
        ("/" + "long" * 2000, None),
        ("", None),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_file_is_known_wherever_it_was_compiled(subject, file, path):
    subject.write("norm.py", "")
    subject.write("project/ops/norm.py", "")
    assert SourceFolders(subject.root, subject.root / "project").path_of(file) == path
