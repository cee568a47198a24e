"""Tells which machine code a launch runs. Modules come with no handle, so kernels are matched by name."""

from tracker.harness.fingerprint.elf import MachineCode, cubin_kernels

_Namesakes = dict[bytes, MachineCode]  # by their instructions: many modules hold a copy of one template


class LoadedKernels:
    """A module is read only once it may hold a kernel that is asked for: torch's have thousands."""

    def __init__(self) -> None:
        self._cubins: list[bytes] = []  # emptied as they are read
        self._searched: dict[bytes, int] = {}  # by name: how many of them
        self._by_name: dict[bytes, _Namesakes] = {}
        self._unclaimed: dict[bytes, _Namesakes] = {}  # loaded since a handle was last got for the name
        self._claimed: set[bytes] = set()
        self._by_handle: dict[int, tuple[tuple[int, bytes], MachineCode | None]] = {}

    def add_module(self, cubin: bytes) -> None:
        self._cubins.append(cubin)

    def _read_modules_with(self, wanted: bytes) -> None:
        places = range(self._searched.get(wanted, 0), len(self._cubins))
        self._searched[wanted] = len(self._cubins)
        for place in places:
            if wanted not in (cubin := self._cubins[place]):
                continue
            self._cubins[place] = b""
            for name, code in cubin_kernels(cubin).items():
                self._by_name.setdefault(name, {})[code.text] = code
                self._unclaimed.setdefault(name, {})[code.text] = code

    def add_handle(self, function: int, module: int, name: bytes) -> None:
        """Triton gives many kernels one name, but asks for each handle as soon as it has loaded the code."""
        self._read_modules_with(name)
        earlier = self._by_handle.get(function)
        if unclaimed := self._unclaimed.pop(name, None):
            # The driver may tell of a module a second time, when it loads lazily.
            new = {text: code for text, code in unclaimed.items() if text not in self._claimed}
            self._claimed.update(unclaimed)
            self._by_handle[function] = (module, name), _only(new or unclaimed)
        elif not (earlier and earlier[0] == (module, name)):
            self._by_handle.pop(function, None)

    def code_of(self, function: int, name: bytes) -> MachineCode | None:
        """None where it was not seen, or may be any of several."""
        if function in self._by_handle:
            return self._by_handle[function][1]
        self._read_modules_with(name)
        return _only(self._by_name.get(name, {}))


def _only(namesakes: _Namesakes) -> MachineCode | None:
    return next(iter(namesakes.values())) if len(namesakes) == 1 else None
