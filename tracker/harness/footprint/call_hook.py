"""Reports the Python functions that start, on every thread."""

import ctypes
import sys
import threading
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any

import torch

OnCall = Callable[[FrameType], bool]  # returns whether more calls in that file are of interest

if sys.version_info >= (3, 12):

    class CallHook:
        def __init__(self, on_call: OnCall, *, tool: int, gpu: bool) -> None:
            def note(code: CodeType, offset: int) -> Any:
                return None if on_call(sys._getframe(1)) else sys.monitoring.DISABLE

            self._tool = tool
            self._events = sys.monitoring.events.PY_START | sys.monitoring.events.PY_RESUME
            sys.monitoring.use_tool_id(self._tool, "tracker")
            sys.monitoring.register_callback(self._tool, sys.monitoring.events.PY_START, note)
            sys.monitoring.register_callback(self._tool, sys.monitoring.events.PY_RESUME, note)

        def switch_on(self) -> None:
            sys.monitoring.set_events(self._tool, self._events)

        def switch_off(self) -> bool:
            """Returns whether every call was reported."""
            was_on = sys.monitoring.get_events(self._tool) == self._events
            sys.monitoring.set_events(self._tool, 0)
            return was_on

else:

    class _ThreadState(ctypes.Structure):
        """The start of Python 3.11's, which has no other way to trace a thread that is running."""

        _fields_ = (
            *((name, ctypes.c_void_p) for name in ("previous", "next", "interpreter")),
            ("counters", ctypes.c_int * 7),
            *((name, ctypes.c_void_p) for name in ("frame", "profile_function", "trace_function")),
            *((name, ctypes.c_void_p) for name in ("profile_object", "trace_object")),
        )

    _set_frame_compiler = torch._C._dynamo.eval_frame.set_eval_frame
    _pointer = ctypes.c_void_p
    _this_thread = ctypes.PYFUNCTYPE(_pointer)(("PyThreadState_Get", ctypes.pythonapi))
    _first_thread = ctypes.PYFUNCTYPE(_pointer, _pointer)(("PyInterpreterState_ThreadHead", ctypes.pythonapi))
    _set_trace = ctypes.PYFUNCTYPE(ctypes.c_int, *[_pointer] * 3)(("_PyEval_SetTrace", ctypes.pythonapi))

    def _threads() -> Iterator[_ThreadState]:
        address = _first_thread(_ThreadState.from_address(_this_thread()).interpreter)
        while address:
            yield (state := _ThreadState.from_address(address))
            address = state.next

    def _trace_all_threads(function: Callable[..., None] | None) -> None:
        threading.settrace(function)
        sys.settrace(function)
        this = _ThreadState.from_address(_this_thread())
        interval = sys.getswitchinterval()
        sys.setswitchinterval(1000)  # a thread that ended meanwhile would free its state under us
        try:
            for state in _threads():
                if state.trace_object != this.trace_object:
                    _set_trace(ctypes.addressof(state), this.trace_function, this.trace_object)
        finally:
            sys.setswitchinterval(interval)

    class CallHook:
        def __init__(self, on_call: OnCall, *, tool: int, gpu: bool) -> None:
            passed_over: set[str] = set()

            def note(frame: FrameType, event: str, argument: Any) -> None:
                file = frame.f_globals.get("__file__")
                if file in passed_over:
                    return
                dynamo = _set_frame_compiler(None)  # or it would compile `on_call` too
                try:
                    if not on_call(frame) and file == frame.f_code.co_filename:
                        passed_over.add(file)
                finally:
                    _set_frame_compiler(dynamo)

            self._note = note
            if gpu:  # autograd's threads must exist before they can be traced
                torch.ones(1, device="cuda", requires_grad=True).sum().backward()

        def switch_on(self) -> None:
            _trace_all_threads(self._note)

        def switch_off(self) -> bool:
            """Returns whether every call was reported."""
            was_on = sys.gettrace() is self._note
            _trace_all_threads(None)
            return was_on
