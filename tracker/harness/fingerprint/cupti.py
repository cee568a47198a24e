"""Sees every module and launch in the process, whoever makes it, through CUPTI's callbacks.

CUPTI takes one subscriber. torch's profiler subscribes as it first starts, but its traces do not need that.
So it is started once, CUPTI is detached, and we subscribe in its place.
The offsets below are those of the structures in cupti_callbacks.h and generated_cuda_meta.h.
"""

import contextlib
import ctypes
import re
import struct
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import torch

from tracker.harness.fingerprint.arguments import demangled, scalar_of
from tracker.harness.fingerprint.elf import MachineCode, cubin_kernels
from tracker.harness.fingerprint.launches import Launch

_DRIVER_API, _RESOURCE, _MODULE_LOADED, _EXIT = 1, 3, 6, 1
_MOST_CALLBACK_ID = 1200
_ALWAYS = re.compile(
    r"cuModuleGetFunction|cuStream(Begin|End)Capture|cuGraphInstantiate|cuGraphExec(Update|.*Set)"
)
_WORK = re.compile(r"cuLaunch(Cooperative)?Kernel|cuGraphLaunch|cuMem(cpy|set)|cuStreamWaitEvent")
_LINEAR = re.compile(r"cuMem(cpy([DH]to[DH])?|setD(8|16|32))(Async)?")
_SUFFIX = re.compile(r"(_v\d+)?(_pt[sd][zs])?$")
_ATTRIBUTE_BYTES = {2: 4, 4: 12, 5: 4, 6: 4}  # cooperative, cluster size and policy, dependent launch
_STATIC_SHARED, _LOCAL_BYTES, _REGISTERS = 1, 3, 4
_MOST_ARGUMENTS = 512
_UNKNOWN = Launch("an unknown graph", None)


def _word(address: int, index: int = 0) -> int:
    return ctypes.c_uint64.from_address(address + 8 * index).value


def _start_profiler() -> None:
    with warnings.catch_warnings(action="ignore"):
        profile = torch.autograd.profiler.profile(use_device="cuda", use_cpu=False, use_kineto=True)
    with contextlib.suppress(AssertionError, RuntimeError), profile:  # the timer will say what is wrong
        pass


class CuptiRecorder:
    """Must be made before any kernel runs, to see every module. Raises OSError where CUPTI cannot be had."""

    def __init__(self) -> None:
        loaded = re.search(r"/\S*libcupti\.so\S*", Path("/proc/self/maps").read_text())
        if not loaded:
            raise OSError("this torch has no CUPTI")
        self._cupti, self._driver = ctypes.CDLL(loaded[0]), ctypes.CDLL("libcuda.so.1")
        _start_profiler()
        self._cupti.cuptiFinalize()
        self.escaped: list[str] = []
        self._by_name: dict[bytes, MachineCode] = {}
        self._by_handle: dict[int, MachineCode | None] = {}  # Triton gives many kernels one name
        self._graphs: dict[int, list[Launch]] = {}
        self._launches: list[Launch] | None = None
        self._captured: list[Launch] | None = None
        kind = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int, ctypes.c_uint32, ctypes.c_void_p)
        self._callback, self._subscriber = kind(self._on_callback), ctypes.c_void_p()
        if code := self._cupti.cuptiSubscribe(ctypes.byref(self._subscriber), self._callback, None):
            raise OSError(f"CUPTI refused to subscribe, with error {code}")
        self._names = dict(self._callback_names())
        self._cupti.cuptiEnableCallback(1, self._subscriber, _RESOURCE, _MODULE_LOADED)
        self._enable(_ALWAYS, True)

    @contextlib.contextmanager
    def recording(self) -> Iterator[list[Launch]]:
        self._launches = []
        self._watch_work()
        try:
            yield self._launches
        finally:
            self._launches = None
            self._watch_work()

    def _callback_names(self) -> Iterator[tuple[int, str]]:
        name = ctypes.c_char_p()
        for number in range(1, _MOST_CALLBACK_ID):
            if not self._cupti.cuptiGetCallbackName(_DRIVER_API, number, ctypes.byref(name)) and name.value:
                yield number, _SUFFIX.sub("", name.value.decode())

    def _enable(self, names: re.Pattern[str], enabled: bool) -> None:
        for number, name in self._names.items():
            if names.match(name):
                self._cupti.cuptiEnableCallback(int(enabled), self._subscriber, _DRIVER_API, number)

    def _watch_work(self) -> None:
        """Only while it is needed: a callback on each launch would spoil an autotuner's race."""
        self._enable(_WORK, self._launches is not None or self._captured is not None)

    def _on_callback(self, _: int, domain: int, number: int, data: int) -> None:
        try:
            if domain == _RESOURCE:
                module = _word(data, 2)
                self._by_name |= cubin_kernels(ctypes.string_at(_word(module, 2), _word(module, 1)))
            elif (
                ctypes.c_int.from_address(data).value == _EXIT
                and not ctypes.c_int.from_address(_word(data, 3)).value
            ):
                self._on_call(self._names[number], _word(data, 2), _word(data, 4))
        except Exception as error:  # it cannot be raised through the driver
            self._add(Launch(repr(error), None))

    def _on_call(self, name: str, arguments: int, symbol: int) -> None:
        if name == "cuModuleGetFunction":
            self._by_handle[_word(_word(arguments))] = self._by_name.get(
                ctypes.string_at(_word(arguments, 2))
            )
        elif name.startswith("cuLaunch"):
            launch = self._kernel(name, arguments, ctypes.string_at(symbol))
            if self._captured is not None and self._runs_at_once(launch.stream):
                self.escaped.append(launch.name)
            else:
                self._add(launch)
        elif name.startswith(("cuStreamBeginCapture", "cuStreamEndCapture", "cuGraph")):
            self._on_graph(name, arguments)
        elif name == "cuStreamWaitEvent":
            self._add(Launch(name, b"", _word(arguments), is_work=False))
        elif not _LINEAR.fullmatch(name):
            self._add(Launch(name, name.encode()))
        elif size := _word(arguments, 2):
            stream = _word(arguments, 3) if name.endswith("Async") else 0
            self._add(Launch(name, name.encode(), stream, scalars={2: size}))

    def _runs_at_once(self, stream: int) -> bool:
        status = ctypes.c_int()
        failed = self._driver.cuStreamIsCapturing(ctypes.c_void_p(stream), ctypes.byref(status))
        return not (failed or status.value)

    def _on_graph(self, name: str, arguments: int) -> None:
        """A replay stands for what was launched while its graph was captured."""
        if name.startswith("cuStreamBeginCapture"):
            self._captured = []
        elif name == "cuStreamEndCapture":
            self._graphs[_word(_word(arguments, 1))], self._captured = self._captured or [_UNKNOWN], None
        elif name.startswith("cuGraphInstantiate"):
            self._graphs[_word(_word(arguments))] = self._graphs.get(_word(arguments, 1), [_UNKNOWN])
        elif name == "cuGraphLaunch":
            self._add(Launch(name, b"graph", _word(arguments, 1), is_work=False))
            for launch in self._graphs.get(_word(arguments), [_UNKNOWN]):
                self._add(replace(launch))
        else:  # it was edited
            self._graphs[_word(arguments)] = [_UNKNOWN]
        if "Capture" in name:
            self._watch_work()

    def _add(self, launch: Launch) -> None:
        if (steps := self._launches if self._captured is None else self._captured) is not None:
            steps.append(launch)

    def _kernel(self, call: str, arguments: int, symbol: bytes) -> Launch:
        attributes = []
        if call == "cuLaunchKernelEx":
            shape, function, values = _word(arguments), _word(arguments, 1), _word(arguments, 2)
            for index in range(ctypes.c_uint32.from_address(shape + 48).value):
                attribute = ctypes.string_at(_word(shape, 5) + 72 * index, 20)
                if size := _ATTRIBUTE_BYTES.get(int.from_bytes(attribute[:4], "little")):
                    attributes.append(attribute[:4] + attribute[8 : 8 + size])
        else:
            shape, function, values = arguments + 8, _word(arguments), _word(arguments, 6)
        *sizes, shared, stream = struct.unpack("<7I4xQ", ctypes.string_at(shape, 40))
        code, name = self._by_handle.get(function) or self._by_name.get(symbol), demangled(symbol.decode())
        handle = self._function(function)
        return Launch(
            name,
            code.digest if code else None,
            stream,
            grid=tuple(sizes[:3]),
            block=tuple(sizes[3:]),
            shared_memory=shared + (self._attribute(handle, _STATIC_SHARED) or 0),
            attributes=tuple(attributes),
            scalars=dict(self._scalars(handle, name, values)) if values else {},
            text=code.text if code else b"",
            registers=self._attribute(handle, _REGISTERS),
            local_memory=self._attribute(handle, _LOCAL_BYTES),
            occupancy=self._occupancy(handle, sizes[3] * sizes[4] * sizes[5], shared),
        )

    def _function(self, launched: int) -> ctypes.c_void_p:
        """The runtime may launch a library's kernel, which is another kind of handle."""
        handle = ctypes.c_void_p(launched)
        if self._attribute(handle, _REGISTERS) is None:
            self._driver.cuKernelGetFunction(ctypes.byref(handle), ctypes.c_void_p(launched))
        return handle

    def _attribute(self, function: ctypes.c_void_p, attribute: int) -> int | None:
        value = ctypes.c_int()
        return (
            None if self._driver.cuFuncGetAttribute(ctypes.byref(value), attribute, function) else value.value
        )

    def _occupancy(self, function: ctypes.c_void_p, threads: int, shared: int) -> float | None:
        """The share of a multiprocessor's threads that the kernel can keep resident."""
        blocks, device, most, driver = ctypes.c_int(), ctypes.c_int(), ctypes.c_int(), self._driver
        failed = (
            driver.cuOccupancyMaxActiveBlocksPerMultiprocessor(
                ctypes.byref(blocks), function, threads, ctypes.c_size_t(shared)
            )
            or driver.cuCtxGetDevice(ctypes.byref(device))
            or driver.cuDeviceGetAttribute(ctypes.byref(most), 39, device)  # threads per multiprocessor
        )
        return None if failed else blocks.value * threads / most.value

    def _scalars(self, function: ctypes.c_void_p, name: str, values: int) -> Iterator[tuple[int, int]]:
        offset, size = ctypes.c_size_t(), ctypes.c_size_t()
        for position in range(_MOST_ARGUMENTS):
            if self._driver.cuFuncGetParamInfo(
                function, ctypes.c_size_t(position), ctypes.byref(offset), ctypes.byref(size)
            ):
                return
            if (
                value := scalar_of(name, position, ctypes.string_at(_word(values, position), size.value))
            ) is not None:
                yield position, value
