"""Makes launches of the CUDA driver's calls, as CUPTI's callbacks tell of them."""

import ctypes
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from tracker.harness.fingerprint import cupti_structures as structures
from tracker.harness.fingerprint.arguments import demangled, scalar_of
from tracker.harness.fingerprint.launch_settings import SETTING_CALLS, LaunchSettings
from tracker.harness.fingerprint.launches import Launch
from tracker.harness.fingerprint.loaded_kernels import LoadedKernels

_LINEAR = re.compile(r"cuMem(cpy([DH]to[DH])?|setD(8|16|32))(Async)?")
_STATIC_SHARED, _LOCAL_BYTES, _REGISTERS, _CARVE_OUT = 1, 3, 4, 9  # attributes of a function
_MOST_THREADS = 39  # on a multiprocessor; an attribute of a device
_MOST_ARGUMENTS = 512
_UNKNOWN = Launch("an unknown graph", None)


class DriverCalls:
    def __init__(self, driver: ctypes.CDLL) -> None:
        self._driver = driver
        self.launches: list[Launch] | None = None  # None unless a call is being recorded
        self.escaped: list[str] = []
        self._kernels, self._settings = LoadedKernels(), LaunchSettings()
        self._graphs: dict[int, list[Launch]] = {}
        self._captured: list[Launch] | None = None

    @property
    def wants_work(self) -> bool:
        return self.launches is not None or self._captured is not None

    def add(self, launch: Launch) -> None:
        if (steps := self.launches if self._captured is None else self._captured) is not None:
            steps.append(launch)

    def on_module(self, data: int) -> None:
        module = structures.ResourceData.from_address(data).resourceDescriptor.contents
        self._kernels.add_module(ctypes.string_at(module.pCubin, module.cubinSize))

    def on_call(self, name: str, data: int) -> None:
        """Only a call that has succeeded counts."""
        call = structures.CallbackData.from_address(data)
        if not call.has_succeeded:
            return
        arguments = call.functionParams
        if name == "cuModuleGetFunction":
            asked = structures.ModuleGetFunction.from_address(arguments)
            self._kernels.add_handle(asked.hfunc[0], asked.hmod, asked.name)
        elif name.startswith(SETTING_CALLS):
            self._settings.on_call(name, arguments)
        elif name.startswith("cuLaunch"):
            launch = self._kernel(name, arguments, call.symbolName)
            if self._captured is not None and self._runs_at_once(launch.stream):
                self.escaped.append(launch.name)
            else:
                self.add(launch)
        elif name.startswith(("cuStreamBeginCapture", "cuStreamEndCapture", "cuGraph")):
            self._on_graph(name, arguments)
        elif name == "cuStreamWaitEvent":
            stream = structures.StreamWaitEvent.from_address(arguments).hStream
            self.add(Launch(name, b"", stream, is_work=False))
        elif not _LINEAR.fullmatch(name):
            self.add(Launch(name, name.encode()))
        elif (work := structures.LinearWork.from_address(arguments)).size:
            stream = work.hStream if name.endswith("Async") else 0
            self.add(Launch(name, name.encode(), stream, scalars={2: work.size}))

    def _runs_at_once(self, stream: int) -> bool:
        status = ctypes.c_int()
        failed = self._driver.cuStreamIsCapturing(ctypes.c_void_p(stream), ctypes.byref(status))
        return not (failed or status.value)

    def _on_graph(self, name: str, arguments: int) -> None:
        """A replay stands for what was launched while its graph was captured."""
        if name.startswith("cuStreamBeginCapture"):
            self._captured = []
        elif name == "cuStreamEndCapture":
            graph = structures.StreamEndCapture.from_address(arguments).phGraph[0]
            self._graphs[graph], self._captured = self._captured or [_UNKNOWN], None
        elif name.startswith("cuGraphInstantiate"):
            made = structures.GraphInstantiate.from_address(arguments)
            self._graphs[made.phGraphExec[0]] = self._graphs.get(made.hGraph, [_UNKNOWN])
        elif name == "cuGraphLaunch":
            replay = structures.GraphLaunch.from_address(arguments)
            settings = self._settings.of_launch(replay.hStream)
            self.add(Launch(name, b"graph", replay.hStream, attributes=settings, is_work=False))
            for launch in self._graphs.get(replay.hGraph, [_UNKNOWN]):
                self.add(replace(launch))
        else:  # it was edited
            self._graphs[structures.GraphLaunch.from_address(arguments).hGraph] = [_UNKNOWN]

    def _kernel(self, call: str, arguments: int, symbol: bytes) -> Launch:
        launch: ctypes.Structure
        if call == "cuLaunchKernelEx":
            launch = structures.LaunchKernelEx.from_address(arguments)
            shape = config = launch.config.contents
        else:
            launch = structures.LaunchKernel.from_address(arguments)
            shape, config = launch, None
        code, name = self._kernels.code_of(launch.f, symbol), demangled(symbol.decode())
        handle, values = self._function(launch.f), launch.kernelParams
        return Launch(
            name,
            code.digest if code else None,
            shape.hStream,
            grid=tuple(shape.gridDim),
            block=tuple(shape.blockDim),
            shared_memory=shape.sharedMemBytes + (self._attribute(handle, _STATIC_SHARED) or 0),
            attributes=self._settings.of_launch(shape.hStream, config, self._attribute(handle, _CARVE_OUT)),
            scalars=dict(self._scalars(handle, name, values)) if values else {},
            text=code.text if code else b"",
            line_table=code.line_table if code else None,
            registers=self._attribute(handle, _REGISTERS),
            local_memory=self._attribute(handle, _LOCAL_BYTES),
            occupancy=self._occupancy(handle, math.prod(shape.blockDim), shape.sharedMemBytes),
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
            or driver.cuDeviceGetAttribute(ctypes.byref(most), _MOST_THREADS, device)
        )
        return None if failed else blocks.value * threads / most.value

    def _scalars(self, function: ctypes.c_void_p, name: str, values: Any) -> Iterator[tuple[int, int]]:
        offset, size = ctypes.c_size_t(), ctypes.c_size_t()
        for position in range(_MOST_ARGUMENTS):
            if self._driver.cuFuncGetParamInfo(
                function, ctypes.c_size_t(position), ctypes.byref(offset), ctypes.byref(size)
            ):
                return
            value = scalar_of(name, position, ctypes.string_at(values[position], size.value))
            if value is not None:
                yield position, value
