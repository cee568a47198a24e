"""Reads which source line each of a kernel's instructions came from, in a cubin's DWARF line table.

nvdisasm can say the same, but takes 0.4 s for each module, and refuses those of a newer toolkit.
"""

import posixpath
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from tracker.model.kernel_code import Place

SOURCE_LINES, PTX_LINES = b".debug_line", b".nv_debug_line_sass"  # two tables of one form

_NEEDED = (SOURCE_LINES, PTX_LINES, b".symtab", b".strtab")
_NEWEST_VERSION = 3  # ptxas writes 2
_FUNCTION = 2  # a kind of symbol
_EXTENDED, _COPY, _ADVANCE_PC, _ADVANCE_LINE, _SET_FILE, _CONST_ADD_PC, _FIXED_ADVANCE_PC = (
    0,
    1,
    2,
    3,
    4,
    8,
    9,
)
_END_SEQUENCE, _SET_ADDRESS = 1, 2
_INLINED_AT = 0x90  # NVIDIA's own: the row of the call, counted from 1 in the sequence


class CodeRange(NamedTuple):
    start: int
    end: int
    places: tuple[Place, ...]  # the line, and then the calls through which it was inlined


class _Symbol(NamedTuple):
    name: int
    kind: int
    section: int
    address: int


class _Header(NamedTuple):
    address_step: int
    line_base: int
    line_range: int
    argument_counts: bytes  # of the standard opcodes
    files: dict[int, str]


class _Reader:
    def __init__(self, data: bytes, at: int) -> None:
        self.data, self.at = data, at

    def fixed(self, layout: str) -> int:
        (value,) = struct.unpack_from(layout, self.data, self.at)
        self.at += struct.calcsize(layout)
        return int(value)

    def number(self, *, signed: bool = False) -> int:
        """In LEB128."""
        value = shift = 0
        while True:
            byte = self.fixed("B")
            value |= (byte & 0x7F) << shift
            shift += 7
            if byte < 0x80:
                break
        if signed and byte & 0x40:
            value -= 1 << shift
        return value

    def text(self) -> str:
        start, end = self.at, self.data.index(b"\0", self.at)
        self.at = end + 1
        return self.data[start:end].decode(errors="surrogateescape")


@dataclass(frozen=True)
class LineTable:
    """It is read only on demand, since a process loads far more kernels than it launches."""

    sections: Mapping[bytes, bytes]
    kernel: bytes

    def ranges(self, section: bytes = SOURCE_LINES) -> list[CodeRange]:
        """Empty for a table that we cannot read."""
        try:
            return self._ranges(section)
        except (struct.error, ValueError, LookupError, ArithmeticError):
            return []

    def _ranges(self, section: bytes) -> list[CodeRange]:
        functions = self._functions()
        table = self.sections[section]
        ranges = []
        for operand, symbol, addend in self._relocations(section):
            if symbol not in functions:
                continue
            entry = functions[symbol] + addend
            # The compiler's own routines, such as division, follow with no rows. The last row is not theirs.
            later = [address for address in functions.values() if address > entry]
            for found in _run(_Reader(table, operand), _header_before(table, operand), entry):
                ends = [address for address in later if address > found.start]
                ranges.append(found._replace(end=min([found.end, *ends])))
        return ranges

    def _functions(self) -> dict[int, int]:
        """By its symbol's number, where each function starts in the kernel's code."""
        symbols = list(map(_Symbol._make, struct.iter_unpack("<IBxHQ8x", self.sections[b".symtab"])))
        functions = {number: symbol for number, symbol in enumerate(symbols) if symbol.kind & 15 == _FUNCTION}
        names, wanted = self.sections[b".strtab"], self.kernel + b"\0"
        [section] = {symbol.section for symbol in functions.values() if names.startswith(wanted, symbol.name)}
        return {number: symbol.address for number, symbol in functions.items() if symbol.section == section}

    def _relocations(self, section: bytes) -> Iterator[tuple[int, int, int]]:
        """Each is the address with which a sequence of rows begins."""
        yield from struct.iter_unpack("<Q4xIq", self.sections.get(b".rela" + section, b""))
        for operand, symbol in struct.iter_unpack("<Q4xI", self.sections.get(b".rel" + section, b"")):
            yield operand, symbol, 0


def line_sections(sections: Mapping[bytes, bytes]) -> dict[bytes, bytes]:
    """The part of a module that its tables need. Empty if it has none."""
    if not sections.get(SOURCE_LINES):
        return {}
    return {name: data for name, data in sections.items() if name.endswith(_NEEDED)}


def _header_before(table: bytes, position: int) -> _Header:
    """A linked module has one for each of its parts."""
    reader = _Reader(table, 0)
    while (end := reader.fixed("<I") + reader.at) <= position:
        reader.at = end
    if reader.fixed("<H") > _NEWEST_VERSION:
        raise ValueError("a newer DWARF")
    address_step, line_base, line_range, opcodes = struct.unpack_from("<4xBxbBB", table, reader.at)
    reader.at += 9
    argument_counts = bytes(reader.fixed("B") for _ in range(opcodes - 1))
    folders = ["", *iter(reader.text, "")]
    files = {}
    for number, name in enumerate(iter(reader.text, ""), 1):
        files[number] = posixpath.join(folders[reader.number()], name)
        reader.number()  # its time
        reader.number()  # its size
    return _Header(address_step, line_base, line_range, argument_counts, files)


def _run(reader: _Reader, header: _Header, entry: int) -> Iterator[CodeRange]:
    """Runs one sequence of DWARF's line program, from the operand of its first instruction."""
    address = entry + reader.fixed("<Q")
    file, line, caller = 1, 1, 0
    rows: list[tuple[Place, ...]] = [()]  # row 0 is the caller of what is not inlined
    start, first_special = address, len(header.argument_counts) + 1
    while True:
        opcode = reader.fixed("B")
        is_end = False
        if opcode >= first_special:
            steps, lines = divmod(opcode - first_special, header.line_range)
            address += steps * header.address_step
            line += header.line_base + lines
        elif opcode == _EXTENDED:
            after = reader.number() + reader.at
            extended = reader.fixed("B")
            if extended == _INLINED_AT:
                caller = reader.number()
            is_end = extended in (_END_SEQUENCE, _SET_ADDRESS)
            reader.at = after
        elif opcode == _ADVANCE_PC:
            address += reader.number() * header.address_step
        elif opcode == _ADVANCE_LINE:
            line += reader.number(signed=True)
        elif opcode == _SET_FILE:
            file = reader.number()
        elif opcode == _CONST_ADD_PC:
            address += (255 - first_special) // header.line_range * header.address_step
        elif opcode == _FIXED_ADVANCE_PC:
            address += reader.fixed("<H")
        else:
            for _ in range(header.argument_counts[opcode - 1]):
                reader.number()

        if is_end or opcode == _COPY or opcode >= first_special:
            if address > start and rows[-1]:
                yield CodeRange(start, address, rows[-1])
            if is_end:
                return
            start = address
            rows.append((Place(header.files.get(file, ""), line), *rows[caller]))
