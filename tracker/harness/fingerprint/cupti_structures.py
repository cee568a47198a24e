"""The structures that CUPTI hands to a callback, from cupti_callbacks.h, generated_cuda_meta.h and cuda.h.

Fields have their names in C. A structure ends with the last field that we read. Handles are plain numbers.
"""

from ctypes import POINTER, Structure, c_char, c_char_p, c_float, c_int, c_size_t, c_uint, c_uint64
from typing import Any

_EXIT = 1
_Handle = _Address = c_uint64
_SHAPE: list[tuple[str, Any]] = [
    ("gridDim", c_uint * 3),
    ("blockDim", c_uint * 3),
    ("sharedMemBytes", c_uint),
    ("hStream", _Handle),
]


class CallbackData(Structure):
    _fields_ = (
        ("callbackSite", c_int),
        ("functionName", c_char_p),
        ("functionParams", _Address),
        ("functionReturnValue", POINTER(c_int)),
        ("symbolName", c_char_p),  # only valid for a launch
    )

    @property
    def has_succeeded(self) -> bool:
        """Each call has a callback as it begins, and one as it ends."""
        return bool(self.callbackSite == _EXIT and not self.functionReturnValue[0])


class ModuleResourceData(Structure):
    _fields_ = (("moduleId", c_uint), ("cubinSize", c_size_t), ("pCubin", _Address))


class ResourceData(Structure):
    _fields_ = (
        ("context", _Handle),
        ("resourceHandle", _Handle),
        ("resourceDescriptor", POINTER(ModuleResourceData)),
    )


class AccessPolicyWindow(Structure):
    _fields_ = (
        ("base_ptr", _Address),
        ("num_bytes", c_size_t),
        ("hitRatio", c_float),
        ("hitProp", c_int),
        ("missProp", c_int),
    )


class LaunchAttribute(Structure):
    _fields_ = (("id", c_int), ("pad", c_char * 4), ("value", c_uint64 * 8))  # the value is a union


class LaunchConfig(Structure):
    _fields_ = (*_SHAPE, ("attrs", POINTER(LaunchAttribute)), ("numAttrs", c_uint))


class LaunchKernel(Structure):
    """A cooperative launch's too."""

    _fields_ = (("f", _Handle), *_SHAPE, ("kernelParams", POINTER(_Address)))


class LaunchKernelEx(Structure):
    _fields_ = (("config", POINTER(LaunchConfig)), ("f", _Handle), ("kernelParams", POINTER(_Address)))


class ModuleGetFunction(Structure):
    _fields_ = (("hfunc", POINTER(_Handle)), ("hmod", _Handle), ("name", c_char_p))


class LinearWork(Structure):
    """A copy or a fill. Only an asynchronous one has the stream."""

    _fields_ = (("destination", _Address), ("source", c_uint64), ("size", c_size_t), ("hStream", _Handle))


class StreamWaitEvent(Structure):
    _fields_ = (("hStream", _Handle),)


class StreamCreateWithPriority(Structure):
    """`cuStreamCreate` has no priority."""

    _fields_ = (("phStream", POINTER(_Handle)), ("flags", c_uint), ("priority", c_int))


class StreamSetAttribute(Structure):
    _fields_ = (("hStream", _Handle), ("attr", c_int), ("param", _Address))


class StreamCopyAttributes(Structure):
    _fields_ = (("dstStream", _Handle), ("srcStream", _Handle))


class CtxSetLimit(Structure):
    _fields_ = (("limit", c_int), ("value", c_size_t))


class StreamEndCapture(Structure):
    _fields_ = (("hStream", _Handle), ("phGraph", POINTER(_Handle)))


class GraphInstantiate(Structure):
    _fields_ = (("phGraphExec", POINTER(_Handle)), ("hGraph", _Handle))


class GraphLaunch(Structure):
    """The calls that edit a graph begin with it too, and have no stream."""

    _fields_ = (("hGraph", _Handle), ("hStream", _Handle))


class EventCreate(Structure):
    _fields_ = (("phEvent", POINTER(_Handle)), ("Flags", c_uint))


class EventElapsedTime(Structure):
    _fields_ = (("pMilliseconds", POINTER(c_float)), ("hStart", _Handle), ("hEnd", _Handle))


class EventDestroy(Structure):
    _fields_ = (("hEvent", _Handle),)
