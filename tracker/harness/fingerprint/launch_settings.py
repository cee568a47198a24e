"""The settings of a launch that can change its speed: its own attributes, and those of its stream.

A stream's are noted as they are set, since asking the driver for them may spoil a graph's capture.
"""

import ctypes
import struct
from collections import defaultdict

from tracker.harness.fingerprint import cupti_structures as structures

_WINDOW, _COOPERATIVE, _CLUSTER, _CLUSTER_POLICY, _DEPENDENT_LAUNCH, _PRIORITY = 1, 2, 4, 5, 6, 8
_PREFERRED_CLUSTER, _CARVE_OUT = 11, 14
_VALUE_BYTES = {
    _COOPERATIVE: 4,
    _CLUSTER: 12,
    _CLUSTER_POLICY: 4,
    _DEPENDENT_LAUNCH: 4,
    _PRIORITY: 4,
    _PREFERRED_CLUSTER: 12,
    _CARVE_OUT: 4,
}
_PERSISTING_CACHE_SIZE = 6
_LEGACY_STREAM = 1  # another name for stream 0
_NO_CARVE_OUT = -1

SETTING_CALLS = ("cuStreamCreate", "cuStreamSetAttribute", "cuStreamCopyAttributes", "cuCtxSetLimit")


class LaunchSettings:
    def __init__(self) -> None:
        self._of_streams: dict[int, dict[int, bytes]] = defaultdict(dict)  # by the attribute's number
        self._persisting_bytes = 0

    def on_call(self, name: str, arguments: int) -> None:
        if name.startswith("cuStreamCreate"):
            created = structures.StreamCreateWithPriority.from_address(arguments)
            settings = self._of_stream(created.phStream[0])
            settings.clear()  # its handle may be that of one which was destroyed
            if name == "cuStreamCreateWithPriority":
                settings[_PRIORITY] = struct.pack("<i", created.priority)
        elif name == "cuStreamSetAttribute":
            setting = structures.StreamSetAttribute.from_address(arguments)
            self._of_stream(setting.hStream)[setting.attr] = _value_at(setting.param, setting.attr)
        elif name == "cuStreamCopyAttributes":
            copy = structures.StreamCopyAttributes.from_address(arguments)
            self._of_stream(copy.dstStream).update(self._of_stream(copy.srcStream))
        elif name == "cuCtxSetLimit":
            limit = structures.CtxSetLimit.from_address(arguments)
            if limit.limit == _PERSISTING_CACHE_SIZE:
                self._persisting_bytes = limit.value

    def of_launch(
        self, stream: int, config: structures.LaunchConfig | None = None, carve_out: int | None = None
    ) -> tuple[bytes, ...]:
        """Each is its number and its value. `carve_out` is the function's. A default is left out."""
        settings = dict(self._of_stream(stream))
        if carve_out not in (None, _NO_CARVE_OUT):
            settings[_CARVE_OUT] = struct.pack("<i", carve_out)
        for attribute in config.attrs[: config.numAttrs] if config else ():
            settings[attribute.id] = _value_at(ctypes.addressof(attribute.value), attribute.id)
        if settings.get(_WINDOW):
            settings[_WINDOW] += struct.pack("<Q", self._persisting_bytes)
        if settings.get(_PRIORITY) == bytes(4):
            del settings[_PRIORITY]
        return tuple(struct.pack("<i", number) + value for number, value in settings.items() if value)

    def _of_stream(self, stream: int) -> dict[int, bytes]:
        return self._of_streams[0 if stream == _LEGACY_STREAM else stream]


def _value_at(address: int, attribute: int) -> bytes:
    """Empty for one that does not count. Addresses and padding differ in every process."""
    if attribute != _WINDOW:
        return ctypes.string_at(address, _VALUE_BYTES.get(attribute, 0))
    window = structures.AccessPolicyWindow.from_address(address)
    if not window.num_bytes:
        return b""
    return struct.pack("<Qfii", window.num_bytes, window.hitRatio, window.hitProp, window.missProp)
