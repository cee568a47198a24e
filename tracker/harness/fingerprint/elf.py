"""Finds each kernel's machine code in a compiled module, without its paths, line numbers and names."""

import hashlib
import struct
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tracker.harness.fingerprint.line_table import LineTable, line_sections

_NO_BITS = 8  # a section that takes no room in the file
_RELOCATIONS = {b".rela.text.": "<Q4xI8x", b".rel.text.": "<Q4xI"}  # each one's place and symbol
_DISTANCE_TO_CODE = slice(16, 24)  # in an AMD kernel's descriptor


class MachineCode(NamedTuple):
    digest: bytes  # with its constants
    text: bytes
    line_table: LineTable | None


def sections(elf: bytes) -> dict[bytes, bytes]:
    """Empty for anything but a 64-bit ELF file."""
    if elf[:5] != b"\x7fELF\x02":
        return {}
    (table,) = struct.unpack_from("<Q", elf, 0x28)
    entry_size, count, names_index = struct.unpack_from("<HHH", elf, 0x3A)
    headers = [struct.unpack_from("<II16xQQ", elf, table + number * entry_size) for number in range(count)]
    names = headers[names_index][2]
    return {
        elf[names + name : elf.index(b"\0", names + name)]: elf[offset : offset + size]
        for name, kind, offset, size in headers
        if kind != _NO_BITS
    }


def cubin_kernels(cubin: bytes) -> dict[bytes, MachineCode]:
    """By mangled name. Constant bank 2 holds a kernel's literals, and bank 3 its module's `__constant__`s.

    With `-rdc`, device functions lie apart from the kernels. All count, since a pointer may lead to any.
    """
    found = sections(cubin)
    texts = {name.removeprefix(b".text."): text for name, text in found.items() if name.startswith(b".text.")}
    # Only a kernel has bank 0, which holds its arguments.
    functions = [name for name in texts if b".nv.constant0." + name not in found]
    callees = _callees(found, functions)

    def whole(name: bytes) -> bytes:
        return texts[name] + found.get(b".nv.constant2." + name, b"") + _calls(found, name, callees)

    shared = hashlib.sha256(found.get(b".nv.constant3", b""))
    for name in functions:
        shared.update(whole(name))
    kernels = {}
    tables = line_sections(found)
    for name, text in texts.items():
        digest = shared.copy()
        digest.update(whole(name))
        kernels[name] = MachineCode(digest.digest(), text, LineTable(tables, name) if tables else None)
    return kernels


def _callees(found: Mapping[bytes, bytes], functions: Sequence[bytes]) -> dict[int, int]:
    """By its symbol's number, each function's place among them."""
    if not functions:
        return {}
    places = {name: place for place, name in enumerate(functions)}
    names, callees = found.get(b".strtab", b""), {}
    for number, (start,) in enumerate(struct.iter_unpack("<I20x", found.get(b".symtab", b""))):
        name = names[start : names.find(b"\0", start)]
        if name in places:
            callees[number] = places[name]
    return callees


def _calls(found: Mapping[bytes, bytes], caller: bytes, callees: Mapping[int, int]) -> bytes:
    """Which function each call goes to is in the relocations, and not yet in the instructions."""
    calls = b""
    for prefix, layout in _RELOCATIONS.items() if callees else ():
        for offset, symbol in struct.iter_unpack(layout, found.get(prefix + caller, b"")):
            if symbol in callees:
                calls += struct.pack("<QI", offset, callees[symbol])
    return calls


def hsaco_digest(hsaco: bytes) -> bytes | None:
    """Of an AMD module with one kernel, as Triton's are.

    Its descriptor sets the registers that a wave is given, and so how many waves fit. It also says how far
    off the code lies, which depends on the length of the kernel's name.
    """
    found = sections(hsaco)
    if not found.get(b".text"):
        return None
    data = bytearray(found.get(b".rodata", b""))
    del data[_DISTANCE_TO_CODE]
    return hashlib.sha256(found[b".text"] + data).digest()
