"""CUPTI's callbacks, decoded on a CPU: from NVIDIA's own headers, and from memory laid out by hand."""

import ctypes
import re
import shutil
import struct
import subprocess
from pathlib import Path

import pytest

from tracker.harness.fingerprint import cupti_structures as structures
from tracker.harness.fingerprint.driver_calls import DriverCalls
from tracker.harness.fingerprint.elf import cubin_kernels
from tracker.harness.fingerprint.take import digest_of_launches

NVIDIA = Path(pytest.importorskip("triton").__file__).parent / "backends/nvidia"
IN_C = {
    "CallbackData": "CUpti_CallbackData",
    "ModuleResourceData": "CUpti_ModuleResourceData",
    "ResourceData": "CUpti_ResourceData",
    "AccessPolicyWindow": "CUaccessPolicyWindow",
    "LaunchAttribute": "CUlaunchAttribute",
    "LaunchConfig": "CUlaunchConfig",
    "LinearWork": "cuMemcpyDtoDAsync_v2_params",
    "EventDestroy": "cuEventDestroy_v2_params",
    "GraphInstantiate": "cuGraphInstantiateWithFlags_params",
}
FIELDS_IN_C = {"gridDim": "gridDimX", "blockDim": "blockDimX"}
FIELDS_IN_C |= {"destination": "dstDevice", "source": "srcDevice", "size": "ByteCount"}
PTX = """
.version 8.0
.target sm_90
.address_size 64
.visible .func (.param .f32 result) first(.param .f32 x) {{
    .reg .f32 %f; ld.param.f32 %f, [x]; mul.f32 %f, %f, {factor}; st.param.f32 [result], %f; ret;
}}
.visible .func (.param .f32 result) second(.param .f32 x) {{
    .reg .f32 %f; ld.param.f32 %f, [x]; add.f32 %f, %f, 1.0; st.param.f32 [result], %f; ret;
}}
.visible .entry kernel(.param .u64 p) {{
    .reg .f32 %f; .reg .u64 %p; .param .f32 x; .param .f32 y;
    ld.param.u64 %p, [p]; ld.global.f32 %f, [%p]; st.param.f32 [x], %f;
    call.uni (y), {callee}, (x);
    ld.param.f32 %f, [y]; st.global.f32 [%p], %f; ret;
}}
"""


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_the_structures_are_those_of_the_headers():
    lines = ["#include <cstddef>", "#include <cuda.h>", "#include <cupti_callbacks.h>"]
    lines.append("static_assert(sizeof(CUlaunchAttribute) == 72);")
    parameters = (NVIDIA / "include/generated_cuda_meta.h").read_text()  # it does not compile whole
    for name, kind in vars(structures).items():
        in_c = IN_C.get(name, f"cu{name}_params")
        lines += re.findall(rf"typedef struct {in_c}_st {{.*?}} {in_c};", parameters, re.DOTALL)
        for field, _ in getattr(kind, "_fields_", ()):
            place = f"offsetof({in_c}, {FIELDS_IN_C.get(field, field)})"
            lines.append(f"static_assert({place} == {getattr(kind, field).offset});")
    command = ["g++", "-std=c++17", "-fsyntax-only", f"-I{NVIDIA}/include", "-xc++", "-"]
    done = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True)
    assert (done.returncode, ctypes.sizeof(structures.LaunchAttribute)) == (0, 72), done.stderr
    assert len(lines) > 50


@pytest.fixture(scope="module")
def assemble(tmp_path_factory):
    def assemble(*options, factor="3.0", callee="first"):
        folder = tmp_path_factory.mktemp("ptx")
        (folder / "a.ptx").write_text(PTX.format(factor=factor, callee=callee))
        command = [NVIDIA / "bin/ptxas", "-arch=sm_90", *options, "a.ptx", "-o", "a.cubin"]
        subprocess.run(command, cwd=folder, check=True)
        return (folder / "a.cubin").read_bytes()

    return assemble


@pytest.fixture(scope="module")
def cubins(assemble):
    return assemble(), assemble(factor="5.0")


def test_a_device_function_that_is_compiled_apart_counts(assemble):
    edits = [{}, {}, {"factor": "5.0"}, {"callee": "second"}]
    plain, again, *edited = (cubin_kernels(assemble("-c", **edit))[b"kernel"] for edit in edits)
    assert plain == again and {code.text for code in edited} == {plain.text}
    assert len({plain.digest, *(code.digest for code in edited)}) == 3


class Driver:
    """Knows one function, with 16 bytes of shared memory and one 4-byte argument."""

    def __init__(self):
        self.attributes = {1: 16, 3: 0, 4: 32, 9: -1}

    def cuFuncGetAttribute(self, value, attribute, _):
        value._obj.value = self.attributes[attribute]

    def cuFuncGetParamInfo(self, _, position, __, size):
        size._obj.value = 4
        return position.value

    def cuStreamIsCapturing(self, stream, status):
        status._obj.value = stream.value == 7

    def __getattr__(self, _):
        return lambda *_: 1


class Process:
    """Makes the calls as CUPTI tells of them."""

    def __init__(self, *cubins):
        self.driver, self._memory = Driver(), []
        self.calls = DriverCalls(self.driver)
        self.calls.launches = []
        for cubin in cubins:
            self.load(cubin)

    def at(self, layout, *values):
        self._memory.append(ctypes.create_string_buffer(struct.pack(f"<{layout}", *values)))
        return ctypes.addressof(self._memory[-1])

    def load(self, cubin):
        module = self.at("8xQQ", len(cubin), self.at(f"{len(cubin)}s", cubin))
        self.calls.on_module(self.at("16xQ", module))

    def call(self, name, layout, *values, site=1, error=0):
        pointers = self.at(layout, *values), self.at("i", error), self.at("6s", b"kernel")
        self.calls.on_call(name, self.at("i12xQQQ", site, *pointers))

    def get_function(self, handle, module):
        self.call("cuModuleGetFunction", "QQQ", self.at("Q", handle), module, self.at("6s", b"kernel"))

    def launch(self, *attributes, handle=1, stream=7):
        """Each attribute is its number, a layout and values. What follows the values is left over."""
        packed = b""
        for number, layout, *values in attributes:
            packed += struct.pack(f"<i4x{layout}", number, *values).ljust(
                72, bytes([len(self._memory) % 256])
            )
        listed = self.at(f"{len(packed)}s", packed) if attributes else 0
        config = self.at("7I4xQQI", 1, 2, 3, 4, 5, 6, 100, stream, listed, len(attributes))
        self.call("cuLaunchKernelEx", "QQQ", config, handle, self.at("Q", self.at("i", 42)))
        return self.calls.launches[-1] if self.calls.launches else None


def test_both_kinds_of_launch_are_decoded(cubins):
    process = Process(cubins[0])
    arguments = "Q7I4xQQ", 1, 1, 2, 3, 4, 5, 6, 100, 7, process.at("Q", process.at("i", 42))
    process.call("cuLaunchKernel", *arguments, site=0)
    process.call("cuLaunchKernel", *arguments, error=700)
    process.call("cuLaunchKernel", *arguments)
    [plain] = process.calls.launches
    assert (plain.grid, plain.block, plain.shared_memory, plain.stream) == ((1, 2, 3), (4, 5, 6), 116, 7)
    assert (plain.scalars, plain.registers, plain.attributes) == ({0: 42}, 32, ())
    assert plain.code == cubin_kernels(cubins[0])[b"kernel"].digest
    assert process.launch() == plain == process.launch((8, "i", 0), (7, "Q", 0x7F00_0000_0000))
    assert process.launch((4, "3I", 2, 1, 1)).attributes == (struct.pack("<4I", 4, 2, 1, 1),)


def test_a_replay_stands_for_its_capture(cubins):
    process = Process(cubins[0])
    process.call("cuStreamBeginCapture", "Q", 7)
    process.launch()
    process.launch(stream=8)
    process.call("cuMemsetD8Async", "4Q", 0x1000, 0, 512, 7)
    process.call("cuStreamWaitEvent", "Q", 7)
    process.call("cuStreamEndCapture", "QQ", 7, process.at("Q", 20))
    process.call("cuGraphInstantiateWithFlags", "QQ", process.at("Q", 21), 20)
    process.call("cuGraphLaunch", "QQ", 21, 9)
    steps = [(step.name, step.stream, step.scalars) for step in process.calls.launches]
    captured = [("kernel", 7, {0: 42}), ("cuMemsetD8Async", 7, {2: 512}), ("cuStreamWaitEvent", 7, {})]
    assert (steps, process.calls.escaped) == ([("cuGraphLaunch", 9, {}), *captured], ["kernel"])
    process.call("cuGraphExecUpdate", "QQ", 21, 20)
    process.call("cuGraphLaunch", "QQ", 21, 9)
    assert process.calls.launches[-1].code is None


def window(address, size=4096, share=1.0):
    return "QQfii", address, size, share, 2, 1


def test_each_setting_gives_another_fingerprint_and_an_address_does_not(cubins):
    def digests(address):
        settings = [
            lambda own: None,
            lambda own: own.launch((1, *window(address))),
            lambda own: own.launch((1, *window(address, share=0.5))),
            lambda own: own.launch((8, "i", -1)),
            lambda own: own.launch((14, "i", 50)),
            lambda own: own.driver.attributes.update({9: 25}),
            lambda own: own.call("cuStreamCreateWithPriority", "QIi", own.at("Q", 7), 1, -2),
            lambda own: own.call("cuStreamSetAttribute", "Qi4xQ", 7, 1, own.at(*window(address, 8192))),
            lambda own: own.call("cuCtxSetLimit", "i4xQ", 6, 1 << 20) or own.launch((1, *window(address))),
        ]
        for setting in settings:
            process = Process(cubins[0])
            setting(process)
            yield digest_of_launches(process.calls.launches or [process.launch()])

    found = list(digests(0x1000))
    assert len(set(found)) == len(found) and found == list(digests(0x2000))


def test_a_stream_loses_its_settings_with_its_handle(cubins):
    process = Process(cubins[0])
    process.call("cuStreamCreateWithPriority", "QIi", process.at("Q", 7), 1, -2)
    process.call("cuStreamCreate", "QIi", process.at("Q", 7), 1, -2)
    assert process.launch().attributes == ()


def test_namesakes_are_told_apart_by_their_handles_or_are_unknown(cubins):
    codes = [cubin_kernels(cubin)[b"kernel"].digest for cubin in cubins]
    assert Process(cubins[0], cubins[0]).launch().code == codes[0]
    together = Process(*cubins)
    assert together.launch().code is None
    for handle in (1, 2):
        together.get_function(handle, module=handle)
        assert together.launch(handle=handle).code is None
    in_turn = Process()
    for handle, cubin in enumerate(cubins):
        in_turn.load(cubin)
        in_turn.get_function(handle, module=handle)
        in_turn.load(cubin)
    assert [in_turn.launch(handle=handle).code for handle in (0, 1)] == codes
    in_turn.get_function(1, module=1)
    in_turn.get_function(0, module=0)
    assert [in_turn.launch(handle=handle).code for handle in (0, 1)] == codes
